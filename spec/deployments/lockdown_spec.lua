-- Lockdown lasts until the next boot, so this has a guest to itself: make test-newest TAG=lockdown.
-- Its levels only rise, and so the order of these specs matters.
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local WORK = recipes.steps "getppid 5 numbered 3"
local EVENTS = {
  ["syscalls:sys_enter_getppid"] = 5,
  ["kprobe:sys_getppid"] = 5,
  [("uprobe:%s:step_numbered"):format(sandbox.workload "steps")] = 1,
}

describe("a kernel that is locked down #lockdown", function()
  local box = sandbox.each(before_each, after_each)

  -- securityfs does not stay mounted, as it is not in a container.
  local function lock(level)
    needs.guest()
    if os.getenv "HOOKPERF_SPEC_TAG" ~= "lockdown" then
      needs.skip "needs a guest of its own (TAG=lockdown)"
    end
    shell.output { "unshare", "--mount", "sh", "-ec", [[
      mount -t securityfs none /sys/kernel/security && cd /sys/kernel/security
      grep -qF "[$0]" lockdown || echo "$0" >lockdown
    ]], level }
  end

  local function run_bpf(statement)
    box:write("own.bpf.c", [[
      #include <linux/bpf.h>
      #include <bpf/bpf_helpers.h>
      char LICENSE[] SEC("license") = "GPL";
      long word;
      SEC("raw_tp/sys_enter") int on_call(void *context) { ]] .. statement .. "; return 0; }")
    return box:record("--lua", 'hp.bpf.load "own.bpf.c"', WORK)
  end

  describe("for integrity", function()
    it("allows tracepoints, probes and kernel hooks", function()
      lock "integrity"
      for event, count in pairs(EVENTS) do
        local result = box:hookperf("trace", event, "count()", WORK)
        expect.output(("count(): %d\n"):format(count), result)
      end
      assert.not_matches("locked down", expect.status(0, box:hookperf "doctor").stdout)
    end)

    it("is the cause when BPF may not write to a program", function()
      lock "integrity"
      expect.refusal(run_bpf "bpf_probe_write_user(0, &word, 8)", "not locked down")
    end)
  end)

  describe("for confidentiality", function()
    local CAUSE = "the kernel is locked down for confidentiality"

    it("allows sampling, with stacks and the kernel's names", function()
      lock "confidentiality"
      local work = { "--", sandbox.workload "nested", "kernel" }
      local result = box:record(names.CLOCK, "--call-graph", "auto", names.STACKS, work)
      assert.matches("do_syscall_64;[^\n]*;main", expect.status(0, result).stdout)
    end)

    it("allows BPF that does not read the kernel", function()
      lock "confidentiality"
      expect.status(0, run_bpf "word++")
    end)

    it("is the cause when events, hooks and tools are refused", function()
      lock "confidentiality"
      local results = {
        box:record("-e", "kprobe:tcp_*", WORK),
        box:hookperf("opensnoop", WORK),
        run_bpf "bpf_probe_read_kernel(&word, 8, context)",
      }
      for event in pairs(EVENTS) do
        table.insert(results, box:record("-e", event, WORK))
        table.insert(results, box:hookperf("trace", event, "count()", WORK))
      end
      for _, result in ipairs(results) do
        assert.not_matches("verifier", expect.refusal(result, CAUSE, "lockdown=integrity").stderr)
      end
    end)

    it("is named by doctor", function()
      lock "confidentiality"
      local report = expect.status(0, box:hookperf "doctor").stdout
      for _, subject in ipairs { "tracepoints", "kprobes", "uprobes", "kernel hooks" } do
        assert.matches("\n" .. subject .. " +no +" .. CAUSE, report)
      end
    end)
  end)
end)
