local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local SHAPES, LINTER = suite.PROGRAMS .. "shapes.lua", suite.PROGRAMS .. "linter.lua"
local LIBRARIES = "/usr/lib/x86_64-linux-gnu"

local function unpacked(...)
  local result = shell.run { sandbox.root .. "/spec/guest/unpacked", ... }
  if result.status ~= 0 then
    needs.excuse(("needs Debian's %s"):format(table.concat({ ... }, " ")))
  end
  return result.stdout:match "[^\n]+"
end

local function host_in(box)
  local source = suite.PROGRAMS .. "host.c"
  shell.output { "cc", "-o", box:path "host", source, "-pthread", "-lluajit-5.1" }
  return box:path "host"
end

-- Each has `words`, which gives those that run a script.
local builds = suite.builds("/usr/bin/luajit", { "luajit" }, "luajit")
for _, build in ipairs(builds) do
  function build.words() return { build.path() } end
end
if suite.is_thorough then
  local function openresty() return { unpacked("bookworm", "luajit2") .. "/usr/bin/luajit" } end
  table.insert(builds, { title = "OpenResty's", words = openresty })
  for _, release in ipairs { "trixie", "experimental" } do
    local function words(box)
      local luajit = unpacked(release, "libluajit-5.1-2", "libluajit-5.1-common") .. LIBRARIES
      local libc = unpacked("sid", "libc6") .. LIBRARIES
      local loader = libc .. "/ld-linux-x86-64.so.2"
      return { loader, "--library-path", luajit .. ":" .. libc, host_in(box) }
    end
    table.insert(builds, { title = "the library of Debian " .. release, words = words })
  end
end

local share_with, with_function = suite.share_with, suite.with_function

