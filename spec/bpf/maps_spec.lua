local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.bpf.support"

-- Each of these runs on every store, at the top level of a script.
local behaviours = {}

local function behaviour(name, source)
  behaviours[#behaviours + 1] = { name = name, source = source }
end

behaviour("gets, sets and deletes, with the kernel's reasons", [[
  local m = maps.numbers
  assert.is_nil(m:get(1))
  assert.same({ nil, "No such file or directory" }, { m:set(1, 10, "replace") })
  assert.is_true(m:set(1, 10, "create"))
  assert.same({ nil, "File exists" }, { m:set(1, 11, "create") })
  assert.is_true(m:set(1, 12, "replace"))
  assert.equal(12, m:get(1))
  for key = 2, 4 do assert.is_true(m:set(key, key)) end
  assert.same({ nil, "Argument list too long" }, { m:set(5, 5) })
  assert.is_true(m:delete(1))
  assert.same({ nil, "No such file or directory" }, { m:delete(1) })
  assert.same({ [2] = 2, [3] = 3, [4] = 4 }, collect(m:pairs()))
  assert.is_true(m:clear())
  assert.same({}, collect(m:pairs()))
  assert.equal(m, hp.bpf.map "numbers")
]])

behaviour("numbers an array from 0, and zeroes what it removes", [[
  local m = maps.slots
  assert.is_true(m:set(2, 7))
  assert.same({ nil, "File exists" }, { m:set(1, 1, "create") })
  assert.same({ nil, "Invalid argument" }, { m:delete(2) })
  assert.same({ [0] = 0, 0, 7 }, collect(m:drain()))
  assert.equal(0, m:get(2))
  m:set(0, 1)
  m:clear()
  assert.same({ [0] = 0, 0, 0 }, collect(m:pairs()))
  raises("map 'slots' has keys from 0 to 2, not 3", m.get, m, 3)
  raises("map 'slots' has keys from 0 to 2, not 3", m.set, m, 3, 1)
]])

behaviour("keeps 64-bit integers exact", [[
  for _, n in ipairs { 10 * 2 ^ 30, 2ULL ^ 53 + 1, 0xffffffff81000010ULL, -1ULL } do
    maps.numbers:set(n, n)
    assert.is_true(rawequal(hp.int(n), maps.numbers:get(n)))
    assert.is_true(rawequal(hp.int(n), collect(maps.numbers:pairs())[hp.int(n)]))
  end
  for _, n in ipairs { -1, -2 ^ 53, -(2LL ^ 53) - 1, -2 ^ 63, 0x7fffffffffffffffLL } do
    maps.signed_numbers:set(-128, n)
    assert.is_true(rawequal(hp.int(n), maps.signed_numbers:get(-128)))
  end
]])

behaviour("gives a value for each possible CPU, and adds them up without wrapping", [[
  local cpus, all = #maps.counts_by_cpu:get(0), {}
  assert.equal(io.open("/sys/devices/system/cpu/possible"):read():match "%d+$" + 1, cpus)
  for cpu = 1, cpus do all[cpu] = 2 ^ 32 - 1 end
  maps.counts_by_cpu:set(1, all)
  assert.same(all, collect(maps.counts_by_cpu:pairs())[1])
  assert.equal(cpus * (2 ^ 32 - 1), maps.counts_by_cpu:sum(1))
  maps.points_by_cpu:set(9, { [cpus] = { x = -3, y = 4 } })
  assert.same({ x = -3, y = 4 }, maps.points_by_cpu:get(9)[cpus])
  assert.same({ x = -3, y = 4 }, maps.points_by_cpu:sum(9))
  assert.is_nil(maps.points_by_cpu:sum(8))
  raises("a per-CPU value must be a list", function() maps.counts_by_cpu:set(0, 1) end)
  raises("has indexes from 1 to", function() maps.counts_by_cpu:set(0, { [cpus + 1] = 1 }) end)
]])

behaviour("types a struct, and zeroes what is absent", [[
  local shape = {
    name = "12345678", filled = true, corners = { { x = -1, y = 2 }, { x = 3, y = -4 } },
    color = { 1, 2, 255 }, scale = 0.5, area = 1e100, owner = 4096,
  }
  maps.shapes:set("a", shape)
  assert.same({ a = shape }, collect(maps.shapes:pairs()))
  local read = maps.shapes:get "a"
  read.name, read.corners[1], read.color = "b", nil, nil
  maps.shapes:set("a", read)
  shape.name, shape.corners[1], shape.color = "b", { x = 0, y = 0 }, { 0, 0, 0 }
  assert.same(shape, maps.shapes:get "a")
  maps.shapes:set("a", { name = "hi" })
  assert.equal("hi" .. ("\0"):rep(54), hp.bpf.bytes(maps.shapes:get "a"))
]])

behaviour("writes only the member of a union that changed", [[
  maps.words:set(1, { whole = -1ULL })
  local word = maps.words:get(1)
  assert.equal("nan", tostring(word.real))
  word.halves[2] = 0
  maps.words:set(1, word)
  assert.equal(2 ^ 32 - 1, maps.words:get(1).whole)
  word = maps.words:get(1)
  word.whole, word.real = 5, nil
  assert.equal("\5\0\0\0\0\0\0\0", hp.bpf.bytes(word))
]])

behaviour("takes exact strings where there are no types", [[
  maps.untyped:set("\0k", "a\0c")
  assert.same({ ["\0k"] = "a\0c" }, collect(maps.untyped:pairs()))
  raises("key must be a string of exactly 2 bytes", function() maps.untyped:get "k" end)
  raises("value must be a string of exactly 3 bytes", function() maps.untyped:set("kk", 1) end)
]])

behaviour("iterates under deletion, insertion, look-ups and another loop", [[
  local m, seen = load("maps", { max_entries = { numbers = 5000 } }).maps.numbers, 0
  for key = 1, 1000 do m:set(key, -key % 7) end
  for key, value in m:pairs() do
    assert.equal(value, m:get(key))
    if seen == 0 then assert.equal(1000, #collect(m:pairs())) end
    assert.is_true(m:delete(key) and m:set(key + 1000, 1))
    seen = seen + 1
  end
  assert.equal(1000, seen)
  assert.equal(1, collect(m:drain())[2000])
  assert.same({}, collect(m:pairs()))
  maps.recent:set(1, 2)
  assert.same({ 2 }, collect(maps.recent:drain()))
]])

behaviour("pops a queue from the front and a stack from the top", [[
  local queue, stack = maps.queue, maps.stack
  for round = 1, 3 do
    for n = 1, 3 do assert.is_true(queue:push { x = n, y = round } and stack:push(n)) end
    assert.same({ nil, "Argument list too long" }, { queue:push {} })
    assert.same({ nil, "Argument list too long" }, { stack:push(4) })
    for n = 1, 3 do assert.same({ { x = n, y = round }, 4 - n }, { queue:pop(), stack:pop() }) end
    assert.same({}, { queue:pop(), stack:pop() })
  end
  raises("value has no member 'z'", queue.push, queue, { z = 1 })
  raises("is of type queue, which has no 'get'; its methods are: pin, pop, push", queue.get, queue)
  raises("is of type hash, which has no 'pop'", queue.pop, maps.numbers)
]])

behaviour("keeps the prefixes of a trie", [[
  local m, wide = maps.routes, { bits = 8, address = { 10 } }
  local narrow = { bits = 16, address = { 10, 1 } }
  assert.same({ nil, "Invalid argument" }, { m:set({ bits = 33 }, "long") })
  assert.is_true(m:set(wide, "wide") and m:set(narrow, "narrow"))
  assert.same({ nil, "No space left on device" }, { m:set({ bits = 1 }, "third") })
  assert.same({ "wide", "narrow" }, { m:get(wide), m:get(narrow) })
  local lengths = {}
  for key, name in m:drain() do lengths[name] = key.bits end
  assert.same({ wide = 8, narrow = 16 }, lengths)
  assert.same({ nil, "No such file or directory" }, { m:delete(wide) })
]])

behaviour("has no stack for an id that is negative or unused", [[
  local m = maps.traces
  for _, id in ipairs { -14, 2 ^ 32 - 14, -14LL, -14ULL, 0, 7, 8 } do assert.is_nil(m:stack(id)) end
  assert.same({}, collect(m:pairs()))
  assert.is_true(m:clear())
  raises("the stack id must be a whole number", m.stack, m, "1")
  raises("the pid must be a whole number", m.stack, m, 1, {})
  raises("which has no 'set'", m.set, m, 1, {})
]])

behaviour("checks a hook for records", [[
  local m = maps.ring
  raises("there is no type 'pont' (did you mean 'point'?)", m.on, m, "pont", print)
  raises("the name of the records' type must be a string, not a function", m.on, m, print)
  raises("the hook must be a function, not nil", m.on, m, "point")
  raises("is of type hash, which has no 'on'", m.on, maps.numbers, nil, print)
  assert.equal("record", m:on("struct point", print).point)
]])

behaviour("writes globals through, at any depth", [[
  local globals = obj.globals
  assert.same({ 5, 0, "first" }, { globals.limit, globals.total, globals.outline.name })
  globals.total = -1ULL
  globals.outline.corners[2].y = -9
  globals.outline.corners[1] = { x = 8 }
  assert.equal(hp.int(-1ULL), globals.total)
  assert.equal(2, #globals.outline.corners)
  assert.equal("\8\0\0\0\0\0\0\0\3\0\0\0\247\255\255\255", hp.bpf.bytes(globals.outline.corners))
  globals.outline.corners = { globals.outline.corners[2], globals.outline.corners[1] }
  assert.same({ -9, 8 }, { globals.outline.corners[1].y, globals.outline.corners[2].x })
  raises("no member 'z'", function() globals.outline = { name = "x", corners = {{ z = 1 }} } end)
  assert.equal("first", globals.outline.name)
  raises("indexes from 1 to 2, not 0", function() return globals.outline.corners[0] end)
  raises("indexes from 1 to 3, not 4", function() globals.outline.color[4] = 1 end)
  raises("its globals are: limit, outline, total", function() return globals.totl end)
  raises("limit is a constant", function() globals.limit = 6 end)
  assert.equal(6, load("maps", { rodata = { limit = 6 } }).globals.limit)
]])

behaviour("raises on misuse", [[
  local function set(name, ...) return maps[name]:set(...) end
  raises("value must be a whole number from 0 to 65535, not 65536", set, "slots", 0, 65536)
  raises("key must be a whole number from -128 to 127, not -129", set, "signed_numbers", -129, 0)
  raises("to 9223372036854775807, not 9223372036854775808", set, "signed_numbers", 0, 2ULL ^ 63)
  for _, bad in ipairs { -1, -1LL, 0.5, 2 ^ 64, 0 / 0, 1 / 0, "1", true, {}, print } do
    raises("key must be a whole number from 0 to 18446744073709551615", set, "numbers", bad, 1)
  end
  raises("value must be a whole number", set, "numbers", 1)
  raises("the flags are 'create' and 'replace', not 'new'", set, "numbers", 1, 1, "new")
  raises("key holds at most 8 bytes, not 9", set, "shapes", "123456789", {})
  raises("value must be a table, not 1", set, "shapes", "a", 1)
  raises("value.filled must be a boolean", set, "shapes", "a", { filled = 1 })
  raises("no member 'z'; the members are: x, y", set, "shapes", "a", { corners = { { z = 1 } } })
  raises("color has indexes from 1 to 3, not 4", set, "shapes", "a", { color = { 1, 2, 3, 4 } })
  raises("is of type ringbuf", set, "ring", 1, 1)
  raises("called with a colon", maps.numbers.get, 1)
  raises("use map:set", function() maps.numbers[1] = 1 end)
  raises("no map 'number'; its maps are: counts_by_cpu, numbers,", set, "number")
  raises("no map 'hp_target_tasks'; the maps are: counts_by_cpu,", hp.bpf.map, "hp_target_tasks")
  raises("must be a struct from a map", hp.bpf.bytes, {})
  assert.same({}, collect(maps.shapes:pairs()))
  assert.is_nil(next(maps.numbers))
]])

behaviour("raises on any use after close, and leaves copies valid", [[
  maps.shapes:set("a", { name = "kept" })
  local corners, iterator = obj.globals.outline.corners, maps.shapes:pairs()
  obj:close()
  obj:close()
  collectgarbage()
  for _, method in ipairs { "get", "sum", "set", "delete", "pairs", "drain", "clear" } do
    raises("maps.bpf.c is closed", maps.numbers[method], maps.numbers, 1, 1)
  end
  raises("is closed", maps.stack.push, maps.stack, 1)
  raises("is closed", maps.stack.pop, maps.stack)
  raises("is closed", maps.stack.pin, maps.stack, "name")
  raises("is closed", maps.traces.stack, maps.traces, 1)
  raises("is closed", maps.ring.on, maps.ring, nil, print)
  raises("is closed", function() return corners[1] end)
  raises("is closed", function() corners[1] = {} end)
  raises("is closed", function() obj.globals.total = 1 end)
  raises("is closed", hp.bpf.bytes, corners)
  raises("the maps are: none", hp.bpf.map, "numbers")
  assert.equal("kept", hp.bpf.bytes(collect(iterator).a):sub(1, 4))
]])

local stores = {
  { name = "in the kernel", before = {}, after = { "--", "true" }, need = needs.bpf },
  {
    name = "in a kernel without batches",
    before = sandbox.workload "no_batches",
    after = { "--", "true" },
    need = needs.bpf,
  },
  -- --help runs a top level, to learn its options, and gives it no kernel.
  { name = "in memory", before = {}, after = "--help" },
}

for _, store in ipairs(stores) do
  describe("a map " .. store.name, function()
    local box = sandbox.each(before_each, after_each)

    for _, case in ipairs(behaviours) do
      it(case.name, function()
        if store.need then
          store.need()
        end
        local source = 'local obj = load "maps"; local maps = obj.maps; ' .. case.source .. "done()"
        support.passed(box, box:run(store.before, support.record(box, source), store.after))
      end)
    end
  end)
end
