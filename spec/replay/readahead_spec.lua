-- A large file is read on a second CPU, which must not show.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("a replay on two CPUs", function()
  local box = sandbox.each(before_each, after_each)
  -- The samples of the first two events have the same size.
  local EVENTS = "syscalls:sys_enter_getppid,syscalls:sys_enter_gettid,syscalls:sys_enter_lseek"
  local CHECK = [[
    local last, others, time = 0, 0, 0
    hp.on("sample", function(s)
      assert(s.time >= time and s.pid == s.tid and s.comm == "steps" and s.period == 1)
      time = s.time
      if s.event == "syscalls:sys_enter_getppid" then
        others = others + 1
      elseif s.fields.fd == 999 then
        assert(s.fields.offset == last + 1 and s.fields.whence == s.fields.offset %% 251)
        last = last + 1
        if last == %d then hp.stop() end
      end
    end)
    hp.on("record_end", function(rec) print(last, others); io.stderr:write(rec.duration) end)
  ]]

  local function replay(stop_at, ...)
    local cpu = shell.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
    local command = { sandbox.binary, "replay", "--lua", CHECK:format(stop_at), { ... } }
    local result, alone = box:run(command), box:run("taskset", "-c", cpu, command)
    assert.same({ alone.status, alone.stdout, alone.stderr }, {
      result.status, result.stdout, result.stderr,
    })
    return result
  end

  it("gives what one CPU does: whole, stopped, compressed, cut short and damaged", function()
    needs.tracepoints()
    needs.cpus(2)
    local workload = recipes.steps "getppid 3 tid x getppid 4 numbered 80000 getppid 9"
    expect.status(0, box:record("-e", EVENTS, workload))
    expect.output("80000\t16\n", replay(0))
    expect.output("100\t7\n", replay(100))
    expect.output("80000\t16\n", replay(0, "-q", "-o", "packed", "-z"))
    expect.output("80000\t16\n", replay(0, "packed"))

    local whole = box:read "perf.data"
    box:write("cut", whole:sub(1, 5e6))
    expect.contains(replay(0, "cut").stderr, "truncated")
    box:write("damaged", whole:sub(1, 5e6) .. ("\0"):rep(4096) .. whole:sub(5e6 + 4097))
    local result = replay(0, "damaged")
    expect.contains(result.stderr, "damaged at offset")
    assert.is_true(tonumber(result.stdout:match "%d+") > 40000)
  end)
end)
