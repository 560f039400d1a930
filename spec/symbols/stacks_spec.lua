local expect = require "spec.support.expect"
local ffi = require "ffi"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("stacks", function()
  local box = sandbox.each(before_each, after_each)
  local nested = sandbox.workload "nested"

  local function unwound(...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, names.STACKS, "--call-graph", ...)
  end

  local function replayed(hook)
    return shell.lines(expect.status(0, box:hookperf("replay", hook)).stdout)
  end

  it("have one path id wherever their files are mapped", function()
    needs.perf_events()
    local command = { "sh", "-c", 'for i in 1 2 3 4 5 6; do "$0" spin 15; done' }
    expect.status(0, box:record(names.USER_CLOCK, "-g", command, sandbox.workload "steps"))
    local seen = replayed { "--lua", [[
      local ids, places = {}, {}
      hp.on("sample", function(s)
        local id, place = s:path_id(), ""
        for i, frame in ipairs(s:stack()) do
          assert(hp.stack(id)[i].symbol == frame.symbol)
          place = ("%s %s %s %s"):format(place, frame.dso, frame.symbol, frame.offset)
        end
        assert((places[id] or place) == place)
        places[id], ids[place] = place, ids[place] or { id = id, pid = s.pid }
        if s.symbol == "burn" and s.pid ~= ids[place].pid then print(ids[place].id == id) end
      end)
    ]] }
    assert.matches("^true[true]*$", table.concat(seen))
  end)

  it("keep their own addresses under stack_id, beside path ids", function()
    needs.perf_events()
    local command = { "sh", "-c", 'for i in 1 2 3; do "$0" spin 15 getppid 9999; done' }
    expect.status(0, box:record(names.USER_CLOCK, "-g", command, sandbox.workload "steps"))
    local seen = replayed { "--lua", [[
      hp.on("sample", function(s)
        s:path_id()
        for i, frame in ipairs(s:stack()) do print(hp.stack(s.stack_id)[i].addr == frame.addr) end
      end)
    ]] }
    assert.is_true(#seen > 10)
    assert.same({}, { table.concat(seen):match "false" })
  end)

  it("name a kernel function that was interrupted at its first byte", function()
    needs.perf_events()
    needs.root()
    local symbols = shell.read "/proc/kallsyms"
    local address = symbols:match " __%a%a%a_do_exit\n(%x+) T do_exit\n"
    if not address then
      needs.excuse "needs a kernel that names the padding before its functions"
    end
    local script = ([[hp.on("record_end", function()
      local addresses = require("ffi").new("uint64_t[2]", 0x%sULL, 0x%sULL)
      local frame = require("hookperf.bpf.traces").name(addresses, 2, 0)[2]
      print(frame.symbol, frame.offset)
    end)]]):format(address, address)
    expect.output("do_exit\t0\n", box:record("--lua", script, "--", "true"))
  end)

  -- perf 6.1 gives up on some stacks, takes some PLT entries for _init, and names a call that never
  -- returns by the next function. The BPF programs of other specs come and go. Below an interrupt,
  -- we take the kernel's address for a return address, and perf takes none for one.
  local function is_comparable(ours, theirs)
    local both = ours .. " " .. theirs
    for _, part in ipairs { "@plt", "_dl_", "exit_group", "do_exit", "bpf", "asm_sysvec" } do
      if both:find(part, 1, true) then
        return false
      end
    end
    return ours:sub(1, #theirs + 1) ~= theirs .. ";"
  end

  for _, call_graph in ipairs { "fp", "dwarf" } do
    for _, place in ipairs { "loop", "qsort", "kernel" } do
      it(("agree with perf script on its %s recording of %s"):format(call_graph, place), function()
        needs.perf_events()
        needs.stacks_in_perf()
        box:perf("record", names.CLOCK, "--call-graph", call_graph, "--", nested, place)
        local ours, theirs, compared = replayed(names.STACKS), names.perf_stacks(box), 0
        assert.equal(#theirs, #ours)
        for i, stack in ipairs(theirs) do
          if is_comparable(ours[i], stack) then
            assert.equal(stack, ours[i])
            compared = compared + 1
          end
        end
        local _, in_bpf = (table.concat(ours, "\n") .. "\n"):gsub("bpf[^\n]*\n", "")
        assert.is_true(compared > (#ours - in_bpf) / 2)
        assert.same(ours, replayed(names.STACKS_AT_END))
      end)
    end
  end

  for _, flags in ipairs {
    { "-O2", "-fomit-frame-pointer" },
    { "-O2", "-static" },
    { "-g", "-fno-asynchronous-unwind-tables" },
  } do
    it("are unwound in a program built with " .. table.concat(flags, " "), function()
      names.build(box, "app", flags)
      local result = unwound("dwarf", "--", "./app", "loop")
      names.mostly("spin;inner;outer;main;", result)
      names.mostly(";_start", result)
      assert.same(shell.lines(result.stdout), replayed(names.STACKS))
    end)
  end

  it("are unwound by stock perf from hookperf's file, also with -p", function()
    local process = box:spawn(nested, "qsort", 60000)
    process:wait_for("running", "stderr")
    local targets = { { "-p", process.pid, "--duration", "200ms" }, { "--", nested, "qsort" } }
    for _, target in ipairs(targets) do
      names.mostly(";inner;outer;main;", unwound("dwarf", target))
      expect.contains(table.concat(names.perf_stacks(box), "\n"), ";inner;outer;main;")
    end
  end)

  it("are unwound through a signal handler", function()
    local result = unwound("dwarf,32768", "--", nested, "signal")
    names.mostly("spin;handler;", result)
    names.mostly("raise;inner;outer;main;", result)
  end)

  it("are unwound from the vDSO", function()
    expect.contains(unwound("dwarf", "--", nested, "clock", 200).stdout, "time;inner;outer;main;")
  end)

  it("are unwound from a PLT entry", function()
    needs.perf_events()
    -- Far from other code, so that the first call through it is a page fault.
    names.build(box, "app", "-Wl,--section-start=.plt=0x1000000,--section-start=.text=0x2000000")
    local faults = { "-e", "page-faults:u", "-c", 1, "--call-graph", "dwarf" }
    local result = box:record(faults, names.STACKS, "--", "./app", "loop")
    expect.contains(result.stdout, "\nsignal@plt;main;")
  end)

  it("end where the copy of the stack does", function()
    names.mostly(("descend;"):rep(100) .. "inner", unwound("dwarf", "--", nested, "deep"))
    local result = unwound("dwarf,256", "--", nested, "deep")
    names.mostly("spin;descend;descend;", result)
    names.never("descend;inner", result)
  end)

  it("survive any contents of the registers and the stack, and any sizes", function()
    unwound("dwarf,512", "--", nested, "signal")
    local whole = box:read "perf.data"
    local samples = {}
    for at in whole:gmatch "()\9%z%z%z\2[%z@].\2" do
      samples[#samples + 1] = at
    end
    assert.is_true(#samples > 20)
    math.randomseed(1)
    for _ = 1, 10 do
      local bytes = ffi.new("uint8_t[?]", #whole + 1, whole)
      for _, at in ipairs(samples) do
        for _ = 1, 10 do
          -- From just after the empty call chain.
          bytes[at + 63 + math.random(0, 687)] = math.random(0, 255)
        end
      end
      box:write("perf.data", ffi.string(bytes, #whole))
      assert.is_true(#replayed(names.STACKS) >= #samples)
    end
  end)

  it("have only the frames of the call chain on an unknown architecture", function()
    unwound("dwarf", "--", nested, "loop")
    local arch = shell.output({ "uname", "-m" }):match "%S+"
    box:write("perf.data", (box:read("perf.data"):gsub(arch .. "%z", ("z"):rep(#arch) .. "\0")))
    assert.matches("^\n+$", expect.status(0, box:hookperf("replay", names.STACKS)).stdout)
  end)

  it("have other ids when other code lies at the same addresses", function()
    needs.perf_events()
    names.build(box, "one", "-static", "-DSPIN=first")
    names.build(box, "two", "-static", "-DSPIN=other")
    local command = { "sh", "-c", "./one loop; ./two loop; ./one loop" }
    box:record(names.USER_CLOCK, "--call-graph", "dwarf", "--", command)
    local stacks = replayed(names.STACKS_AT_END)
    expect.contains(table.concat(stacks, "\n"), "first;inner", "other;inner")
    assert.same(replayed(names.STACKS), stacks)
  end)
end)
