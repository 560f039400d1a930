-- The time spent waiting for contended locks, by lock and by the waiter's stack
--
--   sudo hookperf locks -p PID --duration 10s
--   sudo hookperf locks --all -- COMMAND
--
-- It times each sleep on a futex, so a lock that is free costs nothing. Idle threads sleep on
-- futexes too. A wait is for a lock if the functions that made it say so, or else if the call is of
-- the kind that mutexes make. Waits for conditions, semaphores and threads are left out.
-- A wait that is under way at the start or the end counts for its part within the run.
local hp = require "hookperf"
local report = require "hookperf.report"

local rows = hp.option("rows", 10, "how many locks and stacks to show", { min = 1, max = 1e9 })
local shows_all = hp.option("all", false, "count every wait on a futex, and not only for locks")
local as_json = hp.prints_json

local WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI, LOCK_PI2 = 0, 6, 9, 11, 13
local OPERATION, CONTENDED, EAGAIN, NO_STACK = 0x7f, 2, -11, 0

-- Both lists are sought in the innermost frames, which have a line each. A runtime may build its
-- locks on conditions or semaphores, so the first list wins.
local DEPTH = 8
local LOCKING = {
  "pthread_mutex_%l*lock", "mutex_cond_lock", "pthread_rwlock_%l*lock", "lll_lock_wait",
  "\nmtx_%l*lock", "\ng_mutex_lock", "Mutex>?::[Ll]ock", "RwLock>?::%l*_contended",
  "RawRwLock>?::lock", "\nruntime%.lock2", "\nObjectMonitor::%a*[Ee]nter", "\nLWLockAcquire",
}
local GIL = { "pthread_cond_timedwait[^\n]*\n[^\n]*%(%l*python%d" }
-- Python builds its events, queues and joins on its locks, so there the calling function tells.
local PYTHON_IDLING = {
  "/threading%.py .*wait", "/threading%.py .*join", "/threading%.py _shutdown",
  "/concurrent/futures/thread%.py _worker", "/multiprocessing/pool%.py .*_handle_",
}
local IDLING = {
  "pthread_cond_", "\ncnd_", "sem_%l*wait", "pthread_%l*join", "pthread_barrier_", "Condvar",
  "condition_variable", "::[Pp]ark", "\nruntime%.note", "%(libgomp",
}
-- The value CONTENDED is only a hint: a latch may have it, and so do musl's conditions and threads.
local HINTING = { "%f[%a][Ll]ock", "%lLock", "[Mm]utex" }
local MUSL = {
  "%(ld%-musl", "%(libc%.so%)", "\nsccp", "\n__cp_", "\n__syscall_cp", "\n__timedwait",
}
local UNLIKE, MAYBE, LIKE = 0, 1, 2

--- How much a call is like one that a mutex makes. Nil if it is no wait.
---@param op integer
---@param value integer signed
---@return 0|1|2|nil
local function likeness_of(op, value)
  local operation = bit.band(op, OPERATION)
  if operation == LOCK_PI or operation == LOCK_PI2 then
    return LIKE
  elseif operation == WAIT or operation == WAIT_BITSET or operation == WAIT_REQUEUE_PI then
    -- A robust mutex holds its owner's id, and the sign bit for waiters.
    return value < -1 and LIKE or value == CONTENDED and MAYBE or UNLIKE
  end
end

local waiting = hp.map { name = "lock waits", size = 65536 }
-- When each thread came back from a call that began before the run; 0 if it was in none.
local first_return = hp.map { name = "first returns" }
local totals = hp.summary("ended lock waits", { size = 65536, silent = true, metric = false })

hp.kernel("syscalls:sys_enter_futex", function(s)
  local likeness = likeness_of(s.fields.op, hp.signed(s.fields.val, 32))
  if likeness then
    waiting[s.tid] = {
      pid = s.pid,
      futex = s.fields.uaddr,
      stack = s.user_stack_id or NO_STACK,
      likeness = likeness,
      since = s.time,
    }
  end
  if not first_return[s.tid] then
    first_return[s.tid] = 0
  end
end)

