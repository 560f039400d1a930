-- Count, errors and latency by system call
--
--   hookperf syscalls -- COMMAND
--   hookperf syscalls --sort errors -p PID
--
-- As in `strace -cf`, a call counts when it returns: exit_group never does, and a fork counts once.
-- One that began before the recording, such as the command's execve, is counted but not timed.
-- Times are elapsed, as with `strace -w`, and a second table has their percentiles.
-- Replay needs a file from --save, or one with raw_syscalls:sys_enter and sys_exit.
local hp = require "hookperf"
local report = require "hookperf.report"

local order = hp.option("sort", "total", "the order", {
  choices = { "total", "calls", "errors", "max" },
})
local rows = hp.option("rows", 500, "how many system calls to show", { min = 1, max = 1e9 })

local FORK_NAMES = { clone = true, clone3 = true, fork = true, vfork = true }
local EXEC_NAMES = { execve = true, execveat = true } -- which return as the new program's execve
local MOST_ERRNO, MOST_NUMBER, FIRST_32_BIT = 4095, 1023, 10000
local NO_NUMBER = -1 -- what a call exits with after replacing the registers, as sigreturn does

-- A 32-bit program has another number for a call of the same name. ALIASES gives the usual one.
local FORKS, EXECS, ALIASES, numbers = {}, {}, {}, {}
for _, first in ipairs { 0, FIRST_32_BIT } do
  for call = first, first + MOST_NUMBER do
    local name = hp.syscall_name(call)
    if name then
      FORKS[call], EXECS[call], ALIASES[call] = FORK_NAMES[name], EXEC_NAMES[name], numbers[name]
      numbers[name] = numbers[name] or call
    end
  end
end

local under_way = hp.map { name = "under way", size = 65536 }
local timed = hp.summary("timed calls", { silent = true, metric = false })
local untimed = hp.sum("untimed calls", { silent = true, metric = false })
local failures = hp.sum("syscall errors", {
  keys = { hp.syscall_name, hp.errno_name },
  labels = { "syscall", "error" },
  silent = true,
})
local percentiles = hp.percentiles("syscall latency", {
  unit = "ns",
  keys = hp.syscall_name,
  labels = "syscall",
  silent = true,
})

hp.kernel("raw_syscalls:sys_enter", function(s)
  under_way[s.tid or 0] = { number = s.fields.syscall or NO_NUMBER, start = s.time }
end, { record = true })

hp.kernel("raw_syscalls:sys_exit", function(s)
  local tid, number, result = s.tid or 0, s.fields.syscall or NO_NUMBER, s.fields.ret or 0
  local entry = under_way[tid]
  under_way[tid] = nil
  if entry and (number == entry.number or number == NO_NUMBER or EXECS[entry.number]) then
    number = ALIASES[entry.number] or entry.number
    timed:by(number):add(s.time - entry.start)
    percentiles:by(number):add(s.time - entry.start)
  elseif number == NO_NUMBER or result == 0 and FORKS[number] then
    return
  else
    number = ALIASES[number] or number
    untimed:by(number):add()
  end
  if result < 0 and result >= -MOST_ERRNO then
    failures:by(number, result):add()
  end
end, { record = true })

hp.on("exit", function(task) under_way[task.tid] = nil end)

-- An entry whose exit was lost must not be paired with a later one.
hp.on("lost", function()
  for tid in pairs(under_way) do
    under_way[tid] = nil
  end
end)

local function list_calls()
  local all = {}
  local by_number = report.memo(function(number)
    local name = hp.syscall_name(number) or ("syscall_%d"):format(number)
    all[#all + 1] = { name = name, number = number, calls = 0, errors = 0, total = 0, max = 0 }
    return all[#all]
  end)
  for _, row in ipairs(untimed:rows()) do
    local call = by_number[row.keys[1]]
    call.calls = call.calls + row.value
  end
  for _, row in ipairs(timed:rows()) do
    local call, times = by_number[row.keys[1]], row.value
    call.calls = call.calls + times.count
    call.total, call.mean, call.max = times.total, times.mean, times.max
  end
  for _, row in ipairs(failures:rows()) do
    local call = by_number[row.keys[1]]
    call.errors, call.commonest = call.errors + row.value, call.commonest or row.keys[2]
  end
  return all
end

---@param call table
---@return string?
local function commonest_error(call)
  local errno = call.commonest
  return errno and (hp.errno_name(errno) or ("errno %d"):format(-errno))
end

local function row_of(call)
  local row = { call.name, call.calls, call.errors, [7] = commonest_error(call) }
  if call.mean then
    row[4], row[6] = report.duration(call.total), report.duration(call.max)
    row[5] = report.duration(math.floor(call.mean))
  end
  return row
end

-- The name comes last, so that only one line of the report starts with it.
local function percentiles_of(call)
  local row, times = { [5] = call.name }, percentiles:get(call.number)
  for i, percent in ipairs { 50, 90, 99, 99.9 } do
    row[i] = report.duration(times:at(percent))
  end
  return row
end

---@param calls table[]
local function print_tables(calls)
  local cells, spreads = {}, {}
  for i, call in ipairs(calls) do
    cells[i], spreads[#spreads + 1] = row_of(call), call.mean and percentiles_of(call)
  end
  print(report.table(cells, { "syscall", "calls", "errors", "total", "mean", "max", "mostly" }))
  if #spreads > 0 then
    print("\n" .. report.table(spreads, { "p50", "p90", "p99", "p99.9", "syscall" }))
  end
end

---@param calls table[]
local function print_json(calls)
  for _, call in ipairs(calls) do
    print(report.json {
      syscall = call.name,
      calls = call.calls,
      errors = call.errors,
      mostly = commonest_error(call),
      total = call.total,
      mean = call.mean,
      max = call.mean and call.max,
      percentiles = percentiles:get(call.number),
    })
  end
end

hp.on("record_end", function()
  local all = list_calls()
  table.sort(all, function(a, b)
    return a[order] > b[order] or a[order] == b[order] and a.name < b.name
  end)
  local shown = { unpack(all, 1, math.min(#all, math.ceil(rows))) }
  if #shown == 0 then
    hp.notice "no system call returned"
  elseif hp.prints_json then
    print_json(shown)
  else
    print_tables(shown)
  end
end)
