-- Count, errors and latency by system call
--
--   hookperf record -s syscalls -- COMMAND
--   hookperf record -s syscalls -p PID --no-output
--
-- As in `strace -cf`, a call counts when it returns: exit_group never does, and a fork counts once.
-- One that began before the recording, such as the command's execve, is counted but not timed.
-- Times are elapsed, as with `strace -w`. Replay needs raw_syscalls:sys_enter and sys_exit.
local hp = require "hookperf"
local memo = require "shelf.memo"
local output = require "shelf.output"
local report = require "hookperf.report"
local setting = require "shelf.setting"

local order = assert(setting.choice("sort", { "total", "calls", "errors", "max" }, "the order"))
local rows = assert(setting.positive("rows", 500, "how many system calls to show"))

local ENTER, EXIT = "raw_syscalls:sys_enter", "raw_syscalls:sys_exit"
local FORKS = { clone = true, clone3 = true, fork = true, vfork = true }
local MOST_ERRNO = 4095
local NO_NUMBER = -1 -- what a call exits with after replacing the registers, as sigreturn does

local all = {}
local by_number = memo.table(function(number)
  local name = hp.syscall_name(number) or ("syscall_%d"):format(number)
  local call = { name = name, calls = 0, errors = 0, timed = 0, total = 0, max = 0 }
  all[#all + 1], call.errnos = call, report.counter()
  return call
end)

-- By thread: the call that is under way.
local numbers, starts = {}, {}

hp.event(ENTER)
hp.event(EXIT)

hp.on("sample", function(s)
  local tid = s.tid or 0
  numbers[tid], starts[tid] = s.fields.id, s.time
end, { event = ENTER })

hp.on("sample", function(s)
  local tid, number, result = s.tid or 0, s.fields.id or NO_NUMBER, s.fields.ret or 0
  local was_entered = numbers[tid] and (number == numbers[tid] or number == NO_NUMBER)
  local call, start = by_number[was_entered and numbers[tid] or number], was_entered and starts[tid]
  numbers[tid] = false
  if not was_entered and (number == NO_NUMBER or result == 0 and FORKS[call.name]) then
    return
  end
  call.calls = call.calls + 1
  if result < 0 and result >= -MOST_ERRNO then
    call.errors = call.errors + 1
    call.errnos:add(result)
  end
  if start then
    local took = s.time - start
    call.timed, call.total, call.max = call.timed + 1, call.total + took, math.max(call.max, took)
  end
end, { event = EXIT })

hp.on("exit", function(task)
  numbers[task.tid], starts[task.tid] = nil, nil
end)

-- An entry whose exit was lost must not be paired with a later one.
hp.on("lost", function()
  starts = {}
end)

local function row_of(call)
  local row, commonest = { call.name, call.calls, call.errors }, call.errnos:top(1)[1]
  if call.timed > 0 then
    row[4], row[6] = report.duration(call.total), report.duration(call.max)
    row[5] = report.duration(math.floor(call.total / call.timed))
  end
  row[7] = commonest and (hp.errno_name(commonest.key) or ("errno %d"):format(-commonest.key))
  return row
end

hp.on("record_end", function()
  table.sort(all, function(a, b)
    return a[order] > b[order] or a[order] == b[order] and a.name < b.name
  end)
  local cells = {}
  for _, call in ipairs(all) do
    cells[#cells + 1] = call.calls > 0 and #cells < rows and row_of(call) or nil
  end
  if #cells == 0 then
    output.say "no system call returned; record for longer"
  else
    print(report.table(cells, { "syscall", "calls", "errors", "total", "mean", "max", "mostly" }))
  end
end)