hp.kernel("syscalls:sys_exit_futex", function(s)
  local wait = waiting[s.tid]
  if wait then
    waiting[s.tid] = nil
    if s.fields.ret ~= EAGAIN then -- which says that the lock was free again, and nobody slept
      totals:by(wait.pid, wait.futex, wait.stack, wait.likeness):add(s.time - wait.since)
    end
  elseif not first_return[s.tid] then
    first_return[s.tid] = s.time
  end
end)

hp.state.stuck = hp.state.stuck or {}
local stuck = hp.state.stuck ---@type table<integer, hookperf.Blocked> by thread

hp.on("blocked", function(thread)
  stuck[thread.tid] = stuck[thread.tid] or thread.futex and thread
end)

hp.on("exit", function(task)
  first_return[task.tid] = stuck[task.tid] and (first_return[task.tid] or task.time) or nil
end)

---@param lines string[]
---@param patterns string[]
---@return boolean
local function passes_through(lines, patterns)
  local innermost = "\n" .. table.concat(lines, "\n", 1, math.min(#lines, DEPTH))
  for _, pattern in ipairs(patterns) do
    if innermost:find(pattern) then
      return true
    end
  end
  return false
end

--- Whether Python code has asked the interpreter itself for a lock, and is not merely idle.
---@param frames hookperf.Frame[]
---@return boolean
local function takes_python_lock(frames)
  local file
  for _, frame in ipairs(frames) do
    if frame.runtime then
      local caller = ("%s %s"):format(frame.file, frame.symbol)
      return frame.runtime == "python" and frame.dso == file
        and not passes_through({ caller }, PYTHON_IDLING)
    elseif (frame.symbol or ""):find "pthread_" then
      return false
    end
    file = file or not (frame.dso or ""):find "/libc[.-]" and frame.dso or nil
  end
  return false
end

---@class locks.Stack
---@field lines string[]
---@field name string? of its lock, if the functions tell
---@field is_lock boolean? nil if its functions do not tell
---@field may_be_lock boolean then whether they leave room for it

---@type table<integer, locks.Stack>
local stacks = report.memo(function(id)
  local frames, natives = {}, {}
  for _, frame in ipairs(id ~= NO_STACK and hp.stack(id) or {}) do
    frames[#frames + 1] = not frame.kernel and frame or nil
    natives[#natives + 1] = not frame.kernel and not frame.runtime and frame or nil
  end
  -- Beside a runtime's frames, the report leaves out the native ones that tell.
  local lines = report.frames(natives)
  local is_unnamed = not (frames[1] and frames[1].symbol and frames[2] and frames[2].symbol)
  local hints = is_unnamed or passes_through(lines, HINTING)
  local stack = {
    lines = report.frames(frames),
    name = passes_through(lines, GIL) and "GIL" or nil,
    may_be_lock = hints and not passes_through(lines, MUSL),
  }
  if stack.name or passes_through(lines, LOCKING) or takes_python_lock(frames) then
    stack.is_lock = true
  elseif passes_through(lines, IDLING) then
    stack.is_lock = false
  end
  return stack
end)

---@class locks.Row
---@field kind "lock"|"stack"
---@field waited number
---@field waits integer
---@field max number
---@field lock string? of a stack, the one that it waited for longest
---@field pid integer?
---@field locks integer? how many a stack waited for
---@field stack string[]?

---@param row locks.Row
---@param times { total: number, count: integer, max: number }
local function add_to(row, times)
  row.waited, row.waits = (row.waited or 0) + times.total, (row.waits or 0) + times.count
  row.max = math.max(row.max or 0, times.max)
end

---@param by_key table<string, locks.Row>
---@return locks.Row[]
local function longest(by_key)
  local times, list = report.counter(), {}
  for key, row in pairs(by_key) do
    times:add(key, row.waited)
  end
  for i, top in ipairs(times:top(math.ceil(rows))) do
    list[i] = by_key[top.key]
  end
  return list
end

---@class locks.Waits
---@field pid integer
---@field futex hookperf.Int
---@field stack integer
---@field likeness 0|1|2
---@field times { total: number, count: integer, max: number }

--- Those that have ended, those that have not, and those that began before the run.
---@param duration number
---@return locks.Waits[]
local function list_waits(duration)
  local list = {}
  local function add(pid, futex, stack, likeness, times)
    list[#list + 1] =
      { pid = pid, futex = futex, stack = stack, likeness = likeness, times = times }
  end
  local function once(time) return { total = time, count = 1, max = time } end
  for _, row in ipairs(totals:rows()) do
    add(row.keys[1], row.keys[2], row.keys[3], row.keys[4], row.value)
  end
  for _, wait in pairs(waiting) do
    local waited = math.max(duration - wait.since, 0)
    add(wait.pid, wait.futex, wait.stack, wait.likeness, once(waited))
  end
  for tid, thread in pairs(stuck) do
    local waited = (first_return[tid] or duration) - thread.time
    if waited > 0 then
      local likeness = likeness_of(thread.futex_op or WAIT, bit.tobit(thread.futex_value or 0))
      add(thread.pid, thread.futex, thread.stack_id or NO_STACK, likeness, once(waited))
    end
  end
  return list
end

---@param waits locks.Waits
---@return string
local function key_of(waits) return ("%d %x"):format(waits.pid, waits.futex) end

---@param duration number
---@return locks.Row[] locks
---@return locks.Row[] stacks
---@return number left_out
local function add_up(duration)
  local by_lock, by_stack, locks_of, left_out = {}, {}, report.memo(report.counter), 0
  local list, has_other_values = list_waits(duration), {}
  for _, waits in ipairs(list) do
    has_other_values[key_of(waits)] = has_other_values[key_of(waits)] or waits.likeness == UNLIKE
  end
  for _, waits in ipairs(list) do
    local stack, pid, key = stacks[waits.stack], waits.pid, key_of(waits)
    local is_like_lock = waits.likeness == LIKE
      or waits.likeness == MAYBE and stack.may_be_lock and not has_other_values[key]
    if shows_all or stack.is_lock or stack.is_lock == nil and is_like_lock then
      local address, text = ("0x%x"):format(waits.futex), table.concat(stack.lines, "\n")
      key = stack.name and pid .. stack.name or key
      if not by_lock[key] then
        local name = stack.name or hp.variable_name(waits.futex, pid) or address
        by_lock[key] = { kind = "lock", pid = pid, lock = name }
      end
      by_stack[text] = by_stack[text] or { kind = "stack", stack = stack.lines }
      add_to(by_lock[key], waits.times)
      add_to(by_stack[text], waits.times)
      locks_of[text]:add(by_lock[key].lock, waits.times.total)
    else
      left_out = left_out + waits.times.total
    end
  end
  for text, row in pairs(by_stack) do
    local locks = locks_of[text]:top()
    row.lock, row.locks = locks[1].key, #locks
  end
  return longest(by_lock), longest(by_stack), left_out
end

---@param locks locks.Row[]
---@param waiters locks.Row[]
local function print_report(locks, waiters)
  local cells = {}
  for i, row in ipairs(locks) do
    local waited, max = report.duration(row.waited), report.duration(row.max)
    cells[i] = { waited, row.waits, max, row.pid, row.lock }
  end
  print(report.table(cells, { "waited", "waits", "max", "pid", "lock" }))
  for _, row in ipairs(waiters) do
    local others = row.locks > 1 and (" and %d more"):format(row.locks - 1) or ""
    local waits = row.waits == 1 and "1 wait" or row.waits .. " waits"
    local what = report.escape(row.lock) .. others
    print(("\n%s in %s for %s, from"):format(report.duration(row.waited), waits, what))
    print("    " .. table.concat(row.stack, "\n    "))
  end
end

hp.on("record_end", function(rec)
  local locks, waiters, left_out = add_up(rec.duration)
  if #locks == 0 then
    hp.notice "no thread waited for a lock"
  elseif as_json then
    for _, row in ipairs(table.move(waiters, 1, #waiters, #locks + 1, locks)) do
      print(report.json(row))
    end
  else
    print_report(locks, waiters)
  end
  if left_out > 0 then
    local text = "left out %s of waits for conditions, semaphores and threads; --all shows them"
    hp.notice(text, report.duration(left_out))
  end
end)
