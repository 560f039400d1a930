local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.bpf.support"

local HEADERS = "#include <linux/bpf.h>\n#include <bpf/bpf_helpers.h>\n"

describe("hp.bpf.load refuses", function()
  local box = sandbox.each(before_each, after_each)

  -- Whatever the reason: status 125, a short message, no workload and no change to the file.
  local function refusal(source, options, launcher)
    box:write("x.bpf.c", HEADERS .. source)
    box:write("perf.data", "earlier")
    local script = ('hp.event "cpu-clock:u"; hp.bpf.load("x.bpf.c", %s)'):format(options or "nil")
    local result = box:run(launcher or sandbox.binary, "record", "--lua", script, "touch", "ran")
    expect.status(125, result)
    assert.is_true(#shell.lines(result.stderr) <= 10, result.stderr)
    assert.is_false(box:exists "ran" or box:exists "perf.data.old")
    assert.equal("earlier", box:read "perf.data")
    return result.stderr
  end

  local function program(section)
    return ('SEC("%s") int probe(void *context) { return 1; }\n'):format(section)
  end

  it("what does not compile, in clang's words", function()
    expect.contains(refusal "int x = missing;", "x.bpf.c:3:9", "undeclared identifier 'missing'")
  end)

  it("to compile without a compiler", function()
    local message = refusal("", nil, { "env", "CLANG=./no-clang", sandbox.binary })
    expect.contains(message, "cannot run ./no-clang", "install clang")
  end)

  it("what the verifier does, with the line of source #guest", function()
    needs.bpf()
    local message = refusal [[
      struct {
        __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1);
        __type(key, int); __type(value, int);
      } m SEC(".maps");
      SEC("raw_tp/sys_enter") int careless(void *context) {
        int key = 0, *value = bpf_map_lookup_elem(&m, &key);
        *value = 42;
        return 1;
      }
    ]]
    expect.contains(message, "program 'careless'", "*value = 42;", "invalid mem access", "-v")
  end)

  it("a user without the privilege", function()
    needs.bpf()
    needs.ordinary_user()
    local message = refusal(program "raw_tp/sys_enter", nil, box:unprivileged())
    expect.contains(message, "no permission to use BPF", "run as root")
  end)

  it("a program that cannot be attached", function()
    support.needs_programs()
    local remedy = "programs = { probe = false }"
    expect.contains(refusal(program "tracepoint/sched/nothing"), "unknown event", remedy)
    expect.contains(refusal(program "tracepoint"), "names no event", remedy)
    expect.contains(refusal(program "nonsense"), '"nonsense"', remedy)
    expect.contains(refusal(program "tp_btf/nothing"), "nothing", remedy)
  end)

  it("a legacy map, with the modern spelling", function()
    expect.contains(refusal 'int old[5] SEC("maps") = { 1, 4, 4, 1 };', "legacy", 'SEC(".maps")')
  end)

  it("a map with no room", function()
    local map = 'struct { __uint(type, 1); __type(key, int); __type(value, int); } m SEC(".maps");'
    expect.contains(refusal(map), "max_entries = { m = N }")
  end)

  it("options and files that make no sense", function()
    box:write("empty.o", "")
    support.passed(box, box:run(support.record(box, [[
      raises("the options are: cflags, max_entries, programs, rodata", load, "total", { x = 1 })
      raises("cflags must be a list or a string", load, "total", { cflags = 1 })
      raises("each of the cflags must be a string", load, "total", { cflags = { x = "-g" } })
      raises("its constants are: weight", load, "total", { rodata = { calls = 1 } })
      raises("weight must be a whole number", load, "total", { rodata = { weight = "x" } })
      raises("its maps are: narrow, step,", load, "total", { max_entries = { x = 1 } })
      raises("max_entries.step must be", load, "total", { max_entries = { step = 0 } })
      raises("its programs are: count", load, "total", { programs = { x = false } })
      raises("programs.count must be false", load, "total", { programs = { count = 1 } })
      raises("the path must be a string", hp.bpf.load)
      raises("No such file or directory", hp.bpf.load, "missing.o")
      raises("not a BPF object", hp.bpf.load, "empty.o")
      raises("not a BPF object", hp.bpf.load, "/bin/sh")
      raises("the maps are: none", hp.bpf.map, "step")
      done()
    ]]), "--help"))
  end)
end)

