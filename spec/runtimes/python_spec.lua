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

local function share_with(stacks, has)
  local count = 0
  for _, stack in ipairs(stacks) do
    count = count + (has(stack) and 1 or 0)
  end
  return count / #stacks
end

local function with_function(stacks, name)
  local found = {}
  for _, stack in ipairs(stacks) do
    found[#found + 1] = suite.find(stack.own, name) and stack or nil
  end
  assert.is_true(#found >= 50, ("%d stacks have %s"):format(#found, name))
  return found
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
        local kind = stack.own[3].symbol:match "^(%a+)_%d+$"
        assert.equal(kind or stack.own[2].file, stack.own[2].file)
      end
    end)

    it("gives what Python itself sees of its library", function()
      needs.bpf()
      local calls, callers, wrong = {}, {}, {}
      for call in shell.output({ build.path(), LIBRARY }):gmatch "[^\n]+" do
        calls[call], callers[call:match "^(.*):%d+ %->"] = true, true
      end
      local stacks = suite.stacks_in(suite.watch(box, { build.path(), LIBRARY }, sandbox.binary, "record"))
      local function is_whole(stack)
        local root = stack.own[#stack.own]
        for _, frame in ipairs(stack.own) do
          root = not frame.symbol:find "^%[unknown" and root
        end
        return not stack.partial and root and (root.symbol == "<module>" or suite.is_named(root, "_bootstrap"))
      end
      local function is_wrong(stack)
        for i = 2, #stack.own - 2 do
          local callee, caller = stack.own[i - 1], stack.own[i]
          local call = ("%s %s:%s -> %s %s"):format(caller.symbol, caller.file, caller.line, callee.symbol, callee.file)
          if not calls[call] then
            wrong[#wrong + 1] = call
            return true
          end
        end
      end
      local whole, mistaken = share_with(stacks, is_whole), share_with(stacks, is_wrong)
      print(("\n%s: %d stacks, %.2f%% whole, %.3f%% wrong"):format(build.title, #stacks, 100 * whole, 100 * mistaken))
      print(table.concat(wrong, "\n", 1, math.min(#wrong, 12)))
    end)
  end)
end
