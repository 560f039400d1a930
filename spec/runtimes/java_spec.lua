local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "openjdk=11", "openjdk=17", "openjdk=21", "openjdk=25" }

local SHOW_THREADS = [[
  for _, thread in ipairs(hp.threads()) do
    io.write("thread ", thread.comm, ":")
    for _, frame in ipairs(thread.stack or {}) do
      io.write(" ", frame.symbol or "?", frame.inlined and "+" or "")
    end
    print(thread.partial and " is partial" or " ")
  end
]]

-- Prints how many events there were of each path, way and number of layers.
local COUNT_WAYS = [[
  local hp = require "hookperf"
  local counts, total = {}, 0
  local tell = hp.user(function(path, id)
    local way, layers, is_whole = "no", 0, false
    for _, frame in ipairs(id and hp.stack(id) or {}) do
      local symbol = frame.symbol or ""
      way = symbol:match "^Layers%.(left)$" or symbol:match "^Layers%.(right)$" or way
      layers = layers + (symbol:find "^Layers%.lambda" and 1 or 0)
      is_whole = is_whole or symbol == "Layers.main"
    end
    local key = ("%s %s %d %s"):format(path, way, layers, is_whole)
    counts[key], total = (counts[key] or 0) + 1, total + 1
    if total == 400 then io.open("counted", "w"):close() end
  end)
  hp.kernel("syscalls:sys_enter_openat", function(s)
    local path = hp.str(s.fields.filename)
    if path == "/left" or path == "/right" then tell(path, s.user_stack_id) end
  end)
  hp.on("record_end", function()
    for key, count in pairs(counts) do print(key .. " " .. count) end
  end)
]]

