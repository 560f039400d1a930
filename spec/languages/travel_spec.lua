-- A recording with --names goes from this machine to the guest, whose kernel and /tmp are others.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local LINES = [[
  local hp = require "hookperf"
  hp.on("sample", function(s)
    for _, frame in ipairs(s:stack { source = true }) do
      print(frame.symbol, frame.offset, frame.dso, frame.inlined, frame.file, frame.line)
    end
  end)
]]

describe("a file with --names", function()
  local box = sandbox.each(before_each, after_each)

  it("reads the same in the guest, with the binaries gone", function()
    needs.root()
    needs.program "qemu-system-x86_64"
    local rust = programs.install(box, "rustc -g -C opt-level=3", "busy.rs")
    -- That is 50 samples on any machine, and about half of them are in a system call.
    local command = { "sh", "-c", rust .. '; "$0" kernel 500', sandbox.workload "nested" }
    local flags = { "-e", "cpu-clock", "-F", 99, "--call-graph", "auto" }
    expect.status(0, box:record(flags, "-o", "plain", "--", command))
    expect.status(0, box:hookperf("replay", "-i", "plain", "-o", "named", "--names"))
    box:write("lines.lua", LINES)

    local job = 'cd "$1" && for script in folded lines.lua; do "$0" replay -i "$2" -s $script; done'
    local here = expect.status(0, box:run("sh", "-c", job, sandbox.binary, ".", "plain")).stdout
    expect.contains(here, "busy::digest", "\ttrue\t", "/busy.rs\t", "do_syscall_64\t")
    os.remove(box:path "busy")

    local both = ('(%s) >"$1/of-named"; set -- "$1" plain; (%s) >"$1/of-plain"'):format(job, job)
    local boot = { "spec/guest/boot", "guest", "sh", "-c", both, sandbox.binary, "/run/exchange" }
    -- Under emulation it may take longer than a spec's other commands are allowed.
    local env = { "env", "HOOKPERF_GUEST_EXCHANGE=" .. box.dir, "HOOKPERF_GUEST_TIMEOUT=600" }
    assert.equal(0, os.execute(shell.quote(shell.words(env, boot, "named"))))
    assert.equal(here, box:read "of-named")
    assert.not_matches("busy::digest", box:read "of-plain")
    assert.not_matches("do_syscall_64", box:read "of-plain")
  end)
end)
