local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.bpf.support"

local TOOL = support.fixtures .. "/tool.bpf.c"

describe("hooks inside an object", function()
  local box = sandbox.each(before_each, after_each)

  it("run as programs first and as Lua second, from source #guest", function()
    support.needs_programs()
    local result = box:record("-s", TOOL, recipes.GETPPID, support.getppid(111))
    expect.output("start\t42\nfarewell\t111\nend\t111\n", result)
  end)

  it("run from a compiled file, which also answers --help", function()
    support.needs_programs()
    expect.status(0, support.compile(box, TOOL, "tool.bpf.o"))
    local result = box:record("-s", "tool.bpf.o", recipes.GETPPID, support.getppid(3))
    expect.output("start\t42\nfarewell\t3\nend\t3\n", result)
    result = expect.status(0, box:record("-s", "tool.bpf.o", "--help"))
    expect.contains(result.stdout, "verdict", "what the first program says")
  end)

  it("cancel the run with a result that is not zero", function()
    needs.bpf()
    local result = box:record("-s", TOOL, "--set", "verdict=-3", "--", "touch", "ran")
    expect.refusal(result, "program 'begin' in perfhook:record_start returned -3")
    assert.equal("", result.stdout)
    assert.is_false(box:exists "ran")
  end)

  it("get the counts, and under hp.bpf.load run no Lua", function()
    support.needs_programs()
    local result = box:run(support.record(box, [[
      local obj, kept = load "tool", false
      hp.on("filter", function() kept = not kept; return kept end)
      hp.on("record_end", function(rec)
        local result = obj.globals.result
        assert.same({ [0] = 42, 3 }, collect(obj.maps.notes:pairs()))
        assert.same({ 2, rec.duration, 0 }, { result.dropped, result.duration, result.exit_status })
        done()
      end)
    ]]), recipes.GETPPID, support.getppid(5))
    assert.equal("", support.passed(box, result).stdout)
  end)

  it("start at once in an object that is loaded late, unless left out", function()
    needs.bpf()
    support.passed(box, box:run(support.record(box, [[
      hp.on("record_start", function()
        assert.equal(42, load("tool").maps.notes:get(0))
        assert.equal(0, load("tool", { programs = { begin = false } }).maps.notes:get(0))
        done()
      end)
    ]]), "--", "true"))
  end)

  it("report faults at their lines in the C file", function()
    needs.bpf()
    box:write("lines.bpf.c", [[
      #include <hookperf.bpf.h>
      HOOKPERF_LUA("local function on(fn) hp.on('record_end', fn) end\n"
                   "on(function() error 'first' end)\n");

      HOOKPERF_LUA(
          "on(function()\n"
          "  error 'second'\n"
          "end)"
      );
      HOOKPERF_LUA("on(function() error 'third' end)")
    ]])
    expect.status(0, support.compile(box, "lines.bpf.c", "lines.o"))
    for _, path in ipairs { "lines.bpf.c", "lines.o" } do
      expect.contains(expect.status(123, box:record("-s", path, "--", "true")).stderr,
        "(lines.bpf.c:3) disabled: first", "(lines.bpf.c:7) disabled: second",
        "(lines.bpf.c:10) disabled: third")
    end
  end)

  it("may be absent", function()
    support.needs_programs()
    local report = 'hp.on("record_end", function() print(hp.bpf.map("narrow"):sum(0)) end)'
    local object = support.fixtures .. "/total.bpf.c"
    expect.output("7\n", box:record("-s", object, "--lua", report, support.getppid(7)))
  end)

  it("are refused when they are wrong", function()
    local function refused(name, source, ...)
      box:write(name, source)
      expect.refusal(box:record("-s", name, "--", "true"), ...)
    end
    refused("text.o", "print(1)", "it is not a BPF object")
    refused("empty.o", "", "it is not a BPF object")
    refused("syntax.c", '#include <hookperf.bpf.h>\nHOOKPERF_LUA("if if")', "syntax.c:2:")
    refused("point.c", '__attribute__((section("perfhook:sample"))) int f(void *c) { return 0; }',
      "the points for programs are perfhook:record_start and perfhook:record_end")
    refused("cut.c", '__attribute__((section("hookperf.lua"))) const char cut[] = "12";',
      "its section hookperf.lua is damaged")
  end)
end)
