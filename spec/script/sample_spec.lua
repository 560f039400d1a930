local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

local steps, GETPPID = recipes.steps, recipes.GETPPID

describe("a sample", function()
  local box = sandbox.each(before_each, after_each)

  local function each_sample(body, ...)
    return box:script("hp.on('sample', function(s) " .. body .. " end)", ...)
  end

  it("agrees with perf script", function()
    needs.perf_events()
    local script = [[
      local origin
      hp.on("record_start", function(rec) origin = rec.origin end)
      hp.on("sample", function(s)
        local time = 0ULL + origin + s.time
        print(("%s %d/%d [%03d] %d.%09d: %d %s: %x"):format(
          s.comm, s.pid, s.tid, s.cpu, time / 1e9, time % 1e9, s.period, s.event, s.ip))
      end)
    ]]
    local result =
      expect.status(0, box:script(script, "-e", "cpu-clock", steps "thread 1 spin 20 spin 20"))
    local theirs = box:perf("script", "--ns", "-F", "comm,pid,tid,cpu,time,period,event,ip")
    assert.is_true(#result.stdout > 1000)
    assert.equal(theirs:gsub(" +", " "):gsub("^ ", ""):gsub("\n ", "\n"), result.stdout)
  end)

  it("has the fields of its tracepoint, whatever their names and forms #guest", function()
    needs.tracepoints()
    local events = { "-e", "sched:sched_process_exec,syscalls:sys_enter_kill,task:task_rename" }
    local body = [[
      if s.fields.newcomm ~= "steps" then
        local value = s.fields.filename or s.fields.newcomm or s.fields.pid
        print(value, s.pid == hp.target.pid, s.fields.nope)
      end
    ]]
    local expected = sandbox.workload "steps" .. "\ttrue\tnil\n4194303\ttrue\tnil\nabc\ttrue\tnil\n"
    expect.output(expected, each_sample(body, events, steps "probe 4194303 name abc"))
  end)

  it("has signed fields, lists, and fields that can be walked", function()
    needs.tracepoints()
    local body = [[
      if s.fields.args then print(s.fields.args[1], s.fields.args[2], #s.fields.args) else
        local names = {}
        for name, value in pairs(s.fields) do
          table.insert(names, name == "ret" and value or name)
        end
        table.sort(names, function(a, b) return tostring(a) < tostring(b) end)
        print(unpack(names))
      end
    ]]
    local number = jit.arch == "x64" and 8 or 62
    local enter = { "-e", "raw_syscalls:sys_enter", "--filter", "id == " .. number }
    local result = each_sample(body, enter, "-e", "syscalls:sys_exit_lseek", steps "lseek 5")
    expect.output("999\t5\t6\n-9\t__syscall_nr\n", result)
  end)

  it("has fields whose JSON is that of a table of them", function()
    needs.tracepoints()
    local body = [[
      local json = require("hookperf.report").json
      assert(json(s.fields) == json(s:copy().fields), json(s.fields))
      assert(json { s.fields } == "[" .. json(s.fields) .. "]")
      if s.event == "syscalls:sys_exit_lseek" then print(json(s.fields)) end
    ]]
    local events = "raw_syscalls:sys_enter,syscalls:sys_*_lseek,task:task_rename,cpu-clock"
    local result = each_sample(body, "-e", events, steps 'name a"<é lseek 5 getppid 1000')
    expect.output(('{"__syscall_nr":%d,"ret":-9}\n'):format(jit.arch == "x64" and 8 or 62), result)
  end)

  it("has exact 64-bit values, which are equal as keys and ordered as unsigned", function()
    needs.tracepoints()
    local script = [[
      local report = require "hookperf.report"
      local counts, histogram = {}, report.histogram()
      hp.on("sample", function(s)
        collectgarbage()
        counts[s.fields.offset] = (counts[s.fields.offset] or 0) + 1
        histogram:add(s.fields.offset)
      end)
      hp.on("record_end", function()
        local keys = {}
        for key in pairs(counts) do keys[#keys + 1] = key end
        table.sort(keys)
        for _, key in ipairs(keys) do print(key, type(key), counts[key]) end
        print(("%x"):format(keys[4]))
        local function count(key) return counts[hp.int(key)] end
        print(count(2ULL ^ 53 + 1), count(2LL ^ 53 + 1), count(2ULL ^ 53))
        local buckets = histogram:buckets()
        print(buckets[1].low, buckets[#buckets].high, buckets[#buckets].count, histogram.max)
      end)
    ]]
    local values =
      "10737418240 9007199254740992 9007199254740993 0xffffffff81000001 0xffffffffffffffff"
    local workload = steps((values .. " " .. values):gsub("%w+", "lseek %0"))
    expect.output(
      table.concat({
        "10737418240\tnumber\t2",
        "9007199254740992\tnumber\t2",
        "9007199254740993\tcdata\t2",
        "18446744071578845185\tcdata\t2",
        "18446744073709551615\tcdata\t2",
        "ffffffff81000001",
        "2\t2\t2",
        "8589934592\t18446744073709551615\t4\t18446744073709551615",
        "",
      }, "\n"),
      box:script(script, "-e", "syscalls:sys_enter_lseek", workload)
    )
  end)

  it("names its code and its stack, and the stack's id outlives the process", function()
    needs.perf_events()
    local script = [[
      local ids, id, ip = {}, nil, nil
      hp.on("sample", function(s)
        local stack = s:stack()
        if s.symbol ~= "burn" then return end
        assert(stack[1].addr == s.ip and stack[1].dso == s.dso and not s.kernel and not s.truncated)
        local key = ""
        for _, frame in ipairs(stack) do key = key .. " " .. tostring(frame.addr) end
        assert((ids[key] or s.stack_id) == s.stack_id)
        ids[key], id, ip = s.stack_id, s.stack_id, s.ip
      end)
      hp.on("record_end", function()
        local names = {}
        for i, frame in ipairs(hp.stack(id)) do names[i] = frame.symbol or "?" end
        local frame = hp.symbolize(ip, hp.target.pid)
        local reaches_main = table.concat(names, " "):match "^burn.* main" ~= nil
        print(reaches_main, frame.symbol, frame.offset < 100, frame.dso)
        print(hp.stack(1e6), hp.symbolize(8).symbol)

        local list = hp.stack(id)
        local first = list[1]
        first.symbol, list[2], list[#list + 1] = "changed", false, {}
        assert(hp.stack(id)[1].symbol == "burn")
        assert(hp.stack(id, list) == list and list[1] == first and #list == #names)
        for i, one in ipairs(list) do assert((one.symbol or "?") == names[i]) end
      end)
    ]]
    local expected = "true\tburn\ttrue\t" .. sandbox.workload "steps" .. "\nnil\tnil\n"
    expect.output(expected, box:script(script, "-e", "cpu-clock", "-g", steps "spin 50"))
  end)

  it("names kernel code", function()
    needs.tracepoints()
    local body =
      "print(s.kernel, s.dso, s.symbol:find 'exec' ~= nil, s:stack()[1].kernel, type(s.ip))"
    local result = each_sample(body, "-g", "-e", "sched:sched_process_exec", "true")
    expect.output("true\t[kernel.kallsyms]\ttrue\ttrue\tcdata\n", result)
  end)

  it("gives nil for what was not recorded, and an error for what does not exist", function()
    needs.tracepoints()
    local body = "print(s.addr, s:stack(), s.stack_id); print(s.tdi)"
    local result = expect.status(123, each_sample(body, GETPPID, steps "getppid 1"))
    assert.equal("nil\tnil\tnil\n", result.stdout)
    expect.contains(result.stderr, "a sample has no member 'tdi'; it has: addr, cgroup, comm")
  end)

  it("expires with its call, and so do its fields, but a copy does not", function()
    needs.tracepoints()
    local script = [[
      local kept, fields, copy
      local function expired(read) return select(2, pcall(read)):match "expired" end
      local function look()
        print(expired(function() return kept.pid end), expired(function() return fields.fd end),
          expired(function() return kept:stack() end), copy.fields.offset, copy:stack()[1].symbol)
      end
      hp.on("sample", function(s)
        if not kept then kept, fields, copy = s, s.fields, s:copy() end
      end)
      hp.on("sample", look)
      hp.on("record_end", look)
    ]]
    local result = box:script(script, "-g", "-e", "syscalls:sys_enter_lseek", steps "numbered 2")
    expect.output(("expired\texpired\texpired\t1\tsyscall\n"):rep(3), result)
  end)

  it("hands over a thread's name byte for byte", function()
    needs.tracepoints()
    local name = 'a b;"<\n\255'
    local workload = { "--", sandbox.workload "steps", "name", name, "getppid", 1 }
    expect.output(name, each_sample("io.write(s.comm)", GETPPID, workload))
  end)
end)
