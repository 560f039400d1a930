local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "python-freethreading=3.13", "python-freethreading=3.14" }
for minor = 9, 15 do
  table.insert(PACKAGES, "python=3." .. minor)
end

local SHAPES, LIBRARY = suite.PROGRAMS .. "shapes.py", suite.PROGRAMS .. "library.py"
local RUIN = suite.PROGRAMS .. "ruin.c"

local share_with, with_function = suite.share_with, suite.with_function

local function is_whole_and_named(stack)
  local root = stack.own[#stack.own]
  for _, frame in ipairs(stack.own) do
    root = not frame.symbol:find "^%[unknown" and root
  end
  -- Without the GIL, a thread that has left Python's code takes long to free its heap.
  local is_ending = #stack.own == 0 and suite.find(stack, "PyThreadState_Clear")
  local is_rooted = root and (root.symbol == "<module>" or suite.is_named(root, "_bootstrap"))
  return not stack.partial and (is_rooted or is_ending)
end

-- Python reports no call for the making of a generator, nor those with which a thread begins.
local function has_unseen_call(stack, seen)
  for i = 2, #stack.own - 2 do
    local callee, caller = stack.own[i - 1], stack.own[i]
    local name = callee.symbol .. " " .. callee.file
    local call = ("%s %s:%s -> %s"):format(caller.symbol, caller.file, caller.line, name)
    local is_excused = i == 2 and seen["generator " .. name] or caller.file:find "threading.py$"
    if not seen[call] and not is_excused then
      print(call)
      return true
    end
  end
end

for _, build in ipairs(suite.builds("/usr/bin/python3", PACKAGES, "python3")) do
  describe(("Python (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function stacks_of(shape)
      needs.bpf()
      return suite.stacks_in(box:record("-s", suite.SCRIPT, "--", build.path(), SHAPES, shape))
    end

    suite.declare(it, box, {
      name = "python",
      program = "known.py",
      command = function() return { build.path(), "known.py" } end,
    })

    it("has its frames on both sides of the C that calls back", function()
      local function is_in_order(stack)
        local inner, native, outer = 0, 0, 0
        for i, frame in ipairs(stack) do
          inner = suite.is_named(frame, "compare") and i or inner
          native = frame.symbol:find "qsort" and i or native
          outer = suite.is_named(frame, "callback") and i or outer
        end
        return inner < native and native < outer
      end
      assert.is_true(share_with(with_function(stacks_of "callback", "compare"), is_in_order) > 0.98)
    end)

    it("names the functions of forks, in any alphabet", function()
      local stacks = stacks_of "forks"
      with_function(stacks, "compare")
      assert.equal("größe_表_𐐀", with_function(stacks, "letters")[25].own[2].symbol)
    end)

    it("is met afresh after an exec", function() with_function(stacks_of "again", "letters") end)

    it("has whole stacks of 600 frames", function()
      local function is_whole(stack) return #stack.own == 603 and not stack.partial end
      assert.is_true(share_with(with_function(stacks_of "deep", "spin"), is_whole) > 0.98)
    end)

    it("tells apart the functions that have had one address", function()
      for _, stack in ipairs(with_function(stacks_of "reuse", "spin")) do
        local kind, file = stack.own[3].symbol:match "^(%a+)_%d+$", stack.own[2].file
        assert.is_true(not kind or file == kind or stack.own[2].symbol:find "unknown" ~= nil)
      end
    end)

    it("tells apart the top levels that have had one address", function()
      local counts = {}
      for _, stack in ipairs(with_function(stacks_of "tops", "spin")) do
        local place = ("%s:%s"):format(stack.own[2].file, stack.own[2].line)
        counts[place] = (counts[place] or 0) + 1
      end
      for turn = 0, 7 do
        assert.is_true((counts[("job%d.py:%d"):format(turn / 2, turn + 1)] or 0) < 60)
      end
      assert.is_number(counts["job3.py:8"]) -- it alone lasts until a slow recorder has read it
    end)

    it("loses only the frames that it scribbles over", function()
      shell.output { "cc", "-shared", "-fPIC", "-o", box:path "ruin.so", RUIN }
      local stacks = stacks_of "scribble"
      local function is_in_c(stack)
        return select(2, suite.find(stack, "ruin")) and not stack.partial
      end
      assert.is_true(share_with(stacks, is_in_c) * #stacks > 250)
      with_function({ unpack(stacks, #stacks - 200) }, "letters")
    end)

    it("shows each of many threads with its own function", function()
      needs.root()
      local process = suite.start(box, build.path(), SHAPES, "crowd")
      local shown = expect.status(0, box:hookperf("threads", "-p", process.pid)).stdout
      local counts = {}
      for group in (shown .. "\n\n"):gmatch "(.-)\n\n" do
        local name = group:match "(%a+) %(shapes%.py" or ""
        counts[name] = (counts[name] or 0) + (tonumber(group:match "(%d+) threads") or 1)
      end
      assert.same({ 30, 20, 1 }, { counts.first, counts.second, counts.pause }, shown)
    end)

    if suite.is_thorough then
      it("gives the calls that Python itself sees in its library", function()
        needs.bpf()
        local seen = {}
        for line in shell.output({ build.path(), LIBRARY }):gmatch "[^\n]+" do
          seen[line] = true
        end
        local program = { build.path(), LIBRARY }
        local stacks = suite.stacks_in(suite.watch(box, program, sandbox.binary, "record"))
        local whole = share_with(stacks, is_whole_and_named)
        local wrong = share_with(stacks, function(stack) return has_unseen_call(stack, seen) end)
        print(("%d stacks, %.2f%% whole, %.3f%% wrong"):format(#stacks, 100 * whole, 100 * wrong))
        assert.is_true(whole >= 0.98 and wrong < 0.001)
      end)
    end
  end)
end
