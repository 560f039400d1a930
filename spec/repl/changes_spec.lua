local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local session = require "spec.repl.session"
local shell = require "spec.support.shell"

local GETPPID, IDLE = recipes.GETPPID, " sleep 600000"

describe("at the prompt", function()
  local box = sandbox.each(before_each, after_each)

  local function await(run, code, answer)
    shell.wait_until(function() return run:ask(code) == answer end, code .. " to be " .. answer)
  end

  local function load_tally()
    box:write("tally.bpf.c", shell.read(sandbox.root .. "/spec/repl/tally.bpf.c"))
    return 'local obj = hp.bpf.load "tally.bpf.c"; hp.on("exit", function() return obj end); '
  end

  it("assigning a threshold changes what a compiled filter keeps", function()
    needs.tracepoints()
    local script = [[
      local threshold = 9000
      local function is_big(s) return s.fields.offset > threshold end
      hp.event "syscalls:sys_enter_lseek"
      hp.on("filter", function(s) return is_big(s) end)
    ]]
    local run = session.start(box, script, "numbered 10000 await go numbered 10000")
    await(run, "hp.stats().samples", "1000")
    assert.equal("", expect.output("", run:try "threshold = threshold + 990").stderr)
    box:write("go", "")
    expect.status(0, run.process:wait())
    assert.equal(1010, box:perf_count())
  end)

  it("setting a map entry changes what a BPF program does", function()
    needs.bpf()
    local run = session.start(box, load_tally(), "getppid 5 say first await go getppid 5" .. IDLE)
    run.process:wait_for "first"
    assert.equal("true", run:ask "obj.maps.settings:set(0, { step = 100 })")
    box:write("go", "")
    await(run, "obj.globals", "{ tally = { calls = 10, sum = 500 } }")
    assert.equal("map 'settings' { [0] = { limit = 0, step = 100 } }", run:ask "obj.maps.settings")
    assert.matches("\nsettings +array +1 +tally.bpf.c", run:ask ".maps")
  end)

  it("the maps of a filter from -e are listed", function()
    needs.bpf()
    needs.tracepoints()
    local code = 'SEC("tp/syscalls/sys_enter_getppid") int keep(void *ctx) { return add(0, 1); }'
    local filter = require("spec.probes.support").write_bpf(box, "keep.bpf.c", code)
    local run = session.start(box, "", "getppid 1" .. IDLE, { "-e", filter })
    assert.matches(" array +%d+ +keep.bpf.c", run:ask ".maps")
  end)

  it("map names and struct members are completed", function()
    needs.bpf()
    local run = session.start(box, load_tally(), IDLE)
    for text, expected in pairs {
      ["obj.maps.s"] = "s\nsettings\n",
      ['x = hp.bpf.map("'] = "\nsettings\n",
      ["obj.globals.tally."] = "\ncalls\nsum\n",
      ["obj.maps.settings:get(0).st"] = "st\nstep\n",
      ["obj.maps.settings:set(0, { step = 1, l"] = "l\nlimit\n",
      ["obj.maps.settings:dr"] = "dr\ndrain\n",
      ["hp.stop(9)."] = "\n\n",
    } do
      local client = run:connect()
      client.send("\1c" .. string.char(#text, 0, 0, 0) .. text)
      assert.equal(expected, client.finish():match "^\1C....(.-)\1D")
    end
    expect.status(0, run:finish())
  end)

  it("values print readably, and are cut", function()
    needs.tracepoints()
    local script = "local last; hp.on('sample', function(s) last = s:copy() end)"
    local run = session.start(box, script, "getppid 1" .. IDLE, GETPPID, "-g")
    await(run, "last ~= nil", "true")
    expect.contains(run:ask "last", '\n  comm = "steps",\n', "fields = { __syscall_nr = ")
    assert.matches("^{\n +%x+ syscall%+0x%x+ %(/[^\n]*libc", run:ask "last:stack()")
    local nested = "local t = { 2 ^ 53, -1ULL, 'a\\n', [9] = {}, k = { true } }; t.t = t; return t"
    local shown = run:ask(nested):gsub("%s+", " ")
    local list = '9007199254740992, 18446744073709551615, "a\\x0a"'
    assert.equal("{ " .. list .. ", [9] = {}, k = { true }, t = <cycle> }", shown)
    assert.matches(
      "  40,\n  ... %(99960 more%)\n}$",
      run:ask "local t = {} for i = 1, 1e5 do t[i] = i end return t"
    )
    assert.matches("x%.%.%. %(1000000 bytes%)$", run:ask "('x'):rep(1e6)")
  end)

  it("a faulted hook shows its calls and its fault, and can be enabled again", function()
    needs.tracepoints()
    local script = [[
      local broken, seen = true, 0
      local function count() assert(seen < 2 or not broken, "bad"); seen = seen + 1 end
      hp.on("sample", count, { name = "n" })
    ]]
    local run = session.start(box, script, "getppid 10 await go getppid 5" .. IDLE, GETPPID)
    await(run, "hp.stats().samples", "10")
    assert.matches(
      "\n1 +sample +n +script.lua:2 +disabled +3 +script.lua:2: bad$",
      run:ask ".hooks"
    )
    run:ask "broken = false"
    assert.equal("enabled hook 'sample' (script.lua:2)", run:ask ".enable n")
    box:write("go", "")
    await(run, "seen", "7")
    assert.matches("\nsamples +15 +%d+\n.*\nlost +0 +0\n.*backlog ", run:ask ".stats")
    expect.contains(expect.status(1, run:try ".enable 1").stderr, "no disabled hook")
  end)

  it("an event, a BPF object and a script can be added, and a snapshot taken", function()
    needs.bpf()
    local run =
      session.start(box, "", "await go getppid 3 lseek 1" .. IDLE, GETPPID, "--keep-last", "1m")
    box:write(
      "extra.lua",
      [[
      local hp = require "hookperf"
      local started, seen = false, 0
      hp.event "syscalls:sys_enter_lseek"
      hp.on("record_start", function() started = true end)
      hp.on("sample", function() seen = seen + 1 end)
    ]]
    )
    load_tally()
    run:ask "obj = hp.bpf.load 'tally.bpf.c'"
    assert.equal("loaded and using extra.lua", run:ask ".load extra.lua")
    box:write("go", "")
    await(run, "hp.stats().samples, obj.globals.tally.calls", "4\t3")
    local client = run:connect()
    client.send ".use extra\nstarted, seen, obj\n"
    assert.equal("using extra.lua\ntrue\t1\tnil\n", client.finish())
    run:ask "hp.snapshot 's.data'"
    assert.equal(3, box:perf_count "s.data")
  end)

  it("adds a shipped tool by its name", function()
    needs.perf_events()
    local run = session.start(box, "", "await go")
    assert.matches("no shipped tool 'metric'", run:try(".load metric").stderr)
    assert.equal("", expect.status(1, run:try ".use metrics").stdout)
    assert.equal("loaded and using metrics.lua", run:ask ".load metrics")
    assert.equal("reloaded metrics.lua", run:ask ".load metrics")
    assert.matches("sample +metrics.lua:%d+ +live", (run:ask ".hooks"))
  end)

  it("a hundred reloads under load neither miss nor repeat a sample", function()
    needs.tracepoints()
    local script = [[
      local state = hp.state
      state.loads, state.last = (state.loads or 0) + 1, state.last or 0
      hp.event "syscalls:sys_enter_lseek"
      hp.on("record_start", function() state.starts = (state.starts or 0) + 1 end)
      hp.on("sample", function(s)
        assert(s.fields.offset == state.last + 1)
        state.last, state.seen_by = s.fields.offset, state.seen_by or {}
        state.seen_by[state.loads] = true
      end, { name = "counter" })
      hp.on("record_end", function(rec)
        print(state.loads, state.starts, #rec.events, state.last == rec.samples, #hp.hooks "sample")
      end)
    ]]
    local run = session.start(box, script, "numbered 4000000000", "-z")
    for _ = 1, 100 do
      local client = run:connect()
      client.send ".reload\n"
      assert.equal("reloaded script.lua\n", client.finish())
    end
    assert.is_true(tonumber(run:ask "table.maxn(state.seen_by)") > 50)
    run:ask "hp.stop()"
    assert.is_nil(
      expect.output("ready\n101\t1\t1\ttrue\t1\n", run.process:wait()).stderr:find "replaced"
    )
  end)

  it("a reload of a broken file leaves the old hooks, events and objects", function()
    needs.bpf()
    local loading = load_tally()
    local good = loading
      .. "local n = 0; hp.on('sample', function() n = n + 1 end, { name = 'n' }) "
    local run = session.start(box, good, "getppid 2 await go getppid 3" .. IDLE, GETPPID)
    local endings = { ["; ("] = "does not load", ["error 'late'"] = "script.lua:1: late" }
    for broken, message in pairs(endings) do
      run:rewrite(
        good
          .. "hp.bpf.load('tally.bpf.c', { cflags = '-DOTHER' }); hp.every(0.001, error); "
          .. broken
      )
      expect.contains(
        expect.status(1, run:try ".reload").stderr,
        message,
        "old version keeps running"
      )
    end
    box:write("go", "")
    await(
      run,
      "n, obj.globals.tally.calls, hp.bpf.map 'settings' == obj.maps.settings",
      "5\t5\ttrue"
    )
    expect.status(0, run:finish())
  end)

  it("a reload keeps unchanged objects, the order of hooks and the prompt's hooks", function()
    needs.bpf()
    local function version(word)
      return ("local word = %q; hp.on('sample', function() print(word) end) "):format(word)
    end
    local second = { "--lua", "hp.on('sample', function() print 'second' end)" }
    local steps = "getppid 1 await go getppid 1" .. IDLE
    local run = session.start(box, load_tally() .. version "old", steps, GETPPID, second)
    run.process:wait_for "second"
    run:ask "hp.on('sample', function() print('prompt', word) end); return"
    run:rewrite(load_tally() .. version "new")
    run:ask ".reload"
    box:write("go", "")
    run.process:wait_for "prompt"
    assert.equal("2", run:ask "obj.globals.tally.calls")
    run:rewrite ""
    run:ask ".reload"
    assert.equal("there are no maps", run:ask ".maps")
    assert.equal("ready\nold\nsecond\nnew\nsecond\nprompt\tnew\n", run:finish().stdout)
  end)
end)
