-- --save, and the replay of kernel hooks on what it has kept.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local staged = require "spec.testing.support"
local support = require "spec.kernel.support"

local MACHINES = " #guest #oldest #arm64"
local SEEK, OPEN = "syscalls:sys_enter_lseek", "syscalls:sys_enter_openat"
local NEVER_READ = "reads what the saved run never read"

-- Opens three files that are not there, whose names are of three lengths.
local OPENS = { "--", "sh", "-c", "true <./a; true <./bb; true <./ccc; true" }

local function count(text, part) return select(2, text:gsub(part:gsub("%p", "%%%0"), "")) end

describe("a saved run", function()
  local box = sandbox.each(before_each, after_each)

  local function write(source)
    box:write("script.lua", 'local hp = require "hookperf"; ' .. source)
  end

  local function tool(...)
    support.needs_kernel()
    return box:hookperf("./script.lua", ...)
  end

  local function saved(source, ...)
    write(source)
    return expect.status(0, tool("--save", "saved", ...))
  end

  local function replayed(...) return expect.status(0, tool("-i", "saved", ...)) end

  -- What the live run prints, which a replay has to print too, without a word on stderr.
  local function both_print(source, ...)
    local live = saved(source, ...).stdout
    os.remove(box:path "probed")
    local later = replayed()
    assert.same({ live, "" }, { later.stdout, later.stderr })
    return (live:gsub("[\t ]+", " "))
  end

  local function probed(...)
    shell.output { "cp", sandbox.workload "probed", box.dir }
    return { "--", "./probed", ... }
  end

  it("replays the structs, enums and variables of a program that is gone" .. MACHINES, function()
    local printed = both_print([[
      local kinds = hp.sum "kinds"
      hp.kernel("uprobe:./probed:handle", function(s)
        local request = s.fields.request
        print(request.urgent, request.delta, request.size, request.client.name, request.nobody.debt)
        print(hp.str(request.client.town), hp.global("revenue", "./probed")[0], s.task.comm)
        kinds:by(request.kind):add()
      end)
      hp.span("uprobe:./probed:crowded", function(s) print(s.fields.point.z, s.fields.fifth) end)
    ]], probed "call")
    local most = "18446744073709551615"
    local lines = "true -3 %s ann nil\nOslo %s probed\n-5000000000 -5\nkinds:\nREFUND 1\n"
    assert.equal(lines:format(most, most), printed)
  end)

  it("replays paths, loops, the clock and the date" .. MACHINES, function()
    local printed = both_print([[
      local files, report = require "hookperf.files", require "hookperf.report"
      local tell = hp.user(function(cgroup, ...)
        print(hp.now(), report.date(hp.now()), hp.cgroup_path(cgroup), ...)
      end)
      hp.span("]] .. OPEN .. [[", function(s)
        local depth, task = 0, s.task
        while (task.pid or 0) > 0 and depth < 100 do depth, task = depth + 1, task.real_parent end
        local file = files.of(s.task, s.fields.retval)
        tell(s.cgroup, s.time, s.duration, depth, file and hp.path(file))
      end)
    ]], "--", "sh", "-c", "true <script.lua")
    expect.contains(printed, box:path "script.lua")
  end)

  it("replays a span's `entry` and `key`, and each of two hooks on one event", function()
    local printed = both_print([[
      local SEEK = "]] .. SEEK .. [["
      for _, name in ipairs { "first", "second" } do
        hp.kernel(SEEK, function(s) print(name, s.fields.offset) end)
      end
      hp.span(SEEK .. " -> syscalls:sys_exit_lseek", function(s) print("end", s.entry.comm) end, {
        key = function(s) print "key"; return s.tid end,
        entry = function(s) print "entry"; return s.fields.offset ~= 2 and s.task end,
      })
    ]], recipes.steps "lseek 1 lseek 2")
    for part, times in pairs { ["end steps"] = 1, ["second 2"] = 1, key = 4, entry = 2 } do
      assert.equal(times, count(printed, part), part)
    end
  end)

  it("replays what a filter has added up, of the events that it dropped too", function()
    local source = [[
      local offsets = hp.sum "offsets"
      hp.event("%s", { filter = function(s) offsets:add(s.fields.offset); return false end })
    ]]
    assert.equal("offsets: 6\n", saved(source:format(SEEK), recipes.steps "numbered 3").stdout)
    assert.equal("offsets: 6\n", replayed().stdout)
  end)

  it("tells a script the architecture that it was saved on", function()
    local here = both_print(('print(hp.arch); hp.kernel("%s", function() end)'):format(SEEK),
      "--", "true")
    assert.equal(shell.output { "uname", "-m" }, here)
    box:write("saved", (box:read("saved"):gsub(here:sub(1, -2) .. "%z%z", function(name)
      return "riscv64" .. ("\0"):rep(#name - 7)
    end)))
    assert.equal("riscv64\n", replayed().stdout)
  end)

  it("has the command's last switch, whose hook may be running as the recording stops", function()
    support.needs_kernel()
    local words = { "trace", "sched:sched_switch", "if kstack ~= 0 then count() end" }
    for _ = 1, 5 do
      local live = expect.status(0, box:hookperf(words, "--save", "saved", "--", "sleep", "0.001"))
      assert.equal(live.stdout, expect.status(0, box:hookperf(words, "-i", "saved")).stdout)
    end
  end)

  it("keeps the fault of a hook", function()
    write('hp.kernel("' .. SEEK .. '", function(s) print(6 % s.fields.offset) end)')
    local work = recipes.steps "lseek 4 lseek 0 lseek 5"
    local live = expect.status(123, tool("--save", "saved", work))
    local later = expect.status(123, tool("-i", "saved"))
    assert.same({ "2\n", "2\n" }, { live.stdout, later.stdout })
    expect.contains(later.stderr, "script.lua:1", "division by zero")
  end)

  describe("under a lower threshold gives what a live run does", function()
    -- `length` stands for a duration, which no two runs would have the same.
    local function lowered(body, opts)
      local source = ([[
        local least, is_quiet = hp.option("least", 0), hp.option("hush", false)
        local function is_long(length) return length >= least end
        local function length_of(s) return #(hp.str(s.fields.filename) or "") end
        hp.span("%s", function(s)
          local length = length_of(s)
          if length > 5 then return end
          %s
        end, %s)
      ]]):format(OPEN, body, opts)
      local strict = saved(source, "--least", 5, "--hush", OPENS).stdout
      local wanted = expect.status(0, tool("--least", 4, OPENS)).stdout
      local later = replayed("--least", 4)
      assert.same({ wanted, "" }, { later.stdout, later.stderr })
      assert.not_equal(strict, wanted)
      assert.not_matches("nil", wanted)
    end

    it("behind an if" .. MACHINES, function()
      lowered "if length >= least then print(length, s.task.comm, s.ppid > 0) end"
    end)

    it("behind returns, a helper and a switch", function()
      lowered [[
        if not is_long(length) then return end
        if is_quiet then return end
        print(length, s.task.comm)
      ]]
    end)

    it("where a threshold or a switch is one of two ways in", function()
      lowered "if length == 5 or not is_quiet then print(length, s.task.comm) end"
      lowered "local is_loud = not is_quiet; if is_loud or length == 5 then print(s.task.comm) end"
      lowered "if is_long(length) or length == 3 then print(length, s.task.comm) end"
      local test = "length_of(s) == 3 or is_long(length_of(s))"
      lowered("print(length, s.task.comm)", "{ entry = function(s) return " .. test .. " end }")
    end)

    it("in opensnoop, without --failed", function()
      support.needs_kernel()
      box:write("present", "")
      local work = { "--", "sh", "-c", "true <./present" }
      local live = expect.status(0, box:hookperf("opensnoop", "--failed", "--save", "saved", work))
      assert.not_matches("present", live.stdout)
      assert.matches(" %d+ +%./present\n", box:hookperf("opensnoop", "-i", "saved").stdout)
    end)

    it("on both sides of an else", function()
      lowered "if is_long(length) then print(s.task.comm) else print(s.task.mm.map_count > 0) end"
    end)

    it("behind a span's `entry`" .. MACHINES, function()
      local entry = "{ entry = function(s) return is_long(length_of(s)) and s.task end }"
      lowered("print(length, s.entry.comm, s.task.group_leader.comm)", entry)
    end)

    it("for the stacks of a one-liner" .. MACHINES, function()
      support.needs_kernel()
      local function trace(least, ...)
        local code = ("if offset > %d then count(stack) end"):format(least)
        local printed = expect.status(0, box:hookperf("trace", SEEK, code, ...)).stdout
        return (printed:gsub("0x%x+ %(", "(")) -- a frame without a name moves from run to run
      end
      local work = recipes.steps "lseek 5 numbered 4"
      assert.not_matches("step_numbered", trace(4, "--save", "saved", work))
      expect.contains(trace(1, "-i", "saved"), "step_numbered")
      assert.equal(trace(1, work), trace(1, "-i", "saved"))
    end)
  end)

  it("holds nothing that only another branch than a threshold's would have read", function()
    saved([[hp.kernel("syscalls:sys_enter_write", function(s)
      if s.fields.fd == 2 then print(hp.bytes(s.fields.buf, s.fields.count)) end
    end)]], "--", "sh", "-c", 'echo "sec""ret"; echo "pub""lic" >&2')
    assert.not_matches("secret", box:read "saved")
  end)

  describe("of a one-liner", function()
    local WRITES = { "--", "sh", "-c", 'echo "sec""ret"' }

    local function trace(code, ...)
      support.needs_kernel()
      return expect.status(0, box:hookperf("trace", "syscalls:sys_enter_write", code, ...)).stdout
    end

    local function save_behind(test)
      local code = ("if %s then print(str(buf, 6)) end"):format(test)
      assert.equal("secret\n", trace(code, "--save", "saved", WRITES)) -- from the command itself
    end

    it("holds no buffer that a test of who or what has kept out", function()
      for _, test in ipairs {
        "fd > 2",
        "pid < 1 or tid <= 1",
        "uid >= 123456789",
        "cpu > 99999",
        "fd - 1 > 1",
        "count > 100 and fd > 2",
        "task.real_parent.pid > 99999999",
      } do
        save_behind(test)
        assert.not_matches("secret", box:read "saved", test)
      end
    end)

    it("holds the buffer that a size or a duration has kept out", function()
      for _, test in ipairs {
        "count > 100",
        "math.floor((count or 0) / 2) > 50",
        "1e15 < duration",
        "retval > 100",
      } do
        save_behind(test)
        local code = ("if not (%s) then print(str(buf, 6)) end"):format(test)
        assert.equal("secret\n", trace(code, "-i", "saved"), test)
      end
    end)
  end)

  it("gives edited code the other fields, and nil with one notice for the rest", function()
    local source = 'hp.span("%s", function(s) print(hp.str(s.fields.filename), s.task.pid) end)'
    saved(source:format(OPEN), OPENS)
    write([[hp.kernel("]] .. OPEN .. [[", function(s)
      if hp.str(s.fields.filename, 4) == "./cc" then
        print(s.fields.dfd, s.comm, s.task.prio, s.task.mm.exe_file, s.ppid, s.stack_id)
      end
    end)]])
    local later = replayed()
    assert.equal("-100\tsh\tnil\tnil\tnil\tnil\n", later.stdout)
    assert.equal(1, count(later.stderr, NEVER_READ))
    write('hp.span("' .. OPEN .. '", function(s) print(s.task.no_such) end)')
    expect.refusal(tool("-i", "saved"), "struct task_struct has no member 'no_such'")
  end)

  describe("stands alone", function()
    local STACKS = [[
      local report, last = require "hookperf.report", hp.option("last", 0)
      local tell = hp.user(function(offset, id)
        print(offset, report.stack(hp.stack(id)):match "step_numbered")
        if offset == last then hp.snapshot "snapshot" end
      end)
      hp.kernel("]] .. SEEK .. [[", function(s) tell(s.fields.offset, s.stack_id) end)
    ]]
    -- The stack is announced by the first process, which is gone when the second uses its id.
    local WORK = { "--", "sh", "-c", "./steps numbered 300; ./steps numbered 400" }

    local function save_stacks(...)
      shell.output { "cp", sandbox.workload "steps", box.dir }
      local live = saved(STACKS, { ... }, WORK).stdout
      os.remove(box:path "steps")
      assert.equal(700, count(live, "\tstep_numbered\n"))
      return live
    end

    it("in a snapshot, which ends with the event that asked for it" .. MACHINES, function()
      local live = save_stacks("--keep-last", "8K", "--last", 350)
      local later = expect.status(0, tool("-i", "snapshot")).stdout
      assert.matches("\n350\tstep_numbered\n$", later)
      assert.is_true(#later < #live / 4)
      expect.contains(live, later)
    end)

    it("in each file of a series", function()
      local live, parts = save_stacks "--switch-output=20K", {}
      for i, name in ipairs(recipes.files(box, "^saved%.%d")) do
        parts[i] = expect.status(0, tool("-i", name)).stdout
      end
      assert.is_true(#parts > 1)
      assert.equal(live, table.concat(parts))
    end)

    it("compressed, and in a copy of a part of it", function()
      assert.equal(save_stacks "-z", replayed().stdout)
      local pids = "hp.on('exit', function(task) print(task.pid) end)"
      local second = shell.lines(box:hookperf("replay", "-i", "saved", "--lua", pids).stdout)[2]
      local copy = { "--pid", second, "-o", "copy", "--lua", "" }
      expect.status(0, box:hookperf("replay", "-i", "saved", copy))
      assert.equal(400, count(expect.status(0, tool("-i", "copy")).stdout, "step_numbered"))
    end)
  end)

  it("goes through a pipe, and stock perf reads either form", function()
    needs.program "perf"
    support.needs_kernel()
    local words = { "trace", OPEN, "count(str(filename))" }
    local live = expect.status(0, box:hookperf(words, "--save", "saved", OPENS)).stdout
    local opens = count(box:perf("script", "-i", "saved"), OPEN)
    assert.is_true(opens >= 3 and opens == box:perf_count "saved")

    box:write("piped", expect.status(0, box:hookperf(words, "--save", "-", OPENS)).stdout)
    assert.equal(opens, count(box:run("sh", "-c", "cat piped | perf script -i -").stdout, OPEN))
    expect.output(live, box:run("sh", "-c", 'cat piped | "$@" -i -', "sh", sandbox.binary, words))

    expect.status(0, box:hookperf("opensnoop", "--save", "bare", OPENS))
    assert.equal(0, box:perf_count "bare")
    expect.contains(box:hookperf("replay", "--header", "-i", "bare").stdout, opens .. " events of")
  end)

  it("counts the events that found no room, and the live run loses nothing by them", function()
    write([[
      local calls, tell = hp.sum "calls", hp.user(print)
      hp.kernel("]] .. SEEK .. [[", function(s)
        calls:add()
        if s.fields.offset % 1000 == 0 then tell(s.fields.offset) end
      end)
      hp.on("record_end", function(rec) print("lost", rec.lost) end)
    ]])
    support.needs_kernel()
    local work = recipes.steps "say ready await go numbered 20000 say done"
    local live = box:spawn(sandbox.binary, "./script.lua", "-m", 4, "--save", "saved", work)
    live:wait_for "ready"
    recipes.freeze(live)
    box:write("go", "")
    live:wait_for "done"
    live:signal "CONT"
    local result = expect.status(0, live:wait())
    expect.contains(result.stdout, "\n19000\n20000\nlost\t0\ncalls: 20000\n")
    local unsaved = result.stderr:match "(%d+) saved events were lost: they came faster"
    local later = replayed()
    expect.contains(later.stdout, ("lost\t%d\ncalls: %d\n"):format(unsaved, 20000 - unsaved))
    expect.contains(later.stderr, unsaved .. " events were lost", "was saved, they came faster")
  end)

  it("says when an event has read more than its record holds", function()
    local live = saved([[hp.kernel("]] .. SEEK .. [[", function(s)
      local total = 0
      for i = 1, 2000 do total = total + hp.cast("char", s.task)[i % 8] * 0 + 1 end
      print(total)
    end)]], recipes.steps "lseek 1")
    assert.equal("2000\n", live.stdout)
    expect.contains(live.stderr, "1 saved event was lost: they read more than")
  end)

  it("still runs a hook that would be too large with its record, and says so", function()
    local reads = ("total = total + (s.task.real_parent.pid and 1 or 0); "):rep(800)
    local source = 'hp.kernel("%s", function(s) local total = 0; %s print(total) end)'
    local live = saved(source:format(SEEK, reads), recipes.steps "lseek 1")
    assert.equal("800\n", live.stdout)
    expect.contains(live.stderr, "1 saved event was lost: their hook is too large")
  end)

  it("has the events from before and after a reload", function()
    support.needs_kernel()
    local source = 'local hp = require "hookperf"; hp.kernel("%s", function(s) print(%s) end)'
    box:write("script.lua", source:format(SEEK, "s.fields.offset"))
    local work = recipes.steps "lseek 1 await go lseek 2"
    local flags = { "--save", "saved", "--listen", "socket" }
    local live = box:spawn(sandbox.binary, "./script.lua", flags, work)
    live:wait_for "1\n"
    box:write("script.lua", source:format(SEEK, "s.fields.offset, s.task.comm"))
    expect.status(0, box:run("sh", "-c", 'echo .reload | "$0" attach socket', sandbox.binary))
    box:write("go", "")
    expect.output("1\n2\tsteps\n", live:wait())
    assert.equal("1\tnil\n2\tsteps\n", replayed().stdout)
  end)

  it("is fed to a spec by run:replay, with its stacks, names and dates", function()
    local source = [[
      local report = require "hookperf.report"
      local tell = hp.user(function(pid, ip, stack, comm)
        print(report.date(hp.now()), hp.symbolize(ip, pid).symbol, comm)
        print(report.stack(hp.stack(stack)))
      end)
      hp.span("]] .. SEEK .. [[", function(s) tell(s.pid, s.ip, s.stack_id, s.entry.comm) end, {
        entry = function(s) return s.fields.offset > 1 and s.task end,
      })
    ]]
    local live = saved(source, recipes.steps "numbered 3").stdout
    assert.equal(2, count(live, "\tsyscall\tsteps\n"))
    local run = staged.load(box, source)
    run:replay(box:path "saved")
    run:finish()
    assert.same({ live, {} }, { run:output(), run:faults() })
  end)
end)

describe("a hook with `record`, where BPF is refused,", function()
  local box = sandbox.each(before_each, after_each)

  it("runs on samples, unless it reads memory", function()
    needs.ordinary_user()
    local function run(call, spec, body)
      local line = ('hp.%s("%s", function(s) %s end, { record = true })'):format(call, spec, body)
      return box:run(box:unprivileged(), "record", "--no-output", "--lua", line, "true")
    end
    expect.contains(expect.status(0, run("kernel", "page-faults", "print(s.comm)")).stdout, "true")
    expect.refusal(run("kernel", "page-faults", "print(hp.str(s.ip))"), "reads memory", "root")
    expect.refusal(run("kernel", "page-faults", "print(s.task.comm)"), "reads memory")
    expect.refusal(run("span", "page-faults -> page-faults", "print(s.task.pid)"), "reads memory")
  end)
end)
