local expect = require "spec.support.expect"
local ffi = require "ffi"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local turns = names.turns

describe("a jitdump file", function()
  local box = sandbox.each(before_each, after_each)
  local workload = sandbox.workload "jitdump"

  local function record(...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, "-g", ...)
  end

  local function dump()
    return assert(recipes.files(box, "^jit%-%d+%.dump$")[1])
  end

  for _, hook in ipairs { "LEAVES", "STACKS", "STACKS_AT_END" } do
    it("names each sample by what was at its address then, for " .. hook, function()
      assert.equal("A B A C", turns(record(names[hook], workload, "A", "B", "A", "C")))
      assert.equal("A B A C", turns(box:hookperf("replay", names[hook])))
    end)
  end

  it("follows code that is moved", function()
    local result = record(names.LEAVES, workload, "A", "moved", "moved", "moved")
    names.mostly("A (" .. box:path(dump()) .. ")", result)
  end)

  it("is not needed after --names, which keeps its times", function()
    expect.status(0, record("--names", workload, "A", "B", "A", "C"))
    os.remove(box:path(dump()))
    for _, hook in ipairs { names.LEAVES, names.STACKS_AT_END } do
      assert.equal("A B A C", turns(box:hookperf("replay", hook)))
    end
  end)

  it("has its times used in perf's file only if that has the same clock", function()
    needs.perf_events()
    box:perf("record", "-N", names.USER_CLOCK, "-k", "mono", workload, "A", "B")
    assert.equal("A B", turns(box:hookperf("replay", names.LEAVES)))
    box:perf("record", "-N", names.USER_CLOCK, workload, "A", "B")
    assert.equal("B", turns(box:hookperf("replay", names.LEAVES)))
  end)

  it("gives what it has if it is cut, and does no harm if it is damaged", function()
    expect.status(0, record(workload, "A", "moved", "B"))
    local whole = box:read(dump())
    box:write(dump(), whole:sub(1, -2))
    assert.equal("A", turns(box:hookperf("replay", names.LEAVES)))
    math.randomseed(1)
    for _ = 1, 20 do
      local bytes = ffi.new("uint8_t[?]", #whole + 1, whole)
      for _ = 1, 8 do
        bytes[math.random(4, #whole - 1)] = math.random(0, 255)
      end
      box:write(dump(), ffi.string(bytes, #whole))
      expect.status(0, box:hookperf("replay", names.STACKS_AT_END))
    end
  end)
end)

describe("a map that is written at exit", function()
  local box = sandbox.each(before_each, after_each)
  local workload = { "env", "JIT_MAP_AT_EXIT=1", "./jit", "late" }
  local map

  local function record(...)
    needs.perf_events()
    shell.output { "cp", sandbox.workload "jit", box.dir }
    local result = box:record(names.USER_CLOCK, "-g", ...)
    map = result.stderr:match "/tmp/perf%-%d+%.map"
    return result
  end

  after_each(function()
    os.remove(map or "")
  end)

  it("names the stacks that a script asks for at the end, and is not called missing", function()
    local result = names.mostly("late;", record(names.STACKS_AT_END, "--", workload))
    assert.not_matches("lack names", result.stderr)
  end)

  it("is stored by --names", function()
    expect.status(0, record("--names", "--", workload))
    assert(os.remove(map))
    names.mostly("late (" .. map, box:hookperf("replay", names.LEAVES))
  end)

  it("is read from a container's /tmp, which goes with the process", function()
    needs.root()
    local unshare = { "unshare", "--mount", "--pid", "--fork", "sh", "-c" }
    local script = 'mount -t tmpfs none /tmp && exec "$0" "$@"'
    names.mostly("late;", record(names.STACKS_AT_END, "--", unshare, script, workload))
    map = nil
  end)
end)
