local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "perl=5.26", "perl=5.30", "perl=5.32", "perl=5.44" }

-- It prints the stack of each call of `mark`, with "C" for each run of frames in an extension.
local MARKS = [[
  hp.event("syscalls:sys_enter_getppid", { call_graph = "auto" })
  hp.on("sample", function(s)
    local texts = {}
    for _, frame in ipairs(s:stack()) do
      local file = frame.file and " in " .. frame.file:match "[^/]*$" or ""
      local is_new_c = (frame.dso or ""):find "/auto/" and texts[#texts] ~= "C"
      texts[#texts + 1] = frame.runtime and frame.symbol .. file:gsub(" in shapes.pl", "")
        or is_new_c and "C"
        or nil
    end
    print(table.concat(texts, " < "))
  end)
]]

local function is_whole_and_named(stack)
  for _, frame in ipairs(stack.own) do
    if frame.symbol:find "^%[unknown" then
      return false
    end
  end
  return not stack.partial and stack.own[1] and stack.own[#stack.own].symbol == "(main)"
end

local function has_foreign_line(stack, statements)
  for _, frame in ipairs(stack.own) do
    local statement = ("%s %s:%s"):format(frame.symbol, frame.file, frame.line)
    local is_judged = frame.line and statements[frame.symbol] and not frame.symbol:find "__ANON__"
    if is_judged and not statements[statement] then
      print(statement)
      return true
    end
  end
end

for _, build in ipairs(suite.builds("/usr/bin/perl", PACKAGES, "perl")) do
  describe(("Perl (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function marks_of(shape)
      needs.bpf()
      local program = { build.path(), suite.PROGRAMS .. "shapes.pl", shape }
      local process, release = suite.start(box, program)
      box:write("marks.lua", 'local hp = require "hookperf"; ' .. MARKS)
      local says = 'hp.on("record_start", function() print "recording" end)'
      local recorder = box:spawn(sandbox.binary, "./marks.lua", "--lua", says, "-p", process.pid)
      recorder:wait_for "recording"
      release()
      return { select(2, unpack(shell.lines(expect.status(0, recorder:wait()).stdout))) }
    end

    suite.declare(it, box, {
      name = "perl",
      program = "known.pl",
      command = function() return { build.path(), "known.pl" } end,
    })

    it("has its frames on both sides of the C that calls back", function()
      local stack = "main::mark < Tied::FETCH < main::__ANON__ < C < main::callbacks < (main)"
      assert.equal(stack, marks_of("callbacks")[1])
    end)

    it("names evals, lexical subs and closures, in any alphabet", function()
      local inner = "main::mark < (eval) in (eval) < größe < main::__ANON__"
      assert.same({ inner .. " < 表::行 < main::kinds < (main)" }, marks_of "kinds")
    end)

    it("has each frame of a recursion", function()
      local stack = "main::mark" .. (" < main::recurse"):rep(91) .. " < main::deep < (main)"
      assert.same({ stack }, marks_of "deep")
    end)

    it("gives a thread and a fork their own stacks", function()
      assert.same({
        "main::mark < main::in_thread < C",
        "main::mark < main::in_fork < main::others < (main)",
      }, marks_of "others")
    end)

    it("tells apart the statements that have had one address", function()
      local stacks, wrong = marks_of "reuse", 0
      for _, stack in ipairs(stacks) do
        local package, file = stack:match "(%a)::run in (%a)"
        wrong = wrong + (package ~= file and 1 or 0)
      end
      assert.is_true(#stacks > 1000 and wrong < 0.02 * #stacks, wrong .. " of " .. #stacks)
    end)

    if suite.is_thorough then
      it("gives the statements that Perl itself has for its library", function()
        needs.bpf()
        local program = { build.path(), suite.PROGRAMS .. "library.pl" }
        local recorded, ended = suite.watch(box, program, sandbox.binary, "record")
        local stacks, statements, whole, wrong = suite.stacks_in(recorded), {}, 0, 0
        for _, line in ipairs(shell.lines(expect.status(0, ended).stdout)) do
          statements[line], statements[line:match "%S*"] = true, true
        end
        for _, stack in ipairs(stacks) do
          whole = whole + (is_whole_and_named(stack) and 1 / #stacks or 0)
          wrong = wrong + (has_foreign_line(stack, statements) and 1 / #stacks or 0)
        end
        print(("%d stacks, %.2f%% whole, %.3f%% wrong"):format(#stacks, 100 * whole, 100 * wrong))
        assert.is_true(whole >= 0.98 and wrong < 0.001)
      end)
    end
  end)
end
