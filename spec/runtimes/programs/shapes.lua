-- Usage: shapes.lua SHAPE... Each keeps the CPU busy for a moment, with stacks of that shape.
local ffi = require "ffi"

ffi.cdef [[
  void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
  void *memchr(const void *bytes, int byte, size_t size);
  int fork(void);
  int wait(int *status);
]]

local function spin(turns)
  local total = 0
  for i = 1, turns or 3e5 do total = (total + i) % 1021 end
  return total
end

local shapes = {}

function shapes.coroutines()
  local function producer()
    spin()
    coroutine.yield()
    spin()
  end
  local consumer = coroutine.wrap(function()
    local inner = coroutine.create(function() producer() end)
    while coroutine.resume(inner) do
      assert(inner)
    end
  end)
  consumer()
end

function shapes.callback()
  local function compare()
    spin()
    return 0
  end
  local pointer = ffi.cast("int (*)(const void *, const void *)", compare)
  ffi.C.qsort(ffi.new "int[8]", 8, 4, pointer)
  pointer:free()
end
jit.off(shapes.callback) -- compiled code may not call C that calls back

function shapes.hosted()
  local function guest() spin() end
  _G.through_c(function() guest() end)
end

local lazy = setmetatable({}, { __index = function() return spin() + 1 end })
local function variadic(...) return lazy.member + select("#", ...) end

function shapes.indirect()
  assert(pcall(function() variadic(1, 2, 3) end))
end

local haystack = ffi.new "char[65536]"

-- The test gives the trace a snapshot in this function.
local function search(byte) return byte > 0 and ffi.C.memchr(haystack, byte, 65536) end

function shapes.inlined()
  for i = 1, 1000 do
    assert(search(1 + i % 200) == nil)
  end
end

-- Without side traces, every other turn leaves the trace for the interpreter.
function shapes.exits()
  jit.opt.start "maxside=0"
  local total = 0
  for i = 1, 1e5 do
    if i % 2 == 0 then
      total = total + 1
    end
  end
end

function shapes.garbage()
  for i = 1, 1e5 do
    shapes.kept = { i } -- at: garbage
  end
end

local function descend(depth) return 1 + (depth == 0 and spin(3e6) or descend(depth - 1)) end

function shapes.deep() descend(600) end

-- Each chunk is freed before the next is made, which then gets its address.
function shapes.reuse()
  for _, name in ipairs { "even", "odds" } do
    local source = ("local %s = ... %s()"):format(name, name)
    assert(loadstring(source, "=" .. name))(spin)
    collectgarbage()
  end
end

-- While it spins, the link of a coroutine's first frame is some other number.
local function victim(value)
  local stack = ffi.cast("intptr_t **", tonumber(("%p"):format(coroutine.running())))[7]
  local kept = stack[3]
  stack[3] = value
  spin()
  stack[3] = kept
end
jit.off(victim)

function shapes.scribble()
  for _, value in ipairs { 0, 3, 11, -1, 2 ^ 40, 2 ^ 40 + 2, ffi.cast("intptr_t", haystack) } do
    coroutine.wrap(victim)(value)
  end
end

local function child() spin() end

function shapes.forked() child() end

for _, name in ipairs(arg) do
  if name == "interpreted" or name == "compiled" then
    jit[name == "compiled" and "on" or "off"]()
  elseif name == "forked" and ffi.C.fork() > 0 then
    ffi.C.wait(nil)
  else
    local shape, finish = shapes[name], os.clock() + 0.3
    repeat
      shape()
    until os.clock() > finish
  end
end