describe("compiling", function()
  local box = sandbox.each(before_each, after_each)

  -- Returns the object's `answer`, and whether the compiler ran.
  local function answer(options, environment)
    needs.bpf()
    local load = ('hp.bpf.load("x y.bpf.c", %s)'):format(options or "nil")
    box:write("a dir/s.lua", 'local hp = require "hookperf"; print(' .. load .. ".globals.answer)")
    local launcher = { "env", environment or {}, sandbox.binary }
    local result = expect.status(0, box:run(launcher, "record", "-v", "-s", "a dir/s.lua", "true"))
    return { tonumber(result.stdout), result.stderr:find "running %S*clang" ~= nil }
  end

  it("is repeated only for another source, header or flag", function()
    box:write("a dir/x y.bpf.c", '#include "one.h"\nint answer = BASE + EXTRA;\n')
    box:write("a dir/one.h", "#include <t#w$o .h>\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n")
    box:write("a dir/inc/t#w$o .h", "#define BASE 1\n")
    local options = '{ cflags = { "-Iinc" } }'
    assert.same({ 1, true }, answer(options))
    assert.same({ 1, false }, answer(options))
    box:write("a dir/inc/t#w$o .h", "#define BASE 2\n")
    assert.same({ 2, true }, answer(options))
    assert.same({ 12, true }, answer '{ cflags = "-Iinc -DEXTRA=10" }')
    assert.same({ 2, false }, answer(options))
    box:write("a dir/x y.bpf.c", "int answer = 3;\n")
    assert.same({ 3, true }, answer(options))
  end)

  it("keeps a private cache, and survives damage to it", function()
    box:write("a dir/x y.bpf.c", "int answer = 1;\n")
    local cache = box:path ".cache/hookperf"
    assert.same({ 1, true }, answer(nil, "XDG_CACHE_HOME="))
    assert.equal("rwx------", lfs.attributes(cache, "permissions"))
    shell.output { "sh", "-c", 'truncate --size=-9 "$0"/object-*', cache }
    assert.same({ 1, true }, answer(nil, "XDG_CACHE_HOME="))
    assert.same({ 1, false }, answer(nil, "XDG_CACHE_HOME="))
    shell.output { "chmod", "777", cache }
    assert.same({ 1, true }, answer(nil, "XDG_CACHE_HOME="))
  end)

  it("supplies a vmlinux.h that has the kernel's own layouts #guest", function()
    needs.bpf()
    box:write("a dir/x y.bpf.c", [[
      #include <hookperf.bpf.h>
      #include "vmlinux.h"
      #include <bpf/bpf_helpers.h>
      #include <bpf/bpf_tracing.h>
      int config; /* a typedef in the kernel */
      int answer = sizeof(struct filename);
      long argument(struct pt_regs *registers) { return PT_REGS_PARM1(registers); }
      /* In newer kernels, this is a member of a struct that is embedded by its tag. */
      const char *name(struct filename *file) { return file->name; }
    ]])
    assert.is_true(answer()[1] >= 16)
  end)

  it("is not needed for a .o", function()
    support.needs_programs()
    shell.output {
      "clang", "--target=bpf", "-O2", "-g", "-I", sandbox.root .. "/include",
      "-idirafter", "/usr/include/" .. shell.output({ "cc", "-print-multiarch" }):gsub("\n", ""),
      "-c", support.fixtures .. "/target.bpf.c", "-o", box:path "target.o",
    }
    local script = 'local o = hp.bpf.load "target.o"; '
      .. 'hp.on("record_end", function() print(o.globals.calls) end)'
    local record = { "env", "CLANG=false", sandbox.binary, "record", "--lua", script }
    expect.output("9\n", box:run(record, support.getppid(9)))
  end)
end)

describe("hp.bpf.load in a module", function()
  local box = sandbox.each(before_each, after_each)

  it("looks beside the script, and then beside that module", function()
    support.needs_programs()
    for value, directory in ipairs { "one", "two", "rocks/three", "." } do
      local name = directory == "." and "both" or "own"
      box:write(("%s/%s.bpf.c"):format(directory, name), ("int value = %d;"):format(value))
    end
    box:write("one/both.bpf.c", "int value = 0;")
    box:write("one/init.lua", [[
      return function(name) return (require("hookperf").bpf.load(name).globals.value) end
    ]])
    box:write("two/init.lua", "return require('hookperf').bpf.load 'own.bpf.c'")
    box:write("rocks/three/init.lua", "return require('hookperf').bpf.load 'own.bpf.c'")
    local script = [[
      package.path = "./rocks/?/init.lua"
      local one, two, three = require "one", require "two", require "three"
      print(one "own.bpf.c", two.globals.value, three.globals.value, one "both.bpf.c")
    ]]
    expect.output("1\t2\t3\t4\n", box:script(script, "true"))
  end)
end)
