local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local PACKAGES = { "ruby=3.1", "ruby=3.2", "ruby=3.3", "ruby=3.4", "ruby=4.0" }
local SHAPES, DOCUMENTS = suite.PROGRAMS .. "shapes.rb", suite.PROGRAMS .. "documents.rb"

local function is_whole_and_named(stack)
  local root = stack.own[#stack.own]
  return not stack.partial and root and root.symbol == "<main>" and not suite.has_unknown(stack)
end

-- A backtrace gives a function in C the place of its caller, and from 3.4 on one that is built in.
local function has_unseen_call(stack, seen)
  local place
  for i = #stack.own, 1, -1 do
    local frame = stack.own[i]
    local name = frame.symbol:gsub("^block .-in ", ""):gsub("^[%w_:]+[#.]", "")
    local call = ("%s -> %s %s"):format(place, frame.file, name)
    local is_unreported = name:find "^<" or name:find "^%a+ in " or frame.file:find "^<internal:"
    if name:find "^%[unknown" or frame.file ~= "" and not frame.line then
      return false -- first seen when the process had ended
    elseif place and not seen[call] and not is_unreported then
      print(call)
      return true
    end
    if frame.file ~= "" then
      local is_traced = not frame.file:find "^<internal:" and frame.file ~= DOCUMENTS
      place = is_traced and frame.file .. ":" .. frame.line
    end
  end
end

for _, build in ipairs(suite.builds("/usr/bin/ruby", PACKAGES, "ruby")) do
  describe(("Ruby (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function stacks_of(shape, ...)
      needs.bpf()
      local command = ... and { ... } or { build.path(), "--disable-gems" }
      return suite.stacks_in(box:record("-s", suite.SCRIPT, "--", command, SHAPES, shape))
    end

    local function check_names(...)
      local stack = suite.with_function(stacks_of("names", ...), "spin")[25].own
      local _, first = suite.find(stack, "spin")
      local symbols = {}
      for i = first, #stack do
        symbols[#symbols + 1] = stack[i].symbol
      end
      assert.equal(
        "Object#spin; block (2 levels) in Shop::Till#total; Kernel#then; "
          .. "block in Shop::Till#total; Array#each; Enumerable#each_with_index; "
          .. "Shop::Till#total; Shop::Till.open; Object#names; <main>",
        table.concat(symbols, "; ")
      )
      assert.equal(suite.line_of("shapes.rb", "block"), stack[first + 1].line)
    end

    local function check_order(...)
      local function is_in_order(stack)
        local _, inner = suite.find(stack, "inner")
        local _, outer = suite.find(stack, "inflate")
        local is_between = false
        for i, frame in ipairs(stack) do
          if frame.dso:find "zlib%.so$" then
            is_between = i > inner and i < (outer or 0)
          end
        end
        return is_between
      end
      local stacks = suite.with_function(stacks_of("callback", ...), "inner")
      assert.is_true(suite.share_with(stacks, is_in_order) > 0.95)
    end

    suite.declare(it, box, {
      name = "ruby",
      program = "known.rb",
      command = function() return { build.path(), "--disable-gems", "known.rb" } end,
    })

    it("names methods, blocks and functions in C", function() check_names() end)

    it("has its frames on both sides of the C that calls back", function() check_order() end)

    it("follows threads, fibers and forks", function()
      local stacks = stacks_of "others"
      for _, name in ipairs { "in_thread", "in_fiber", "in_fork" } do
        suite.with_function(stacks, name)
      end
    end)

    it("has whole stacks of 600 frames", function()
      local function is_whole(stack) return #stack.own >= 604 and is_whole_and_named(stack) end
      local stacks = suite.with_function(stacks_of "deep", "spin")
      assert.is_true(suite.share_with(stacks, is_whole) > 0.95)
    end)

    it("has the lines of a long method", function()
      assert.equal(502, suite.find(suite.with_function(stacks_of "long", "spin")[25], "far").line)
    end)

    it("tells apart the methods that have had one address", function()
      for _, stack in ipairs(suite.with_function(stacks_of "reuse", "spin")) do
        local _, index = suite.find(stack.own, "spin")
        local kind, top = stack.own[index + 1].symbol:match "(%a+)_one$", stack.own[index + 2]
        assert.is_true(not kind or top.file == kind or suite.has_unknown(stack))
      end
    end)

    it("has its frames under YJIT", function()
      if not shell.run({ build.path(), "--yjit", "-v" }).stdout:find "+YJIT" then
        needs.excuse "needs a Ruby that was built with YJIT"
      end
      local stacks = stacks_of("compiled", build.path(), "--yjit", "--yjit-call-threshold=1")
      local function is_named(stack)
        return suite.find(stack.own, "compiled") and is_whole_and_named(stack)
      end
      assert.is_true(suite.share_with(suite.with_function(stacks, "spin"), is_named) > 0.95)
    end)

    if suite.is_thorough and build.title ~= "Debian's" then
      it("does without the symbols of its library", function()
        local library = shell.output({ "ldd", build.path() }):match "(%S+/libruby%S+)"
        local copy = box:path(library:match "[^/]*$")
        shell.output { "strip", "-o", copy, library }
        local directory = "LD_LIBRARY_PATH=" .. library:match "^(.*)/"
        local load_path = shell.output { build.path(), "-e", "print $:.join(':')" }
        local words = { "env", "LD_PRELOAD=" .. copy, directory, "RUBYLIB=" .. load_path }
        check_names(words, build.path(), "--disable-gems")
        check_order(words, build.path(), "--disable-gems")
      end)
    end

    if suite.is_thorough then
      it("gives the calls that Ruby itself sees in RDoc", function()
        needs.bpf()
        local program, seen = { build.path(), DOCUMENTS }, {}
        for line in box:run(program).stdout:gmatch "[^\n]+" do
          seen[line] = true
        end
        local stacks = suite.stacks_in(suite.watch(box, program, sandbox.binary, "record"))
        stacks = suite.while_running(stacks)
        local whole = suite.share_with(stacks, is_whole_and_named)
        local wrong = suite.share_with(stacks, function(one) return has_unseen_call(one, seen) end)
        print(("%d stacks, %.2f%% whole, %.3f%% wrong"):format(#stacks, 100 * whole, 100 * wrong))
        assert.is_true(whole >= 0.98 and wrong < 0.001)
      end)
    end
  end)
end
