local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.probes.support"

local printed, printer, probed = support.printed, support.printer, support.probed

describe("a probe in a program", function()
  local box = sandbox.each(before_each, after_each)

  local function record(event, fields, ...)
    needs.tracepoints()
    if not box:exists "probed" then
      support.install(box)
    end
    return box:record("-e", event, printer(fields), ..., probed("call", "sell"))
  end

  local function fields(event, names)
    return printed(record(event, names, {}))
  end

  local function refused(event, ...)
    expect.refusal(record(event, "", {}), ...)
  end

  local function build(compiler, flags)
    expect.status(0, box:run(compiler, flags, "-o", "probed", support.source))
  end

  local EVERYTHING = "uprobe:./probed:handle level label request->small request->negative "
    .. "request->urgent request->flags request->wide_bits request->size request->kind "
    .. "request->inner request->at.y request->client->name request->client->town "
    .. "request->client->debt, "
    .. "uprobe:./probed:crowded first point.x point.y point.z client.name client.debt second third "
    .. "fourth fifth, uretprobe:./probed:handle"
  local NAMES = "level label small negative urgent flags wide_bits size kind inner first x y z "
    .. "name town debt second third fourth fifth retval"
  local VALUES = "uprobe:handle -7 a b 200 -100 1 5 549755813888 18446744073709551615 -2 77 "
    .. "4000000000 ann Oslo -300\n"
    .. "uretprobe:handle -14\n"
    .. "uprobe:crowded -1 -1 4000000000 -5000000000 ann -300 -2 253 -4 -5\n"

  it("gives each argument its sign and size #guest #arm64", function()
    assert.equal(VALUES, fields(EVERYTHING, NAMES))
  end)

  for _, variant in ipairs {
    { "gcc", { "-g", "-O0" } },
    { "gcc", { "-gdwarf-2", "-O2", "-no-pie" } },
    { "clang", { "-g", "-O0", "-no-pie" } },
    { "clang", { "-g", "-O2" } },
  } do
    it("finds them after " .. variant[1] .. " " .. table.concat(variant[2], " "), function()
      build(variant[1], variant[2])
      assert.equal(VALUES, fields(EVERYTHING, NAMES))
    end)
  end

  it("gives a signed bit-field its sign, also in replay", function()
    local event = "uprobe:./probed:handle request->delta request->flags"
    assert.equal("uprobe:handle -3 5\n", fields(event, "delta flags"))
    assert.equal("uprobe:handle -3 5\n", printed(box:hookperf("replay", printer "delta flags")))
    expect.contains(printed(box:hookperf "replay"), "delta=-3 flags=5")
  end)

  it("finds them in a separate debug file", function()
    support.install(box)
    expect.status(0, box:run("objcopy", "--only-keep-debug", "probed", "probed.debug"))
    expect.status(0, box:run("objcopy", "-S", "--add-gnu-debuglink=probed.debug", "probed"))
    assert.equal(VALUES, fields(EVERYTHING, NAMES))
  end)

  it("follows a function that the compiler cloned, and a struct defined in another file", function()
    box:write("other.c", "struct hidden { long pad, value; } one = { 1, 42 };")
    box:write("main.c", [[
      extern struct hidden one;
      static __attribute__((noinline))
      void work(int unused, int fixed, struct hidden *hidden, int n)
      { __asm__ volatile("" : : "r"(hidden), "r"(n + fixed)); }
      int main(int argc, char **argv) { work(argc, -3, argc ? &one : 0, argc); return 0; }
    ]])
    expect.status(0, box:run("gcc", "-g", "-O2", "-o", "probed", "main.c", "other.c"))
    expect.contains(box:run("nm", "probed").stdout, "work.constprop")
    local event = "uprobe:./probed:work fixed hidden->value n"
    assert.equal("uprobe:work -3 42 3\n", fields(event, "fixed value n"))
  end)

  it("finds what a clone is passed on the stack", function()
    box:write("main.c", [[
      static __attribute__((noinline))
      int many(int a, int b, int c, int d, int e, int f, int g, char h)
      { __asm__ volatile("" : : "r"(a + b + c + d + e + f + g + h)); return 1; }
      int main(int n, char **argv) { many(n, n + 1, n + 2, n + 3, n + 4, n + 5, -n, n + 64); }
    ]])
    expect.status(0, box:run("gcc", "-g", "-O2", "-o", "probed", "main.c"))
    expect.contains(box:run("nm", "probed").stdout, "many.isra")
    assert.equal("uprobe:many 8 -3 67\n", fields("uprobe:./probed:many f g h", "f g h"))
  end)

  it("takes a C++ name, with `this` and a base class", function()
    box:write("main.cc", [[
      struct Base { long pad = 0; int id = 7; };
      namespace shop { struct Till : Base { void add(const Base &other, int cents) {} }; }
      int main() { shop::Till till; till.add(till, 99); }
    ]])
    expect.status(0, box:run("g++", "-g", "-o", "probed", "main.cc"))
    local event = "uprobe:./probed:shop::Till::add this->id cents"
    assert.equal("uprobe:shop::Till::add 7 99\n", fields(event, "id cents"))
  end)

  it("offers registers where there is no debugging information", function()
    build("gcc", "-O1")
    refused("uprobe:./probed:handle level", "no debugging information", "-g", "arg1, arg2", "arg6")
    refused("uprobe:./probed:handle arg1->size", "type of 'arg1' is not known")
    local event = "uprobe:./probed:handle level=arg2:s32 arg3:string"
    assert.equal("uprobe:handle -7 a b\n", fields(event, "level arg3"))
  end)

  it("follows the pointer that a function returns", function()
    local event = "uretprobe:./probed:find_client retval->town"
    assert.equal("uretprobe:find_client Oslo\n", fields(event, "town"))
  end)

  it("sets the semaphore of a static probe, and reads each of its places #guest #arm64", function()
    local event = "usdt:./probed:shop:sold arg1 arg2 arg3:string"
    local revenue = " 18446744073709551615 "
    assert.equal(
      "usdt:shop:sold -9" .. revenue .. "tea\nusdt:shop:sold 5" .. revenue .. "ea\n",
      fields(event, "arg1 arg2 arg3")
    )
    assert.equal("usdt:shop:sold -9\nusdt:shop:sold 5\n", fields("usdt:./probed:shop:sold", "arg1"))
  end)

  it("shows its fields in stock perf, from a file and from a pipe", function()
    local event = "uprobe:./probed:handle level request->negative request->client->town "
      .. "request->client->debt request->delta"
    fields(event, "")
    local line = 'level=-7 negative=-100 town="Oslo" debt=-300 delta=-3\n'
    expect.contains(box:perf "script", "uprobe:handle:", line)
    local pipeline = '"$0" record -o - -e "$1" -- ./probed call | perf script -i -'
    expect.contains(box:run("sh", "-c", pipeline, sandbox.binary, event).stdout, line)
  end)

  it("is selected in replay by the same words, without the binary", function()
    local events = "uprobe:./probed:handle/period=1/ level, {usdt:./probed:shop:sold arg1}"
    fields(events .. ",uretprobe:./probed:handle", "")
    os.remove(box:path "probed")
    local script = printer "level arg1"
    script[2] = ("hp.event(%q)"):format(events) .. script[2]
    local expected = "uprobe:handle -7\nusdt:shop:sold -9\nusdt:shop:sold 5\n"
    assert.equal(expected, printed(box:hookperf("replay", script)))
  end)

  it("takes terms, modifiers and --filter, in lists and groups", function()
    needs.tracepoints()
    support.install(box)
    local function count(...)
      expect.status(0, box:record("-e", ...))
      return box:perf_count()
    end
    local seek = "uprobe:./probed:user_lseek"
    local run = { "--", "taskset", "-c", "0", "./probed", "seek" }
    assert.equal(111, count(seek .. "/period=2/ offset", run))
    assert.equal(2, count(seek .. " offset:u", "--filter", "offset == 9", run))
    assert.equal(666, count("{" .. seek .. " orig/name=a,period=1/," .. seek .. "}," .. seek, run))
    assert.matches("^a\nuprobe:user_lseek\nuprobe:user_lseek\n", box:perf "evlist")
  end)

  it("takes a path with spaces and commas, a program on the PATH, and a library", function()
    needs.tracepoints()
    box:write("a b,c/.keep", "")
    support.install(box, "a b,c/probed")
    local function events(event, ...)
      local path = "PATH=" .. box:path "a b,c" .. ":/usr/bin"
      local words = { sandbox.binary, "record", "-e", event, printer "arg2" }
      return printed(box:run("env", path, ..., words, "--", "probed", "call", "seek"))
    end
    local both = "uprobe:a b,c/probed:handle,uretprobe:probed:handle"
    assert.equal("uprobe:handle\nuretprobe:handle\n", events(both, {}))
    expect.contains(events("uprobe:libc:lseek arg2", {}), "uprobe:lseek 109\nuprobe:lseek 110\n")

    box:write("lib.c", "void only_here(void) {}")
    expect.status(0, box:run("gcc", "-shared", "-o", "libown.so.2", "lib.c"))
    expect.refusal(box:record("-e", "uprobe:libown:only_here", "--", "true"), "loader")
    assert.equal("", events("uprobe:libown:only_here", "LD_LIBRARY_PATH=" .. box.dir))
  end)

  it("lists the real names for a misspelled one", function()
    refused("uprobe:./probed:hanlde", "no function 'hanlde'", "did you mean 'handle'")
    refused("uprobe:./probed:handle levl", "did you mean 'level'", "request, level, label")
    refused("uprobe:./probed:handle request->sise", "did you mean 'size'", "small,", "inner")
    refused("usdt:./probed:shop:sale", "it has: shop:sold")
    refused("usdt:./probed:shop:sold arg4", "arg1, arg2, arg3")
  end)

  it("says what is wrong with any other mistake", function()
    box:write("script", "#!/bin/sh\n")
    for event, message in pairs {
      ["uprobe:handle"] = "uprobe:BINARY:FUNCTION",
      ["usdt:./probed"] = "usdt:BINARY:PROVIDER:NAME",
      ["kprobe:"] = "kprobe:FUNCTION",
      ["uprobe:./absent:f"] = "No such file",
      ["uprobe:./script:f"] = "probe its interpreter",
      ["uprobe:./probed:0x7fffffff"] = "nothing at 0x7fffffff",
      ["uprobe:./probed:handle/period=2"] = "closing '/'",
      ["uprobe:./probed:handle+4 level"] = "no arguments",
      ["uprobe:./probed:handle request.size"] = "write request->size",
      ["uprobe:./probed:handle request->at->x"] = "write request->at.x",
      ["uprobe:./probed:handle request->at"] = "members: x, y, z",
      ["uprobe:./probed:handle request->"] = "not well formed",
      ["uprobe:./probed:handle request->weight"] = "floating-point",
      ["uprobe:./probed:handle level->x"] = "neither a struct",
      ["uprobe:./probed:handle level level"] = "other=level",
      ["uprobe:./probed:handle common_pid=level"] = "'common_pid' is taken",
      ["uprobe:./probed:handle level:s7"] = "unknown type 's7'",
      ["uretprobe:./probed:handle level"] = "gone by the return",
    } do
      refused(event, message)
    end
    assert.is_false(box:exists "perf.data")
  end)
end)
