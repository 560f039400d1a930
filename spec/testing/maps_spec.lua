local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

local raises = support.raises

-- spec/bpf/maps_spec.lua holds maps in memory to the kernel's. This is about a spec's way to them.
describe("run.maps", function()
  local box = sandbox.each(before_each, after_each)
  local LOAD = ("local maps = hp.bpf.load(%q).maps; "):format(
    sandbox.root .. "/spec/bpf/fixtures/maps.bpf.c"
  )

  it("are the script's maps, both ways", function()
    local run = support.load(box, LOAD .. [[
      hp.on("record_start", function() maps.queue:push { x = maps.shapes:get("a").scale * 2 } end)
    ]])
    assert.is_true(run.maps.shapes:set("a", { scale = 1.5 }))
    run:start()
    assert.same({ x = 3, y = 0 }, run.maps.queue:pop())
    assert.is_nil(run.maps.queue:pop())
    assert.same({ nil, "File exists" }, { run.maps.shapes:set("a", {}, "create") })
    assert.is_nil(support.load(box, LOAD).maps.shapes:get "a")
  end)

  it("keep 64-bit integers exact, and equal ones the same key", function()
    local numbers, all = support.load(box, LOAD).maps.numbers, {}
    numbers:set(-1ULL, -1ULL)
    numbers:set(1, 2)
    local largest = numbers:get(-1ULL)
    for key, value in numbers:drain() do
      all[key] = value
    end
    assert.same({ 2, -1ULL }, { all[1], all[largest] })
    assert.is_nil(numbers:pairs()())
  end)

  it("feed records and stacks to hooks", function()
    local run = support.start(box, LOAD .. [[
      maps.ring:on("point", function(point)
        local frames = maps.traces:stack(point.x, 1) or { {}, {} }
        print(point.y, frames[1].symbol, frames[1].kernel, frames[2].symbol)
      end)
    ]])
    run.maps.traces:put_stack(3, { { symbol = "schedule", kernel = true }, "main" })
    run.maps.ring:emit { x = 3, y = -2 }
    run.maps.ring:emit "\4\0\0\0\7"
    support.printed(run, "-2 schedule true main", "7 nil nil nil")
  end)

  it("raise on misuse", function()
    local run = support.load(box, LOAD .. 'maps.ring:on("point", print)')
    local ring, slots = run.maps.ring, run.maps.slots
    raises("there is no map 'rings'; the maps are: counts", function() return run.maps.rings end)
    raises("run.maps.slots:get: map 'slots' has keys from 0 to 2", slots.get, slots, 3)
    raises("called with a colon", slots.get, 0)
    raises("the run has not started", ring.emit, ring, {})
    run:start()
    raises("point has no member 'z'", ring.emit, ring, { z = 1 })
    raises("map 'slots' is of type array", slots.emit, slots, {})
    raises("map 'slots' is of type array", slots.put_stack, slots, 1, {})
    raises("give the sample an `event`", run.sample, run)
  end)
end)
