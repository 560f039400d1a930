-- What only the kernel's maps do: stacks, prefixes, eviction and pinning.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.bpf.support"

describe("a stack-trace map", function()
  local box = sandbox.each(before_each, after_each)

  -- `check` counts a site, whose stack has to be one of spec/workloads/steps.c.
  local function passes(source, ...)
    support.needs_programs()
    support.passed(box, box:run(support.record(box, recipes.WAITS .. [[
      local obj = load "stacks"
      local maps, checked = obj.maps, 0
      local function check(site)
        local user = maps.traces:stack(site.user, site.pid)
        assert.same({ "syscall", false }, { user[1].symbol, user[1].kernel })
        assert.same(hp.symbolize(user[1].addr, site.pid), user[1])
        assert.matches("/steps$", user[2].dso)
        assert.equal(hp.symbolize(user[2].addr - 1, site.pid).symbol, user[2].symbol)
        checked = checked + 1
      end
    ]] .. source), ...))
  end

  -- In `commands`, "$@" is a short process that makes one call. The shell makes one too.
  local function shell_running(commands)
    return { "--", "sh", "-c", commands, "sh", recipes.program "getppid 1" }
  end
  local FROM_STEPS = 'local function from_steps(site) return site.pid ~= hp.target.pid end '

  it("names frames after the process has exited #guest", function()
    passes([[
      hp.on("record_end", function()
        for site in maps.sites:pairs() do check(site) end
        assert.equal(1, checked)
        local kernel = maps.traces:stack(obj.globals.exit_stack)
        assert.matches("^entry_SYSCALL", kernel[#kernel].symbol)
        assert.is_true(kernel[1].kernel)
        local site = maps.sites:pairs()()
        assert.equal(maps.traces:stack(site.user)[1].addr, maps.traces:get(site.user)[1])
        assert.is_true(maps.traces:clear())
        assert.is_nil(maps.traces:stack(site.user))
        done()
      end)
    ]], recipes.steps "getppid 1")
  end)

  it("names frames in a record, ahead of the stream", function()
    passes(FROM_STEPS .. [[
      maps.calls:on("site", function(site) if from_steps(site) then check(site) end end)
      hp.on("record_end", function() assert.equal(3, checked); done() end)
    ]], shell_running '"$@"; "$@"; "$@"; sleep 0.2')
  end)

  it("names frames of a process that came and went during the hook call", function()
    passes(FROM_STEPS .. [[
      hp.on("exec", function()
        while checked < 3 do
          nap(0.05)
          if io.open "finished" then
            for site in maps.sites:drain() do if from_steps(site) then check(site) end end
          end
        end
        done()
      end)
    ]], "--hook-timeout", "60s", shell_running 'sleep 0.2; "$@"; "$@"; "$@"; :>finished; sleep 0.2')
  end)
end)

describe("in the kernel", function()
  local box = sandbox.each(before_each, after_each)

  local function passes(source)
    needs.bpf()
    support.passed(box, box:run(support.record(box, source .. " done()"), "--", "true"))
  end

  it("a trie gives the longest prefix that matches", function()
    passes [[
      local m = load("maps").maps.routes
      m:set({ bits = 8, address = { 10 } }, "wide")
      m:set({ bits = 16, address = { 10, 1 } }, "narrow")
      local function route(...) return m:get { bits = 32, address = { ... } } end
      assert.same({ "narrow", "wide" }, { route(10, 1, 2, 3), route(10, 2, 2, 3), route(11) })
    ]]
  end)

  it("an LRU map evicts", function()
    passes [[
      local m = load("maps").maps.recent
      for key = 1, 10000 do assert.is_true(m:set(key, key)) end
      assert.same({ 10000 }, { m:get(10000), m:get(1) })
    ]]
  end)

  it("pinning outside bpffs gives the remedy", function()
    passes [[
      local pinned, reason = load("maps").maps.numbers:pin "numbers"
      assert.is_nil(pinned)
      assert.matches("numbers is not in a BPF file system; .* `mount %-t bpf", reason)
      raises("mount -t bpf", hp.bpf.pinned, "script.lua")
      raises("the path must be a string", hp.bpf.pinned)
    ]]
  end)

  it("a pinned map outlives the run, for bpftool and for another script #guest", function()
    needs.bpf()
    needs.program "bpftool"
    local directory = "/sys/fs/bpf/" .. box.dir:match "%w+$"
    if box:run("stat", "-f", "-c", "%T", "/sys/fs/bpf").stdout ~= "bpf_fs\n" then
      needs.skip "needs bpffs at /sys/fs/bpf"
    end
    expect.status(0, box:run("mkdir", directory))
    finally(function() box:run("rm", "-r", directory) end)
    local prelude = ("local dir = %q; "):format(directory .. "/")

    passes(prelude .. [[
      local maps = load("maps").maps
      maps.shapes:set("a", { name = "kept", corners = { { x = -77 } } })
      assert.is_true(maps.shapes:pin(dir .. "shapes") and maps.ring:pin(dir .. "ring"))
      assert.matches("exists; remove it", select(2, maps.numbers:pin(dir .. "shapes")))
      assert.matches("has a dot", select(2, maps.numbers:pin(dir .. "a.b")))
    ]])
    local dump = box:run("bpftool", "map", "dump", "pinned", directory .. "/shapes")
    expect.contains(expect.status(0, dump).stdout, '"name": "kept"', '"x": -77')
    passes(prelude .. [[
      local shapes = hp.bpf.pinned(dir .. "shapes")
      assert.equal(-77, shapes:get("a").corners[1].x)
      assert.is_true(shapes:set("b", { filled = true }))
      shapes = nil
      collectgarbage()
      assert.is_true(hp.bpf.pinned(dir .. "shapes"):get("b").filled)
      hp.bpf.pinned(dir .. "ring"):on(nil, print)
      raises("No such file", hp.bpf.pinned, dir .. "absent")
    ]])
  end)
end)

describe("without a kernel", function()
  local box = sandbox.each(before_each, after_each)

  it("records and stacks can be put into maps, and pinning does nothing", function()
    support.passed(box, box:run(support.record(box, [[
      local seam, maps, seen = require "hookperf.bpf.map", load("maps").maps, {}
      maps.ring:on("point", function(point) table.insert(seen, point) end)
      seam.emit(maps.ring, { x = 1, y = -2 })
      seam.emit(maps.ring, "\7")
      assert.same({ { x = 1, y = -2 }, { x = 7, y = 0 } }, seen)
      seam.put_stack(maps.traces, 3, { { symbol = "leaf" } })
      assert.same({ { { symbol = "leaf" } } }, { maps.traces:stack(3, 1), maps.traces:stack(4, 1) })
      assert.is_true(maps.numbers:pin "pinned")
      raises("only a recording uses that", hp.bpf.pinned, "pinned")
      done()
    ]]), "--help"))
    assert.is_false(box:exists "pinned")
  end)
end)
