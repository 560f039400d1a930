local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local printed = support.printed

describe("a probe", function()
  local box = sandbox.each(before_each, after_each)
  local program

  local function install(command, file, text)
    needs.tracepoints()
    program = programs.install(box, command, file, text)
  end

  local function record(kind, probe, ...)
    return box:record("-e", ("%s:%s:%s"):format(kind, program, probe), shell.words(...),
      "--", program)
  end

  -- The values of those fields, with a space between all.
  local function values(kind, probe, fields)
    local result = record(kind, probe, "--lua", ([[
      hp.on("sample", function(s)
        for name in (%q):gmatch "%%S+" do io.write(tostring(s.fields[name]), " ") end
      end)
    ]]):format(fields))
    return result.status == 125 and "refused" or printed(result):sub(1, -2)
  end

  local function n_of(name)
    return values("uprobe", name .. " n", "n")
  end

  local function retval(name)
    return values("uretprobe", name, "retval")
  end

  -- The names that stacks give to the functions that a glob matches.
  local function shown_names(glob)
    local result = record("uprobe", glob, "--lua", [[hp.on("sample", function(s)
      print(s.symbol)
    end)]])
    return shell.lines(printed(result))
  end

  local function assert_each_can_be_probed(names)
    assert.is_true(#names > 0)
    for _, name in ipairs(names) do
      assert.is_true(#shown_names(name) > 0, name)
    end
  end

  for _, compiler in ipairs { "gcc -O0", "gcc -O2", "gcc -O2 -flto", "clang -O0", "clang -O2" } do
    it("gives a right value or none after " .. compiler, function()
      install(compiler .. " -g", "values.c")
      local function assert_right(expected, actual)
        local may_lack = not compiler:find "O0" and (actual == "refused" or actual == "nil")
        assert.equal(expected, may_lack and expected or actual)
      end
      assert.equal("21 31", values("uprobe", "second p.b last", "b last"))
      assert.equal("52", retval "second")
      assert_right("5", values("uprobe", "second unused", "unused"))
      assert_right("11", values("uprobe", "second p.a", "a"))
      assert_right("7", retval "seven")
      assert_right("6", retval "ignored")
      assert_right("21", values("uprobe", "through p->b", "b"))
      assert_right("99", values("uprobe", "through constant", "constant"))
      local check = compiler:find "lto" and assert_right or assert.equal
      check("41 5 21 -1", values("uprobe", "crowded m.small e p.b last", "small e b last"))
    end)
  end

  for _, compiler in ipairs { "g++ -O0", "g++ -O2 -flto", "clang++ -O0", "clang++ -O2" } do
    it("takes C++'s names after " .. compiler, function()
      install(compiler .. " -g", "named.cc")
      for n, name in ipairs {
        "shop::label", "shop::weigh", "shop::mix<int, long>", "shop::(anonymous namespace)::hidden",
        "shop::Money::operator/", "shop::Money::operator()", "shop::Money::operator<<",
      } do
        assert.equal(tostring(n), n_of(name), name)
      end
      assert.equal("3", n_of "shop::mix")
      assert.equal("4", n_of "shop::hidden")
      assert_each_can_be_probed(shown_names "shop::*")
    end)
  end

  for i, compiler in ipairs { "g++ -O0", "g++ -Os -fno-plt", "clang++ -O2", "clang++ -Os" } do
    local command = ("%s -g -fuse-ld=%s"):format(compiler, programs.LINKERS[i])
    it("sees every return after " .. command, function()
      install(command, "returning.cc", shell.read(sandbox.root .. "/spec/workloads/returning.cc"))
      for name, expected in pairs(support.RETURNS) do
        assert.equal(expected, retval(name), name)
      end
    end)
  end

  for _, flags in ipairs { "-Copt-level=0", "-O", "-O -Csymbol-mangling-version=v0" } do
    it("takes Rust's names and outlives its panics after rustc " .. flags, function()
      install("rustc -g " .. flags, "named.rs")
      assert.equal("1", n_of "<named::Till as named::Sell>::sell")
      assert.equal("1", n_of "named::Till::sell")
      assert.equal("2", n_of "named::widen")
      assert.equal("1 3", values("uprobe", "named::measure text.length n", "length n"))
      assert.equal("62 64 68 70", retval "named::forward")
      assert_each_can_be_probed(shown_names "named::[fpw]*")
    end)
  end

  for _, flags in ipairs { {}, { "-gcflags=all=-N -l" }, { "-buildmode=pie" } } do
    it("takes Go's names and registers after go build " .. table.concat(flags), function()
      install(shell.words("go", "build", flags), "named.go")
      assert.equal("40 -1", values("uprobe", "main.(*Till).Add t->total n", "total n"))
      assert.equal("39", retval "main.Till.Add")
      assert.equal("2", n_of "main.largest")
      assert.equal("3", values("uprobe", "encoding/hex.Dump data.len", "len"))
      assert.equal("4 -3 50 2 8 9 10", values("uprobe",
        "main.crowded size=text.len p.small p.wide list.len a b c", "size small wide len a b c"))
      assert.equal("91 1", values("uretprobe", "main.crowded retval2", "retval retval2"))
      assert.equal("4 12", values("uprobe", "main.blank n last", "n last"))
      assert.equal("1 16", values("uretprobe", "main.blank sum", "retval sum"))
      assert.equal("3", values("uprobe", "main.spilled last", "last"))
      assert_each_can_be_probed(shown_names "main.[(cl]*")
    end)
  end

  for _, flags in ipairs { {}, { "-ldflags=-s -w" } } do
    it("counts a Go call once while its stack grows, with " .. (flags[1] or "symbols"), function()
      install(shell.words("go", "build", flags), "named.go")
      assert.equal(301, #shown_names "main.grow")
      assert.equal(301, (support.latency(box:record("-s", "funclatency", "--set",
        "function=./named:main.grow", "--", program))))
    end)
  end

  it("refuses a return that Go makes after a jump which cannot be followed", function()
    install("go build", "named.go")
    expect.refusal(record("uretprobe", "runtime.systemstack"), "Go moves its stacks")
  end)

  it("refuses a return that a panic may pass, behind a trait object", function()
    install("rustc -O", "passing.rs", [[
      #[no_mangle] #[inline(never)]
      pub fn pass(f: &dyn Fn(i64) -> i64, n: i64) -> i64 { f(n) }
      fn main() {
        let f: &dyn Fn(i64) -> i64 = &|n| if n > 0 { panic!() } else { n };
        let call = || pass(std::hint::black_box(f), std::hint::black_box(1));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).is_err());
      }
    ]])
    expect.refusal(record("uretprobe", "pass"), "pass calls through a pointer")
  end)

  for _, server in ipairs {
    { "g++ -O2 -g -pthread", "server.cc", "handle", 7500 },
    { "go build", "server.go", "main.handle", 9000 },
  } do
    local command, file, name, returned = unpack(server)
    it("lets " .. file .. " answer ten thousand requests under funclatency -p", function()
      install(command, file)
      local running = box:spawn(program)
      running:wait_for "ready"
      local recorder = box:spawn(sandbox.binary, "record", "--no-output", "-p", running.pid,
        "-s", "funclatency", "--set", ("function=%s:%s"):format(program, name),
        "--lua", [[hp.every(0.01, function() io.open("go", "w"):close() end)]])
      expect.output(("ready\n%d\n"):format(returned), running:wait())
      assert.equal(returned, (support.latency(recorder:wait())))
    end)
  end

  local SOLD, SOLD_FIELDS = "-1 -5000000000 3 4000000000 -7 30", "arg1 arg2 arg3 arg4 arg5 arg6"

  for _, compiler in ipairs { "gcc -O0", "gcc -O2", "gcc -O2 -no-pie -fno-pie", "clang -O2",
    "gcc -O0 -masm=intel", "gcc -O2 -masm=intel", "gcc -O2 -masm=intel -no-pie -fno-pie" } do
    it("reads the static arguments of " .. compiler, function()
      install(compiler, "static.c")
      assert.equal(SOLD, values("usdt", "shop:sold", SOLD_FIELDS))
      assert.equal("-1.5 -0.25", values("usdt", "shop:weighed", "arg1 arg2"))
      local result = record("usdt", "shop:indexed", support.printer "arg1 arg2")
      if printed(result) ~= "usdt:shop:indexed 1 -20\n" then
        assert.equal("usdt:shop:indexed 1\n", printed(result))
        expect.contains(result.stderr, "no field arg2", "kernel hook")
      end
      support.write_bpf(box, "keep.bpf.c", [[
        SEC("usdt:./static:shop:indexed arg2")
        int keep(void *ctx, int err, long price) { return add(0, price); }
      ]])
      expect.output("-20\n", box:record("--no-output", "--lua", "hp.bpf.load 'keep.bpf.c'",
        support.slots(1), "--", program))
    end)
  end

  for _, linker in ipairs(programs.LINKERS) do
    it("sets a semaphore in a program and in a library, linked by " .. linker, function()
      for _, flags in ipairs { "", " -static" } do
        install("gcc -O2 -fuse-ld=" .. linker .. flags, "static.c")
        assert.equal(SOLD, values("usdt", "shop:sold", SOLD_FIELDS))
      end
      install("gcc -O2 -shared -fPIC -fuse-ld=" .. linker, "static.c")
      expect.status(0, box:run("gcc", "-o", "user", "./static"))
      local result = box:record("-e", "usdt:./static:shop:sold", support.printer "arg1",
        "--", "./user")
      assert.equal("usdt:shop:sold -1\n", printed(result))
      expect.output("-20\n", box:record("--no-output", "--lua",
        "hp.kernel('usdt:./static:shop:indexed', function(s) print(s.fields.arg2) end)",
        "--", "./user"))
    end)
  end

  it("keeps a floating-point argument from a kernel hook", function()
    install("gcc -O2", "static.c")
    local result = box:record("--no-output", "--lua",
      "hp.kernel('usdt:./static:shop:weighed', function(s) print(s.fields.arg1) end)",
      "--", program)
    assert.equal("", result.stdout)
    expect.contains(result.stderr, "floating-point")
  end)

  it("says so when it cannot set a semaphore", function()
    install("gcc -O2 -fuse-ld=lld", "static.c")
    local result = box:record("-e", "usdt:./static:shop:sold", "--", "sh", "-c", "./static")
    expect.contains(expect.status(0, result).stderr, "semaphore", "-p")
    result = box:record("-e", "usdt:./static:shop:sold", "--", "./static")
    expect.contains(expect.status(0, result).stderr, "executes this binary again")
    expect.status(127, box:record("-e", "usdt:./static:shop:sold", "--", "./nothing"))
  end)
end)