local function names_in(frames)
  local names = {}
  for i, frame in ipairs(frames) do
    names[#frames + 1 - i] = frame.symbol:gsub(":%d+$", ":N")
  end
  return table.concat(names, ";")
end

-- Nearly all stacks with that function are whole, and have frames that match, outermost first.
local function expect_calls(stacks, name, pattern)
  local other
  local share = share_with(with_function(stacks, name), function(stack)
    local fits = not stack.partial and names_in(stack):gsub(";+", ";"):find(pattern)
    other = fits and other or not fits and names_in(stack)
    return fits
  end)
  assert.is_true(share > 0.9, ("%.2f match %s; one has %s"):format(share, pattern, other))
end

local function is_whole_and_named(stack)
  local root = stack.own[#stack.own]
  return not stack.partial
    and root
    and root.file == LINTER
    and root.symbol == "main chunk"
    and not names_in(stack.own):find "%[unknown"
end

-- What linter.lua has printed: for each place that calls, a list of what it has called.
local function calls_in(text)
  local calls = {}
  for from, name, file, first, last in text:gmatch "([^\t\n]+)\t([^\t]*)\t([^\t]+)\t(%d+)\t(%d+)" do
    name = name ~= "" and name or ("%s:%s"):format(file:match "[^/]*$", first)
    calls[from] = calls[from] or {}
    table.insert(calls[from], { name = name, file = file, tonumber(first), tonumber(last) })
  end
  return calls
end

local function has_unseen_call(stack, calls)
  for i = 2, #stack.own - 1 do
    local callee, caller, is_seen = stack.own[i - 1], stack.own[i], false
    local from = caller.line and caller.file .. ":" .. caller.line or caller.file
    for _, call in ipairs(calls[from] or {}) do
      local is_within = not callee.line or callee.line >= call[1] and callee.line <= call[2]
      is_seen = is_seen or call.name == callee.symbol and call.file == callee.file and is_within
    end
    if not is_seen and not callee.symbol:find "^%[unknown" then
      print(("%s -> %s %s:%s"):format(from, callee.symbol, callee.file, callee.line))
      return true
    end
  end
end

local function needs_walks()
  needs.bpf()
  if jit.arch ~= "x64" then
    needs.excuse "needs x86-64"
  end
end

for _, build in ipairs(builds) do
  describe(("LuaJIT (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function stacks_of(...)
      needs_walks()
      return suite.stacks_in(box:record("-s", suite.SCRIPT, "--", build.words(box), SHAPES, ...))
    end

    suite.declare(it, box, {
      name = "luajit",
      program = "known.lua",
      command = function() return shell.words(build.words(box), "known.lua") end,
    })

    for _, mode in ipairs { "compiled", "interpreted" } do
      it(("has coroutines, callbacks and metamethods in %s code"):format(mode), function()
        local stacks = stacks_of(mode, "coroutines", "callback", "indirect", "forked")
        local resumed = "shape;consumer;.*shapes.lua:N;resume;.*shapes.lua:N;producer;"
        expect_calls(stacks, "producer", resumed)
        expect_calls(stacks, "qsort", "shape;qsort;.*qsort.*;shapes.lua:N;spin")
        expect_calls(stacks, "variadic", "shape;pcall;shapes.lua:N;variadic;__index;spin")
        expect_calls(stacks, "child", "main chunk;shape;child;spin")
      end)
    end

    it("follows traces into C, the collector and their exits", function()
      local stacks = stacks_of("inlined", "garbage", "exits")
      expect_calls(stacks, "search", "shape;search;")
      assert.is_true(share_with(stacks, function(stack) return stack.partial end) < 0.03)
      local line = suite.line_of("shapes.lua", "garbage")
      local function is_there(stack) return stack.own[1] and stack.own[1].line == line end
      assert.is_true(share_with(stacks, is_there) > 0.15)
    end)

    it("has whole stacks of 600 frames", function()
      local function is_whole(stack) return #stack.own == 604 and not stack.partial end
      assert.is_true(share_with(with_function(stacks_of "deep", "spin"), is_whole) > 0.95)
    end)

    it("tells apart the functions that have had one address", function()
      for _, stack in ipairs(with_function(stacks_of "reuse", "shape")) do
        local callee, chunk = stack.own[1], stack.own[2]
        if chunk and (callee.symbol == "even" or callee.symbol == "odds") then
          assert.is_true(chunk.file == callee.symbol or chunk.symbol:find "unknown" ~= nil)
        end
      end
    end)

    it("loses only the frames that it scribbles over", function()
      local pattern = "main chunk;shape;.*unknown luajit function%];spin"
      expect_calls(stacks_of "scribble", "spin", pattern)
    end)

    if suite.is_thorough then
      it("gives the calls that the debug library sees in luacheck", function()
        needs_walks()
        local program = shell.words(build.words(box), LINTER)
        local calls = calls_in(shell.output(program))
        local stacks = suite.stacks_in(suite.watch(box, program, sandbox.binary, "record"))
        local whole = share_with(stacks, is_whole_and_named)
        local wrong = share_with(stacks, function(stack) return has_unseen_call(stack, calls) end)
        print(("%d stacks, %.2f%% whole, %.3f%% wrong"):format(#stacks, 100 * whole, 100 * wrong))
        assert.is_true(whole >= 0.95 and wrong < 0.001)
      end)
    end
  end)
end

describe("LuaJIT", function()
  local box = sandbox.each(before_each, after_each)

  it("has its frames on both sides of a C function, as a library in a thread", function()
    needs_walks()
    local result = box:record("-s", suite.SCRIPT, "--", host_in(box), SHAPES, "hosted")
    local pattern = "run_script;.*main chunk;shape;through_c;.*through_c;.*shapes.lua:N;guest;spin"
    expect_calls(suite.stacks_in(result), "guest", pattern)
  end)

  it("shows hookperf's own scripts", function()
    needs_walks()
    shell.write(
      box:path "busy.lua",
      [[
      local function busy() repeat until os.clock() > 0.5 end
      require("hookperf").on("record_end", function() busy() end)
      ]]
    )
    expect.status(0, box:record("--", "true"))
    local replay = { sandbox.binary, "replay", "-s", "busy.lua" }
    local result = box:record("-o", "outer.data", "-s", suite.SCRIPT, "--", replay)
    expect_calls(suite.stacks_in(result), "busy", "engine_conclude;.*;busy.lua:N;busy")
  end)
end)