-- Prints the stack in which the compiler waits as each of the JVM's dumps begins. That is within a
-- safepoint, so it cannot move on until the dump has ended. `JVM` is the path of the library.
local SHOW_STOPS = [[
  local dump, waiting
  local mark = hp.user(function(path)
    dump = path:match "%d+"
    if path == "/dump/last" then hp.stop() end
  end)
  local wait = hp.user(function(id) waiting = id end)
  local wake = hp.user(function() waiting = nil end)
  local show = hp.user(function()
    if not waiting then return end
    local names = {}
    for _, frame in ipairs(hp.stack(waiting) or {}) do
      if frame.runtime and not frame.symbol:find "^%[" then
        names[#names + 1] = ("%s:%d"):format(frame.symbol, frame.line or 0)
      end
    end
    print("stop", dump, table.concat(names, " "))
  end)
  hp.kernel("syscalls:sys_enter_openat", function(s)
    local path = hp.str(s.fields.filename)
    if path:sub(1, 6) == "/dump/" then mark(path) end
  end)
  hp.kernel("syscalls:sys_enter_futex", function(s)
    if s.comm == "javac" then wait(s.user_stack_id) end
  end)
  hp.kernel("syscalls:sys_exit_futex", function(s)
    if s.comm == "javac" then wake() end
  end)
  hp.kernel("uprobe:JVM:_ZN13VM_ThreadDump4doitEv", function() show() end)
  hp.on("record_end", function() io.open("recorded", "w"):close() end)
]]

local function is_whole_and_named(stack)
  for _, frame in ipairs(stack.own) do
    if frame.symbol:find "^%[unknown" then
      return false
    end
  end
  return not stack.partial and suite.find(stack.own, "Judged.compile") ~= nil
end

for _, build in ipairs(suite.builds("/usr/bin/java", PACKAGES, "java")) do
  describe(("Java (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)
    local classes = {} -- javac takes seconds, so it runs once

    local function java(...)
      if not next(classes) then
        needs.program(build.path() .. "c")
        local script = '"$0c" -J-XX:TieredStopAtLevel=1 -d "$1" "$2"*.java'
        shell.output { "sh", "-c", script, build.path(), box.dir, suite.PROGRAMS }
        for path in shell.output({ "find", box.dir, "-name", "*.class" }):gmatch "[^\n]+" do
          classes[path:match "[^/]*$"] = shell.read(path)
        end
      end
      for name, bytes in pairs(classes) do
        box:write(name, bytes)
      end
      return { build.path(), ... }
    end

    local function home()
      return shell.output({ "realpath", build.path() }):match "(.*)/bin/java"
    end

    suite.declare(it, box, {
      name = "java",
      program = "known.java",
      steps = true,
      command = function() return java "known" end,
    })

    it("goes through JNI, deoptimized frames and virtual threads", function()
      needs.program "cc"
      local library, source = box:path "scenes.so", suite.PROGRAMS .. "scenes.c"
      local includes = { "-I", home() .. "/include", "-I", home() .. "/include/linux" }
      shell.output(shell.words("cc", "-O2", "-shared", "-fPIC", includes, "-o", library, source))
      local flags = { "-Xbatch", "-XX:CompileCommand=dontinline,Scenes::opaque" }
      local process, shown = suite.start(box, java(flags[1], flags[2], "Scenes", library)), nil
      shell.wait_until(function()
        shown = box:hookperf("threads", "--lua", SHOW_THREADS, "-p", process.pid).stdout
        return select(2, shown:gsub(" Scenes.rest [%a_]", "")) == 2
      end, "the threads to rest")
      assert.matches("Scenes.rest [^\n]*call_back Java_Scenes_throughC Scenes.throughC ", shown)
      expect.contains(shown, "Scenes.opaque Scenes.inlined+ Scenes.optimistic")
      if shown:find "thread ForkJoinPool" then
        assert.matches("Scenes.descend %[frames in the heap%] [%w.]*Continuation.run ", shown)
      end
      assert.not_matches("Scenes[^\n]*is partial", shown)
    end)

    -- The second is more than a sample's copy of the stack holds.
    for _, depth in ipairs { 300, 2000 } do
      it(("has whole stacks of %d frames"):format(depth), function()
        if depth > 300 then
          needs.bpf()
        end
        local words = java("-Xint", "Layers", depth, 100, 500000)
        local total, whole, rooted = 0, 0, 0
        for _, stack in ipairs(suite.stacks_in(box:record("-s", suite.SCRIPT, "--", words))) do
          if suite.is_named(stack.own[1], "ask") then
            total, whole = total + 1, whole + (#stack.own == depth + 5 and 1 or 0)
            rooted = rooted + (stack.partial and 0 or 1)
          end
        end
        -- The kernel takes over only when the first of the deeper ones have been seen. Until then,
        -- a copy may also end at an untouched page of the launcher's frames, outside `main`.
        local least = depth > 300 and 1 or 0.98 * total
        assert.is_true(whole >= least and rooted > 0 and total > 50, whole .. " of " .. total)
      end)
    end

    for _, mode in ipairs { "-Xint", "-Xmixed" } do
      it("gives kernel code the stack of each event, under " .. mode, function()
        needs.bpf()
        box:write("ways.lua", COUNT_WAYS)
        local words = java(mode, "Layers", 300, 400, 20000, "counted")
        local result = box:record("-s", "ways.lua", "--", words)
        local lines = {}
        for line in expect.status(0, result).stdout:gmatch "[^\n]+" do
          lines[#lines + 1] = line
        end
        table.sort(lines)
        assert.same({ "/left left 150 true 100", "/right right 150 true 300" }, lines)
      end)
    end

    if suite.is_thorough then
      it("gives javac's stacks as the JVM itself does", function()
        needs.bpf()
        local program = java("Judged", box.dir, 1500)
        local script = SHOW_STOPS:gsub("JVM", { JVM = home() .. "/lib/server/libjvm.so" })
        local words = { sandbox.binary, "record", "--hook-timeout", 30, "--lua", script }
        local recorded, ended = suite.watch(box, program, words)
        local stops, judged, wrong = {}, 0, 0
        for dump, names in recorded.stdout:gmatch "stop\t(%d+)\t([^\n]*)" do
          stops[dump] = names
        end
        for dump, names in ended.stdout:gmatch "dump (%d+) ([^\n]*)" do
          judged = judged + (stops[dump] and 1 or 0)
          if stops[dump] and stops[dump] ~= names then
            wrong = wrong + 1
            print(("dump %d, the JVM: %s\nhookperf: %s"):format(dump, names, stops[dump]))
          end
        end

        local stacks, compiler, total, whole = suite.stacks_in(recorded), nil, 0, 0
        for _, stack in ipairs(stacks) do
          compiler = compiler or is_whole_and_named(stack) and stack.tid
        end
        for _, stack in ipairs(stacks) do
          total = total + (stack.tid == compiler and 1 or 0)
          whole = whole + (is_whole_and_named(stack) and 1 or 0)
        end
        local figures = "%d stacks, %.2f%% whole; %d of %d wrong"
        print(figures:format(total, 100 * whole / total, wrong, judged))
        assert.is_true(whole >= 0.98 * total and judged > 500 and wrong < 0.001 * judged)
      end)
    end
  end)
end
