-- What each thread is doing now, and who holds the mutex that it waits for
--
--   hookperf threads -p PID
--   hookperf threads --lines --after 5 -- COMMAND
--
-- It stops nothing, so no call of the target is interrupted. Threads with equal stacks are shown
-- together. One that is running has no stack to show: `hookperf top` says where it spends its time.
-- It works on your own processes without root, which adds the kernel's frames.
local hp = require "hookperf"
local report = require "hookperf.report"

local has_lines = hp.option("lines", false, "show source lines and inlined calls")
local after =
  hp.option("after", 1, "how many seconds a command runs first", { min = 0.001, max = 1e9 })
local memory_path =
  hp.option("save-memory", "", "a file for what runtimes' modules read, for their specs")
local as_json = hp.prints_json

local MOST_LISTED = 12 -- ids on a line

---@class threads.Group
---@field [integer] hookperf.Thread

---@param thread hookperf.Thread
---@return string[]? lines leaf first
local function stack_of(thread)
  local frames = thread.stack_id and hp.stack(thread.stack_id, nil, { source = has_lines })
  local lines = frames and report.frames(frames) or {}
  if thread.wchan then
    table.insert(lines, 1, report.escape(thread.wchan) .. " ([kernel.kallsyms])")
  end
  return lines[1] and lines
end

---@param members threads.Group
---@return string text such as "worker 11 12, main 10"
local function names_of(members)
  local words, last = {}, nil
  for i, thread in ipairs(members) do
    if i > MOST_LISTED then
      return ("%s and %d more"):format(table.concat(words), #members - MOST_LISTED)
    end
    local name = thread.comm ~= last and (last and ", " or "") .. report.escape(thread.comm)
    words[i], last = ("%s %d"):format(name or "", thread.tid), thread.comm
  end
  return table.concat(words)
end

---@param thread hookperf.Thread one that waits for a mutex
---@param by_tid table<integer, hookperf.Thread>
---@return string
local function mutex_of(thread, by_tid)
  local mutex = assert(thread.mutex)
  local name = report.escape(mutex.name or ("0x%x"):format(mutex.address))
  if mutex.abandoned then
    return ("mutex %s, whose owner has ended or was left behind by a fork"):format(name)
  elseif not mutex.holder then
    return "mutex " .. name
  end
  local holder = mutex.holder == thread.tid and "itself"
    or names_of { by_tid[mutex.holder] or { comm = "thread", tid = mutex.holder } }
  local is_foreign = mutex.holder_pid ~= thread.pid
  local process = is_foreign and (" of process %d"):format(mutex.holder_pid) or ""
  return ("mutex %s, held by %s%s"):format(name, holder, process)
end

--- Those that hold others up come first, then those that are held up, and the crowds last.
---@param threads hookperf.Thread[]
---@return threads.Group[]
local function group(threads)
  local groups, by_key, is_holder, ranks = {}, {}, {}, {}
  for _, thread in ipairs(threads) do
    is_holder[thread.mutex and thread.mutex.holder or 0] = true
  end
  for _, thread in ipairs(threads) do
    local rank = thread.cycle and 1 or is_holder[thread.tid] and 2 or thread.mutex and 3 or 4
    local key = report.json {
      rank = rank, state = thread.state, syscall = thread.syscall, wchan = thread.wchan,
      stack = thread.stack_id, mutex = thread.mutex and ("%x"):format(thread.mutex.address),
      holder = thread.mutex and thread.mutex.holder,
    }
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1], ranks[by_key[key]] = by_key[key], rank
    end
    table.insert(by_key[key], thread)
  end
  table.sort(groups, function(a, b)
    if ranks[a] ~= ranks[b] then
      return ranks[a] < ranks[b]
    end
    return #a < #b or #a == #b and a[1].tid < b[1].tid
  end)
  return groups
end

--- The line of Python or Java that waits lies far down the stack, below the kernel's and libc's.
---@param thread hookperf.Thread
---@return string? text of its innermost frame of a runtime
local function runtime_frame_of(thread)
  for _, frame in ipairs(thread.stack or {}) do
    if frame.runtime then
      return report.stack { frame }
    end
  end
  return nil
end

---@param members threads.Group
---@param by_tid table<integer, hookperf.Thread>
local function print_group(members, by_tid)
  local first = members[1]
  local count = #members > 1 and ("%d threads, "):format(#members) or ""
  local call = first.syscall and " in " .. first.syscall or ""
  local mutex = first.mutex and ", for " .. mutex_of(first, by_tid) or ""
  local frame = runtime_frame_of(first)
  local under = frame and ", under " .. frame or ""
  print(("%s%s: %s%s%s%s"):format(count, names_of(members), first.state, call, under, mutex))
  for _, line in ipairs(stack_of(first) or {}) do
    print("    " .. line)
  end
  if first.partial then
    print "    [its callers cannot be found]"
  end
end

---@param threads hookperf.Thread[]
local function print_report(threads)
  local by_tid = {}
  for _, thread in ipairs(threads) do
    by_tid[thread.tid] = thread
  end
  for i, members in ipairs(group(threads)) do
    io.write(i > 1 and "\n" or "")
    print_group(members, by_tid)
  end
  -- Last, where it stays on the screen.
  for _, thread in ipairs(threads) do
    if thread.cycle and thread.tid == math.min(unpack(thread.cycle)) then
      print "\ndeadlock: these waits form a cycle"
      for _, tid in ipairs(thread.cycle) do
        local waiter = by_tid[tid]
        print(("    %s waits for %s"):format(names_of { waiter }, mutex_of(waiter, by_tid)))
      end
    end
  end
end

---@param thread hookperf.Thread
local function print_json(thread)
  local line = thread --[[@as table<string, any>]]
  line.stack, line.stack_id, line.wchan = stack_of(thread), nil, nil
  if line.mutex then
    line.mutex.address = ("0x%x"):format(line.mutex.address)
  end
  print(report.json(line))
end

---@param threads hookperf.Thread[]
---@return boolean
local function lacks_kernel_frames(threads)
  local has_stacks = false
  for _, thread in ipairs(threads) do
    if thread.stack and thread.stack[1].kernel then
      return false
    end
    has_stacks = has_stacks or thread.stack ~= nil
  end
  return has_stacks
end

---@param threads hookperf.Thread[]
local function show(threads)
  local is_without_kernel = lacks_kernel_frames(threads)
  if as_json then
    for _, thread in ipairs(threads) do
      print_json(thread)
    end
  else
    print_report(threads)
  end
  if is_without_kernel then
    hp.notice "the kernel's frames are missing; they take root, and kernel.kptr_restrict below 2"
  end
end

--- The memory is saved first, since a module that faults gets no second turn.
---@return boolean has_shown
---@return string? problem if there is no target to look at
local function look()
  local _, why_unsaved
  if memory_path ~= "" then
    _, why_unsaved = hp.save_memory(memory_path)
  end
  local threads, problem = hp.threads()
  if not threads then
    return false, problem
  end
  show(threads)
  if threads[1] and why_unsaved then
    io.stderr:write("hookperf: ", why_unsaved, "\n")
    hp.stop(125)
  end
  return threads[1] ~= nil
end

local has_shown, problem = look()
if problem then
  error(problem, 0)
elseif has_shown then
  if hp.now() == 0 then -- and so not loaded into a recording that is under way
    hp.stop()
  end
  return
end

hp.every(after, function()
  has_shown = look()
  hp.stop()
end)

hp.on("record_end", function()
  if not has_shown then
    hp.notice("no thread was left to look at after %g s; try a shorter --after", after)
  end
end)
