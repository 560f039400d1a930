local expect = require "spec.support.expect"
local ffi = require "ffi"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- Keeps the recorded tasks busy in each of their system calls.
local BUSY_PROGRAM = [[
  #include <linux/bpf.h>
  #include <bpf/bpf_helpers.h>
  #include <hookperf.bpf.h>

  char LICENSE[] SEC("license") = "GPL";

  SEC("raw_tp/sys_enter") int busy_with_a_long_name(void *context)
  {
      volatile int sum = 0;

      if (hp_is_target())
          for (int i = 0; i < 2000; i++)
              sum += i;
      return 0;
  }
]]

describe("names in the kernel #guest", function()
  local box = sandbox.each(before_each, after_each)
  local nested = sandbox.workload "nested"
  local IN_KERNEL = { "-e", "cpu-clock:k", "-F", "499" }
  local LOAD = { "--lua", 'hp.bpf.load "busy.bpf.c"' }
  -- Without BPF programs, since those of other specs have names only live.
  local FRAMES = {
    "--lua",
    [[hp.on("sample", function(s)
      for _, frame in ipairs(s:stack()) do
        if frame.kernel and (frame.dso or ""):find "^%[" then
          print(("%s (%s)"):format(frame.symbol or "?", frame.dso))
        end
      end
    end)]],
  }

  local function record(...)
    needs.root()
    needs.perf_events()
    return expect.status(0, box:record(...))
  end

  -- As if the kernel and its modules had lain elsewhere in the recorded boot.
  local function move_kernel()
    if ffi.arch ~= "x64" then
      needs.excuse "knows only where x86-64 has its kernel"
    end
    local file = box:read "perf.data"
    local words = ffi.new("uint64_t[?]", #file / 8 + 2)
    ffi.copy(words, file)
    for i = 0, #file / 8 do
      if words[i] >= 0xffffffff80000000ULL and words[i] < 0xffffffffff000000ULL then
        words[i] = words[i] - 0x2200000
      end
    end
    box:write("perf.data", ffi.string(words, #file))
  end

  it("agree with stock perf #arm64", function()
    local result = record(IN_KERNEL, names.LEAVES, "--", nested, "kernel")
    names.mostly("([kernel.kallsyms])", names.never("? ([kernel", result))
    local ours, theirs = shell.lines(result.stdout), shell.lines(names.perf_leaves(box).stdout)
    assert.equal(#theirs, #ours)
    for i, line in ipairs(theirs) do
      -- Where it can read /proc/kcore, perf counts the modules as part of the image.
      if line:find "^[^?].* %(%[kernel" and not line:find "^bpf_" then
        assert.equal(line:match "%S+", ours[i]:match "%S+")
      end
    end
  end)

  it("are the same in replay, also after a reboot", function()
    local result = record(IN_KERNEL, "-g", FRAMES, "--", nested, "kernel")
    expect.contains(result.stdout, "do_syscall_64 ([kernel.kallsyms])")
    expect.output(result.stdout, box:hookperf("replay", FRAMES))
    move_kernel()
    expect.output(result.stdout, box:hookperf("replay", FRAMES))
  end)

  it("are found in perf's pipe format, which has no build ids", function()
    needs.root()
    needs.perf_events()
    box:write("perf.data", box:perf("record", IN_KERNEL, "-g", "-o", "-", "--", nested, "kernel"))
    expect.contains(box:hookperf("replay", FRAMES).stdout, "do_syscall_64 ([kernel.kallsyms])")
  end)

  it("are absent when another kernel was recorded", function()
    record(IN_KERNEL, "--", nested, "kernel")
    local hex = box:perf("buildid-list", "-k"):match "%x+"
    local id = hex:gsub("%x%x", function(byte) return string.char(tonumber(byte, 16)) end)
    local file = box:read "perf.data"
    while file:find(id, 1, true) do
      local first, last = file:find(id, 1, true)
      file = file:sub(1, first - 1) .. id:reverse() .. file:sub(last + 1)
    end
    box:write("perf.data", file)
    local result = names.mostly("? ([kernel.kallsyms])", box:hookperf("replay", names.LEAVES))
    assert.is_nil(result.stdout:match "[^?] %(%[kernel")
  end)

  it("include modules, also for stock perf and after a reboot", function()
    needs.guest()
    local command = { "sh", "-c", "test ! -e /usr/absent-$$" }
    local result = record("-e", "9p:9p_client_req", "-g", FRAMES, "--", command)
    expect.contains(result.stdout, "p9_client_rpc ([9pnet])", "v9fs_vfs_lookup ([9p])")
    expect.contains(box:perf("script", "-F", "ip,sym,dso"), "p9_client_rpc (")
    expect.output(result.stdout, box:hookperf("replay", FRAMES))
    move_kernel()
    expect.output(result.stdout, box:hookperf("replay", FRAMES))

    box:perf("record", "-e", "kmem:kmem_cache_alloc", "-g", "--", command)
    expect.contains(box:hookperf("replay", FRAMES).stdout, "p9_client_rpc ([9pnet])")
  end)

  it("include a module that is loaded during the recording, beside an older one", function()
    needs.guest()
    shell.output { "busybox", "rmmod", "virtio_blk" }
    local command = "busybox insmod /run/modules/*-virtio_blk.ko && head -c 1 /dev/vda >/dev/null"
    local events = { "-a", "-e", "block:block_rq_issue", "-g" }
    local result = record(events, FRAMES, "--names", "--", "sh", "-c", command)
    assert.matches("\nvirt[%w_]+ %(%[virtio_blk%]%)", result.stdout)
    assert.not_matches("%? %(%[", result.stdout)
    expect.output(result.stdout, box:hookperf("replay", FRAMES))
  end)

  describe("include a BPF program", function()
    local NAMED = "_busy_with_a_long_name (bpf_prog_"

    local function prepare()
      needs.bpf()
      if shell.read "/proc/sys/net/core/bpf_jit_kallsyms" ~= "1\n" then
        needs.skip "needs net.core.bpf_jit_kallsyms"
      end
      box:write("busy.bpf.c", BUSY_PROGRAM)
    end

    local function expect_live_and_in_replay(result)
      expect.contains(result.stdout, NAMED)
      expect.contains(box:hookperf("replay", names.LEAVES).stdout, NAMED)
    end

    it("that was loaded before the recording", function()
      prepare()
      expect_live_and_in_replay(record(IN_KERNEL, LOAD, names.LEAVES, "--", nested, "kernel"))
      expect.contains(names.perf_leaves(box).stdout, NAMED)
    end)

    it("in a snapshot, whose window began after the program was announced", function()
      prepare()
      local snapshot = { "--lua", [[hp.on("sample", function(s)
        if s.time > 3e8 and (s.symbol or ""):find "busy_with" then
          hp.snapshot "window.data"
          hp.stop()
        end
      end)]] }
      record(IN_KERNEL, LOAD, snapshot, "--keep-last", "100ms", "--", nested, "kernel", 600000)
      local result = box:hookperf("replay", "-i", "window.data", names.LEAVES)
      expect.contains(names.never("? ([kernel", result).stdout, NAMED)
    end)

    it("that a recorded task loads #oldest", function()
      prepare()
      local command = { sandbox.binary, "record", LOAD, "--", nested, "kernel" }
      expect_live_and_in_replay(record(IN_KERNEL, names.LEAVES, "--", command))
      -- perf cannot name a program that has taken the place of another spec's.
      if needs.is_guest() then
        expect.contains(names.perf_leaves(box).stdout, NAMED)
      end
    end)

    it("that another process loads later, perhaps where an older one was", function()
      prepare()
      local busy = box:spawn(nested, "kernel", 600000)
      local function load(name)
        box:write("named.bpf.c", (BUSY_PROGRAM:gsub("busy_with_a_long_name", name)))
        local script = 'hp.bpf.load "named.bpf.c"; hp.every(0.01, function() print "on" end)'
        local process = box:spawn(sandbox.binary, "record", "--lua", script, "-p", busy.pid)
        process:wait_for "on"
        return process
      end
      local older = load "older"
      local recorder = box:spawn(sandbox.binary, "record", IN_KERNEL, names.LEAVES, "-p", busy.pid)
      recorder:wait_for "_older (bpf_prog_"
      older:signal "INT"
      expect.status(0, older:wait())
      local loader = load "newer"
      recorder:wait_for "_newer (bpf_prog_"
      for _, process in ipairs { recorder, loader } do
        process:signal "INT"
        expect.status(0, process:wait())
      end
    end)
  end)
end)
