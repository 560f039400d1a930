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

local function build_of(language)
  return PAGE:match("\n| " .. language:gsub("%p", "%%%0") .. " | `(.-)`")
end

-- The line under "Without a module" that runs this program.
local function mapping(program)
  return PAGE:match("\n(hookperf flamegraph %-%- " .. program .. "[^\n]*)")
end

describe("the recipe for", function()
  local box = sandbox.each(before_each, after_each)

  -- Returns stderr, and the stacks that --names has kept when the runtime's map is gone.
  local function follow(recipe, flags, directory)
    needs.perf_events()
    if not directory then
      needs.program(recipe:match "^hookperf.- %-%- (%S+)" or recipe:match "%S+")
    end
    shell.output { "cp", "-r", sandbox.root .. "/spec/languages/programs/.", box.dir }
    box:write("note_map.lua", NOTE_MAP)
    recipe = recipe:gsub("hookperf flamegraph", "%0 --save perf.data -s note_map.lua " .. flags)
    local path = ("PATH=%s:%s:%s"):format(sandbox.build, directory or ".", os.getenv "PATH")
    local home = "HOME=" .. os.getenv "HOME" -- rustup keeps its compilers there
    local result = expect.status(0, box:run("env", path, home, "sh", "-ec", recipe))
    os.remove(box:read "map")
    return result.stderr, expect.status(0, box:hookperf("replay", "-s", "folded")).stdout
  end

  local function expect_whole(pattern, said, stacks)
    assert.matches(pattern, stacks)
    assert.not_matches("stop short", said)
    assert.not_matches("generated code", said)
  end

  for _, case in ipairs {
    { "C", "busy", ";main;digest;mix" },
    { "C++", "inventory", ";main;inventory::audit;[^\n]*;std::map<[^;]*>::lower_bound;" },
    { "Rust", "busy", ";busy::main;[^\n]*;busy::digest;[^\n]*core::iter::" },
    { "Go", "busy", ";runtime.main;main.main;main.digest;" },
  } do
    it(case[1] .. " gives whole stacks with names", function()
      expect_whole(
        case[3],
        follow(build_of(case[1]) .. "; hookperf flamegraph -- ./" .. case[2], "")
      )
      expect.contains(box:read "flamegraph.html", case[1] == "C++" and "lower_bound" or "digest")
    end)
  end

  describe("a runtime without its module", function()
    local NODE_STACK = ";node::Start;[^\n]*digest [^\n;]*busy.js"

    local function java(recipe) return follow("javac Busy.java; " .. recipe, "--no-runtimes") end

    it(
      "works for Java",
      function() expect_whole(";JavaMain;[^\n]*Busy.digest", java(mapping "java")) end
    )

    it("works for Node, also with a jitdump", function()
      expect_whole(NODE_STACK, follow(mapping "node", "--no-runtimes"))
      expect_whole(
        NODE_STACK,
        follow(mapping("node"):gsub("%-basic%-prof", "-prof"), "--no-runtimes")
      )
    end)

    it("works for Python", function()
      local directory = needs.python_with_perf():match "(.*)/"
      local said, stacks = follow(mapping "python", "--no-runtimes", directory)
      assert.matches(";Py_RunMain;[^\n]*;py::digest:[^\n]*;py::dump:", stacks)
      assert.not_matches("of the stacks", said)
    end)

    it("is named by a run that leaves its flags out", function()
      local said = java(mapping("java"):gsub(" %-XX:%S+", ""))
      expect.contains(said, "-XX:+PreserveFramePointer", "-XX:+DumpPerfMapAtExit")
      said = follow(mapping("node"):gsub(" %-%-%a%S+", ""), "--no-runtimes")
      expect.contains(said, "--perf-basic-prof")
      said = follow("hookperf flamegraph -- /usr/bin/python3 busy.py", "-g")
      expect.contains(said, "--call-graph auto")
    end)
  end)
end)
