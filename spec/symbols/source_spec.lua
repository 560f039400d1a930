local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("frames with source = true", function()
  local box = sandbox.each(before_each, after_each)
  local inlined = sandbox.workload "inlined"
  local SOURCE = sandbox.root .. "/spec/workloads/inlined.cc"
  local SAMPLING = { names.USER_CLOCK, "--call-graph", "auto" }

  local function line_of(mark)
    return select(2, shell.read(SOURCE):match("^.-/%* in " .. mark):gsub("\n", "")) + 1
  end

  local function position(name, mark)
    return ("%s inlined.cc:%d"):format(name, line_of(mark))
  end

  local WHOLE = table.concat({
    "+" .. position("leaf", "leaf"),
    "+" .. position("work::middle", "middle"),
    position("work::spin", "spin"),
    "main inlined.cc:",
  }, ";")

  -- `frames` is the expression for a sample's frames, or with `at_end` for those of an `id`.
  local function showing(frames, at_end)
    local script = [[
      local SOURCE, list, ids = { source = true }, {}, {}
      local function show(frames)
        for _, f in ipairs(frames) do
          local position = f.file and (" %%s:%%s"):format(f.file:match "[^/]*$", f.line) or ""
          io.write(f.inlined and "+" or "", f.symbol or "?", position, ";")
        end
        print()
      end
      hp.on("sample", function(s) %s end)
      hp.on("record_end", function() for _, id in ipairs(ids) do show(%s) end end)
    ]]
    local each = at_end and "ids[#ids + 1] = s.stack_id" or "show(" .. frames .. ")"
    return { "--lua", script:format(each, frames) }
  end

  local function record(...)
    needs.perf_events()
    return expect.status(0, box:record(SAMPLING, ...))
  end

  local function run(...)
    return expect.status(0, box:run(...)).stdout
  end

  it("include each inlined call, with its line", function()
    local result = names.mostly(WHOLE, record(showing "s:stack(SOURCE)", "--", inlined))
    for _, hooks in ipairs {
      showing "s:stack(SOURCE)",
      showing "s:copy():stack(SOURCE)",
      showing("hp.stack(id, nil, SOURCE)", true),
      showing("hp.stack(id, list, SOURCE)", true),
      showing "s:stack(SOURCE, list)",
    } do
      expect.output(result.stdout, box:hookperf("replay", hooks))
    end
    local leaf = showing "select(2, hp.symbolize(s.ip, s.pid, SOURCE))"
    names.mostly(WHOLE:match "^.*;", box:hookperf("replay", leaf))
  end)

  it("are one table for each place, within a list that shares them", function()
    local result = record(showing "s:stack(SOURCE)", "--", inlined)
    local shared = showing("hp.stack(id, list, { source = true, shared = true })", true)
    local meddler = [[hp.on("sample", function(s)
      local SHARED, one, other = { source = true, shared = true }, {}, {}
      local leaf = hp.stack(s.stack_id, one, SHARED)[1]
      assert(leaf == hp.stack(s.stack_id, one, SHARED)[1])
      assert(leaf ~= hp.stack(s.stack_id, other, SHARED)[1])
      assert(not hp.stack(s.stack_id, one, { shared = true })[1].line)
      leaf.symbol = "spoiled"
    end)]]
    expect.output(result.stdout, box:hookperf("replay", "--lua", meddler, shared))
  end)

  it("have signatures without lines, for which no DWARF is read", function()
    local plain = record(showing "s:stack()", "--", inlined).stdout
    local BARE = "hp.stack(id, list, { source = true, lines = false })"
    expect.output(plain, box:hookperf("replay", showing(BARE, true)))
    local after_lines = showing("hp.stack(id, list, SOURCE) and " .. BARE, true)
    expect.output(plain, box:hookperf("replay", after_lines))

    local function fold(inline)
      needs.program "strace"
      local words = { sandbox.binary, "replay", "-s", "folded", "--set", "inline=" .. inline }
      local stacks = run("env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-s4096", "-olog", words)
      expect.contains(stacks, "work::spin(int)", "work::spin(char const*)")
      return box:read "log"
    end
    expect.contains(fold "true", "GNU C++")
    assert.not_matches("GNU C++", fold "false", 1, true)
  end)

  it("have the same inlined calls where lines are not read", function()
    local script = [[
      local inlined = 0
      hp.on("sample", function(s)
        local bare = hp.stack(s.stack_id, nil, { source = true, lines = false, inlined = true })
        local full = hp.stack(s.stack_id, nil, { source = true })
        assert(#bare == #full)
        for i, frame in ipairs(bare) do
          assert(frame.symbol == full[i].symbol and frame.signature == full[i].signature)
          assert(frame.inlined == full[i].inlined and not frame.line)
          inlined = inlined + (frame.inlined and full[i].line and 1 or 0)
        end
      end)
      hp.on("record_end", function() print(inlined > 0) end)
    ]]
    record(showing "s:stack()", "--", inlined)
    expect.output("true\n", box:hookperf("replay", "--lua", script))
  end)

  it("leave other stacks as they were, also in a list that is used again", function()
    local plain = record(showing "s:stack()", "--", inlined)
    names.mostly("work::spin;main;", plain)
    local both = showing("hp.stack(id, hp.stack(id, list, SOURCE), { source = false })", true)
    expect.output(plain.stdout, box:hookperf("replay", both))
    expect.output(plain.stdout, box:hookperf("replay", showing "s:stack(nil, s:stack(SOURCE))"))
  end)

  it("tell overloads apart", function()
    local hook = [[hp.on("sample", function(s)
      for _, f in ipairs(s:stack { source = true }) do print(f.symbol, f.signature) end
    end)]]
    expect.contains(
      record("--lua", hook, "--", inlined).stdout,
      "work::spin\twork::spin(int)\n",
      "work::spin\twork::spin(char const*)\n",
      "work::middle\twork::middle(long volatile*)\n",
      "main\tnil\n"
    )
  end)

  it("have the file's build id and mapping, and the function's start even if stripped", function()
    run("strip", "-o", "app", inlined)
    local hook = [[hp.on("sample", function(s)
      local f = s:stack({ source = true })[1]
      assert(f.addr - f.map_start + f.map_offset == f.file_offset)
      print(f.symbol, f.build_id, f.function_start, f.map_offset, f.map_end - f.map_start)
    end)]]
    local lines = record("--lua", hook, "--", "./app").stdout
    local facts = run("readelf", "--wide", "--notes", "--segments", "--syms", inlined)
    local offset, address, size = facts:match "LOAD +(%S+) (%S+) %S+ (%S+) %S+ R E"
    local page = tonumber(run("getconf", "PAGESIZE"))
    local first = offset - offset % page
    for _, symbol in ipairs { "_ZN4work4spinEi", "_ZN4work4spinEPKc" } do
      local start = tonumber(facts:match(": (%x+)[^\n]* " .. symbol), 16) - address + offset
      local length = math.ceil((offset + size - first) / page) * page
      local id = facts:match "Build ID: (%x+)"
      expect.contains(lines, table.concat({ "nil", id, start, first, length }, "\t") .. "\n")
    end
  end)

  it("mark generated code", function()
    local hook = [[hp.on("sample", function(s)
      local f = s:stack({ source = true })[1]
      print(f.dso and f.dso:match "perf%-", f.generated, f.file_offset)
    end)]]
    local result = record("--lua", hook, "--", sandbox.workload "jit", "made")
    expect.contains(result.stdout, "perf-\ttrue\tnil\n")
  end)

  it("outlast a program that is deleted during the recording", function()
    run("cp", inlined, "app")
    local hooks = showing("hp.stack(id, list, SOURCE)", true)
    local gate = [[hp.on("sample", function(s)
      if s.symbol == "work::spin" then io.open("seen", "w"):close() end
    end)]]
    local command = "./app; until [ -e seen ]; do sleep 0.1; done; rm app"
    local result = record(hooks, "--lua", gate, "--", "sh", "-c", command)
    expect.contains(result.stdout, WHOLE)
  end)

  it("have no lines from another build", function()
    run("cp", inlined, "app")
    record("--", "./app")
    run("c++", "-O2", "-g", SOURCE, "-o", "app")
    names.never("inlined.cc", box:hookperf("replay", showing "s:stack(SOURCE)"))
  end)

  it("keep their names when the DWARF is damaged", function()
    run("cp", inlined, "app")
    record("--", "./app")
    local whole, sections = box:read "app", run("readelf", "--wide", "--sections", "app")
    math.randomseed(1)
    for name, offset, size in sections:gmatch "(%.debug_%S+) +%S+ +%x+ (%x+) (%x+)" do
      for _ = 1, name == ".debug_info" and 8 or 2 do
        local file = whole
        for _ = 1, 20 do
          local at = tonumber(offset, 16) + math.random(tonumber(size, 16))
          file = file:sub(1, at - 1) .. string.char(math.random(0, 255)) .. file:sub(at + 1)
        end
        box:write("app", file)
        names.mostly("work::spin", box:hookperf("replay", showing "s:stack(SOURCE)"))
      end
    end
  end)

  it("refuse an option that is misspelled", function()
    needs.perf_events()
    local result = box:record(SAMPLING, showing "s:stack { sorce = true }", "--", inlined)
    expect.contains(expect.status(123, result).stderr, "s:stack: unknown option 'sorce'", "source")
  end)
end)
