-- The recipes of docs/languages.md, as they are written there, and what is said without them.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local PAGE = shell.read(sandbox.root .. "/docs/languages.md")

local NOTE_MAP = [[
  local hp = require "hookperf"
  hp.on("record_start", function()
    local file = io.open("map", "w")
    file:write("/tmp/perf-", hp.target.pid, ".map")
    file:close()
  end)
]]

local function recipe_for(language)
  local heading = select(2, PAGE:find("\n## " .. language .. "\n", 1, true))
  return PAGE:match("```sh\n(.-)```", heading)
end

describe("the recipe for", function()
  local box = sandbox.each(before_each, after_each)

  -- Returns stderr, and the stacks that --names has kept when the runtime's map is gone.
  local function follow(recipe, directory)
    needs.perf_events()
    if not directory then
      needs.program(recipe:match "^hookperf.- %-%- (%S+)" or recipe:match "%S+")
    end
    shell.output { "cp", "-r", sandbox.root .. "/spec/languages/programs/.", box.dir }
    box:write("note_map.lua", NOTE_MAP)
    recipe = recipe:gsub("hookperf record", "%0 --names -s note_map.lua")
    local path = ("PATH=%s:%s:%s"):format(sandbox.build, directory or ".", os.getenv "PATH")
    local home = "HOME=" .. os.getenv "HOME" -- rustup keeps its compilers there
    local result = expect.status(0, box:run("env", path, home, "sh", "-ec", recipe))
    os.remove(box:read "map")
    return result.stderr, expect.status(0, box:hookperf("replay", "-s", "folded")).stdout
  end

  for _, case in ipairs {
    { "C", ";main;digest;mix" },
    { "C++", ";main;inventory::audit;[^\n]*;std::map<[^;]*>::lower_bound;" },
    { "Rust", ";busy::main;[^\n]*;busy::digest;[^\n]*core::iter::" },
    { "Go", ";runtime.main;main.main;main.digest;" },
    { "Java", ";JavaMain;[^\n]*Busy.digest" },
    { "Node", ";node::Start;[^\n]*digest [^\n;]*busy.js" },
  } do
    it(case[1] .. " gives whole stacks with names", function()
      local said, stacks = follow(recipe_for(case[1]))
      assert.matches(case[2], stacks)
      expect.contains(box:read "flamegraph.html", case[1] == "C++" and "lower_bound" or "digest")
      assert.not_matches("stop short", said)
      assert.not_matches("generated code", said)
    end)
  end

  it("Node works with a jitdump too", function()
    local _, stacks = follow((recipe_for("Node"):gsub("%-basic%-prof", "-prof")))
    assert.matches(";node::Start;[^\n]*digest [^\n;]*busy.js", stacks)
  end)

  it("Python gives whole stacks with Python's functions", function()
    local said, stacks = follow(recipe_for "Python", needs.python_with_perf():match "(.*)/")
    assert.matches(";Py_RunMain;[^\n]*;py::digest:[^\n]*;py::dump:", stacks)
    assert.not_matches("of the stacks", said)
  end)

  for _, case in ipairs {
    { "Java", " \\?%s*%-XX:%S+", "-XX:+PreserveFramePointer", "-XX:+DumpPerfMapAtExit" },
    { "Node", " %-%-%a%S+", "--perf-basic-prof" },
  } do
    it(case[1] .. " is named by a run that leaves its flags out", function()
      expect.contains(follow((recipe_for(case[1]):gsub(case[2], ""))), unpack(case, 3))
    end)
  end

  it("Python is named by a run that leaves its flag out", function()
    local recipe = recipe_for("Python"):gsub("python3.13 %-X perf", "/usr/bin/python3")
    expect.contains((follow(recipe)), "-X perf")
  end)
end)
