-- The memory that was allocated and not freed, by the stack that asked for it
--
--   hookperf memleak -- COMMAND
--   hookperf memleak --older 10 --duration 60s -p PID
--
-- It follows malloc, calloc, realloc, aligned_alloc, memalign, posix_memalign and free, at a cost
-- of microseconds each, and reports at the end. What a program still uses then, or leaves for its
-- exit to free, is listed too. Stacks follow frame pointers.
local hp = require "hookperf"
local report = require "hookperf.report"

local probe = "uprobe:" .. hp.option("library", "libc", "the file that has the allocator") .. ":"
local older = hp.option("older", 0, "leave out blocks younger than this many seconds") * 1e9
local rows = math.ceil(hp.option("rows", 10, "how many stacks to show", { min = 1, max = 1e9 }))
local blocks = hp.map { size = hp.option("blocks", 262144, "how many blocks to make room for") }

local function keep(s, address, size)
  local block = { size = size, stack = s.stack_id, time = s.time }
  if address and address ~= 0 then blocks[{ s.pid, address }] = block end
end

local function follow(name, fn) hp.span(probe .. name, fn, { stack = true }) end

follow("malloc", function(s) keep(s, s.fields.retval, s.fields.arg1) end)
follow("calloc", function(s) keep(s, s.fields.retval, s.fields.arg1 * s.fields.arg2) end)
follow("memalign", function(s) keep(s, s.fields.retval, s.fields.arg2) end)
follow("aligned_alloc", function(s) keep(s, s.fields.retval, s.fields.arg2) end)
follow("posix_memalign", function(s)
  if s.fields.retval == 0 then keep(s, hp.cast("long", s.fields.arg1)[0], s.fields.arg3) end
end)

-- A failed realloc keeps the old block. Otherwise another thread may have its address by now.
follow("realloc", function(s)
  local address, size, began = s.fields.arg1, s.fields.arg2, s.time - s.duration
  local old, has_worked = blocks[{ s.pid, address }], s.fields.retval ~= 0 or size == 0
  if has_worked and old and old.time <= began then blocks[{ s.pid, address }] = nil end
  keep(s, s.fields.retval, size)
end)

hp.kernel(probe .. "free", function(s) blocks[{ s.pid, s.fields.arg1 }] = nil end)

hp.on("record_end", function()
  local bytes, counts = report.counter(), report.counter()
  for _, block in pairs(blocks) do
    if hp.now() - block.time >= older then
      local stack = report.stack(block.stack and hp.stack(block.stack)):gsub("[^\n]+", "    %0")
      bytes:add(stack, block.size)
      counts:add(stack)
    end
  end
  for _, row in ipairs(bytes:top(rows)) do
    print(("%d bytes in %d blocks from\n%s\n"):format(row.count, counts:get(row.key), row.key))
  end
  print(("not freed: %d bytes in %d blocks"):format(bytes.total, counts.total))
end)
