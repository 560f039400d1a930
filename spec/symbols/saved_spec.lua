local expect = require "spec.support.expect"
local ffi = require "ffi"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- One line a sample, with all that is known of each frame.
local EVERYTHING = { "--lua", [[
  local members = { "symbol", "offset", "dso", "inlined", "file", "line", "signature", "build_id",
    "function_start", "kernel" }
  hp.on("sample", function(s)
    local parts = { s.symbol or "?" }
    for _, frame in ipairs(s:stack { source = true } or {}) do
      for _, name in ipairs(members) do parts[#parts + 1] = tostring(frame[name]) end
    end
    print(table.concat(parts, " "))
  end)
]] }

local PROGRAM = [[
  #include <time.h>
  #include <unistd.h>
  static inline __attribute__((always_inline)) void inlined_work(void) {
    for (volatile int i = 0; i < 500; i++) {}
    getppid();
  }
  __attribute__((noinline)) static void work(void) {
    for (int i = 0; i < 1000; i++) inlined_work();
  }
  int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5) work();
  }
]]

describe("--names", function()
  local box = sandbox.each(before_each, after_each)

  local function build(...)
    needs.perf_events()
    needs.program "cc"
    box:write("app.c", PROGRAM)
    expect.status(0, box:run("cc", "-O2", "-g", "-o", "app", "app.c", ...))
  end

  -- Without kernel frames, since other specs' BPF programs have names only in a live recording.
  local function record(...)
    return expect.status(0, box:record(names.USER_CLOCK, "--call-graph", "auto", ...))
  end

  local function everything(file)
    return expect.status(0, box:hookperf("replay", "-i", file or "perf.data", EVERYTHING)).stdout
  end

  -- Other specs' BPF programs follow one another at one address, which keeps only one name.
  local function without_tracing(text)
    return (text:gsub("[^\n]*\n", function(line) return line:find "trace" and "" or line end))
  end

  local function has_source(text)
    assert.matches("inlined_work [^\n]* true [^ ]*app.c 4 [^\n]* work [^\n]*app.c 8 ", text)
  end

  for _, flag in ipairs { "-Wl,--build-id", "-Wl,--build-id=none" } do
    it("keeps names, inlined frames and lines when the binary is gone, with " .. flag, function()
      build(flag)
      local flags = { names.CLOCK, "--call-graph", "auto", "--names" }
      local live = expect.status(0, box:record(flags, EVERYTHING, "./app")).stdout
      has_source(live)
      os.remove(box:path "app")
      assert.equal(without_tracing(live), without_tracing(everything()))
      local hook = [[hp.on("sample", function(s)
        for _, f in ipairs(hp.stack(s.stack_id, nil, { source = true, lines = false })) do
          io.write(f.symbol or "?", f.line or "", ";")
        end
      end)]]
      expect.contains(box:hookperf("replay", "--lua", hook).stdout, "getppid;work;main;")
      assert.equal(#shell.lines(live), box:perf_count())
    end)
  end

  it("tells apart two programs that had one path", function()
    names.build(box, "one", "-DSPIN=first", "-Wl,--build-id=0x01010101")
    names.build(box, "two", "-DSPIN=other", "-Wl,--build-id=0x02020202")
    local script = "for f in one two; do rm -f app; cp $f app; ./app loop 200; done"
    local live = record("--names", names.STACKS, "sh", "-c", script).stdout
    expect.contains(live, "first;inner", "other;inner")
    shell.output { "rm", box:path "one", box:path "two", box:path "app" }
    expect.output(live, box:hookperf("replay", names.STACKS))
  end)

  it("is added by replay -o, and kept by any later copy", function()
    build()
    local live = record(EVERYTHING, "./app").stdout
    expect.status(0, box:hookperf("replay", "-o", "named", "--names"))
    os.remove(box:path "app")
    assert.not_matches("inlined_work", everything())
    expect.status(0, box:hookperf("replay", "-i", "named", "-o", "copy", "-z"))
    assert.equal(live, everything "named")
    assert.equal(live, everything "copy")
  end)

  it("unwinds the DWARF stacks of perf's file, which would need the binaries", function()
    build()
    needs.stacks_in_perf()
    box:perf("record", "-N", names.USER_CLOCK, "--call-graph", "dwarf", "./app")
    local before = everything()
    expect.status(0, box:hookperf("replay", "-o", "named", "--names"))
    os.remove(box:path "app")
    has_source(before)
    assert.equal(before, everything "named")
    assert.equal(#shell.lines(before), box:perf_count "named")
    local saved = #box:read "perf.data" - #box:read "named"
    assert.is_true(saved > 4096 * #shell.lines(before), "the copies of the stack are gone")
  end)

  it("fills each snapshot and each rotated file", function()
    build()
    local snapshot = { "--lua", 'hp.on("record_end", function() hp.snapshot "out.snap" end)' }
    record("--names", "--keep-last", "8K", snapshot, "./app")
    record("--names", "-o", "out", "--switch-output=50ms", "./app")
    local before = {}
    for _, file in ipairs(recipes.files(box, "^out%.")) do
      before[file] = everything(file)
    end
    has_source(before["out.snap"])
    assert.is_true(#recipes.files(box, "^out%.") >= 3)
    os.remove(box:path "app")
    for file, text in pairs(before) do
      assert.equal(text, everything(file))
    end
  end)

  it("leaves what it could not name to a machine that has the debug file", function()
    build "-Wl,--build-id"
    shell.output({ "sh", "-c", "mkdir symfs; cp app symfs; strip app" }, { cwd = box.dir })
    record("--names", "./app")
    os.remove(box:path "app")
    assert.not_matches(" work ", everything())
    shell.output { "mkdir", "-p", box:path "symfs" .. box.dir }
    shell.output { "mv", box:path "symfs/app", box:path "symfs" .. box.dir }
    has_source(box:hookperf("replay", "--symfs", "symfs", EVERYTHING).stdout)
  end)

  it("gives the binaries' names, and says why, if its own are cut or damaged", function()
    build()
    local live = record("--names", EVERYTHING, "./app").stdout
    local whole = box:read "perf.data"
    for message, bytes in pairs {
      ["ends before its stored names do"] = whole:sub(1, -2),
      ["are damaged: a name runs past the end"] = whole:sub(1, -2) .. "x",
    } do
      box:write("perf.data", bytes)
      expect.contains(expect.output(live, box:hookperf("replay", EVERYTHING)).stderr, message)
    end
  end)

  it("survives any contents of its section", function()
    build()
    record("--names", "./app")
    os.remove(box:path "app")
    local whole = box:read "perf.data"
    local section = ffi.new "uint64_t[2]"
    ffi.copy(section, whole:sub(whole:find "HOOKPERF" + 544), 16)
    local offset, size = tonumber(section[0]), tonumber(section[1])
    assert.equal(#whole, offset + size)
    math.randomseed(1)
    for _ = 1, 15 do
      local bytes = ffi.new("uint8_t[?]", #whole + 1, whole)
      for _ = 1, 2 do
        bytes[offset + math.random(0, size - 1)] = math.random(0, 255)
      end
      box:write("perf.data", ffi.string(bytes, #whole))
      everything()
    end
  end)

  it("is refused for a pipe, and in a replay that writes nothing", function()
    needs.perf_events()
    expect.refusal(box:record("--names", "-o", "-", "true"), "cannot be stored in a pipe")
    expect.refusal(box:hookperf("replay", "--names"), "add -o")
  end)
end)
