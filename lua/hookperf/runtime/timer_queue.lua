--- The timers that wait for their next tick, as a binary heap.
local queue = {}

---@type hookperf.Timer[]
local heap = {}

--- The order of each slot's timer. Thousands of timers do not fit the CPU's cache, and these do.
---@type number[], integer[]
local dues, ids = {}, {}

---@param slot integer
---@param due number
---@param id integer
---@return boolean
local function precedes(slot, due, id)
  return dues[slot] < due or dues[slot] == due and ids[slot] < id
end

---@param from integer
---@param to integer
---@return integer from which is now free
local function move(from, to)
  heap[to], dues[to], ids[to], heap[from].slot = heap[from], dues[from], ids[from], to
  return from
end

--- Puts a timer where it belongs, starting from the free slot `at`.
---@param timer hookperf.Timer
---@param at integer
local function settle(timer, at)
  local due, id, count = timer.due, timer.id, #heap
  ---@cast id -?
  while at > 1 and not precedes(math.floor(at / 2), due, id) do
    at = move(math.floor(at / 2), at)
  end
  while 2 * at <= count do
    local child = 2 * at
    if child < count and precedes(child + 1, dues[child], ids[child]) then
      child = child + 1
    end
    if not precedes(child, due, id) then
      break
    end
    at = move(child, at)
  end
  heap[at], dues[at], ids[at], timer.slot = timer, due, id, at
end

---@return hookperf.Timer?
function queue.first()
  return heap[1]
end

--- Adds a timer, or moves one whose time has changed.
---@param timer hookperf.Timer
function queue.put(timer)
  settle(timer, timer.slot or #heap + 1)
end

---@param timer hookperf.Timer
function queue.remove(timer)
  local at, last = timer.slot, table.remove(heap)
  timer.slot = nil
  if last ~= timer then
    settle(last, at --[[@as integer]])
  end
end

return queue
