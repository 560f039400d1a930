--- The timers that wait for their next tick, as a binary heap.
local queue = {}

---@type hookperf.Timer[]
local heap = {}

---@param a hookperf.Timer
---@param b hookperf.Timer
---@return boolean
local function precedes(a, b)
  return a.due < b.due or a.due == b.due and a.id < b.id
end

--- Puts a timer where it belongs, starting from the free slot `at`.
---@param timer hookperf.Timer
---@param at integer
local function settle(timer, at)
  while true do
    local parent, child = math.floor(at / 2), 2 * at
    if heap[child + 1] and precedes(heap[child + 1], heap[child]) then
      child = child + 1
    end
    local other = parent > 0 and precedes(timer, heap[parent]) and parent
      or heap[child] and precedes(heap[child], timer) and child
    if not other then
      heap[at], timer.slot = timer, at
      return
    end
    heap[at], heap[other].slot = heap[other], at
    heap[other], at = timer, other
  end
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
