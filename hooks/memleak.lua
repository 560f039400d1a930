-- The memory that was allocated and not freed, by the stack that asked for it
--
--   hookperf memleak -- COMMAND
--   hookperf memleak --older 10 --duration 60s -p PID
--
-- It follows malloc and its kin, new and delete, in whichever files of the target have them, at a
-- cost of microseconds each, and reports at the end. What a program still uses then, or leaves for
-- its exit to free, is listed too.
local hp = require "hookperf"
local report = require "hookperf.report"

local library = hp.option("library", "*", "the files that have the allocator")
local older = hp.option("older", 0, "leave out blocks younger than this many seconds") * 1e9
local rows = math.ceil(hp.option("rows", 10, "how many stacks to show", { min = 1, max = 1e9 }))
local room = hp.option("blocks", 262144, "how many blocks to make room for")
local blocks = hp.map { name = "blocks", size = room }
local allocations = hp.sum("allocations", { silent = true, metric = false })

local function keep(s, address, size)
  local block = { size = size, stack = s.stack_id, time = s.time }
  allocations:add(1)
  if address and address ~= 0 then
    blocks[{ s.pid, address }] = block
  end
end

-- A failed realloc keeps the old block. Otherwise another thread may have its address by now.
local function move(s, size)
  local address, began = s.fields.arg1, s.time - s.duration
  local old, has_worked = blocks[{ s.pid, address }], s.fields.retval ~= 0 or size == 0
  if has_worked and old and old.time <= began then
    blocks[{ s.pid, address }] = nil
  end
  keep(s, s.fields.retval, size)
end

local function probes(names)
  local list = {}
  for name in names:gmatch "%S+" do
    list[#list + 1] = ("uprobe:%s:%s"):format(library, name)
  end
  return table.concat(list, ",")
end

-- jemalloc and mimalloc may be built with a prefix, to stand beside the C library's allocator.
local function prefixed(name) return ("je_%s _rjem_%s mi_%s "):format(name, name, name) end

--- Every allocator has `name`. Where one of the `others` cannot be probed, it ends in a jump to a
--- plainer one.
local function follow(add, name, others, fn, opts)
  if name then
    add(probes(name), fn, opts)
  end
  add(probes(others), fn, { stack = opts.stack, optional = true })
end

local function allocate(name, others, fn) follow(hp.span, name, others, fn, { stack = true }) end

local NEW = [[
  _Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t
  _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t
]]
local DELETE = [[
  _ZdlPv _ZdlPvm _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t
  _ZdaPv _ZdaPvm _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t
  _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_tRKSt9nothrow_t
  _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t
]]
local BY_SIZE = "valloc pvalloc mallocx mi_zalloc mi_malloc_aligned mi_zalloc_aligned "
local RESIZES = "realloc rallocx mi_realloc_aligned "
local FREES = "dallocx sdallocx free_sized free_aligned_sized mi_free_size mi_free_aligned "

allocate(
  "malloc",
  prefixed "malloc" .. prefixed "mallocx" .. BY_SIZE .. NEW,
  function(s) keep(s, s.fields.retval, s.fields.arg1) end
)
allocate(
  nil,
  "calloc " .. prefixed "calloc",
  function(s) keep(s, s.fields.retval, s.fields.arg1 * s.fields.arg2) end
)
allocate(
  nil,
  "memalign aligned_alloc " .. prefixed "aligned_alloc",
  function(s) keep(s, s.fields.retval, s.fields.arg2) end
)
allocate(nil, "posix_memalign " .. prefixed "posix_memalign", function(s)
  if s.fields.retval == 0 then
    keep(s, hp.cast("long", s.fields.arg1)[0], s.fields.arg3)
  end
end)
allocate(
  nil,
  RESIZES .. prefixed "realloc" .. prefixed "rallocx",
  function(s) move(s, s.fields.arg2) end
)
allocate(
  nil,
  "reallocarray mi_reallocarray",
  function(s) move(s, s.fields.arg2 * s.fields.arg3) end
)
allocate(
  nil,
  "mi_strdup mi_strndup",
  function(s) keep(s, s.fields.retval, #(hp.str(s.fields.retval, 4096) or "") + 1) end
)

local frees = prefixed "free" .. prefixed "dallocx" .. prefixed "sdallocx" .. FREES .. DELETE
follow(hp.kernel, "free", frees, function(s) blocks[{ s.pid, s.fields.arg1 }] = nil end, {})

-- An exec frees all that its process had.
hp.state.last_exec = hp.state.last_exec or {}
local last_exec = hp.state.last_exec
hp.on("exec", function(task) last_exec[task.pid] = hp.now() end)

---@param stack string a line for each frame
---@param bytes hookperf.Int|number
---@param count hookperf.Int|number
---@return string
local function describe(stack, bytes, count)
  if not hp.prints_json then
    return ("%d bytes in %d blocks from\n%s\n"):format(bytes, count, stack:gsub("[^\n]+", "    %0"))
  end
  local frames = {}
  for frame in stack:gmatch "[^\n]+" do
    frames[#frames + 1] = frame
  end
  return report.json { kind = "stack", bytes = bytes, blocks = count, stack = frames }
end

hp.on("record_end", function()
  if allocations:get() == 0 then
    return hp.notice "no allocation was seen, so this tells nothing about leaks"
  end
  local bytes, counts = report.counter(), report.counter()
  local texts = report.memo(function(id) return report.stack(id and hp.stack(id) or nil) end)
  for key, block in pairs(blocks) do
    if hp.now() - block.time >= older and block.time >= (last_exec[key[1]] or 0) then
      local stack = texts[block.stack or false]
      bytes:add(stack, block.size)
      counts:add(stack)
    end
  end
  for _, row in ipairs(bytes:top(rows)) do
    print(describe(row.key, row.count, counts:get(row.key)))
  end
  local total = { kind = "total", bytes = bytes.total, blocks = counts.total }
  local text = ("not freed: %d bytes in %d blocks"):format(total.bytes, total.blocks)
  print(hp.prints_json and report.json(total) or text)
end)
