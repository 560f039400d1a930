--- Times the calls of a function, between a probe on its entry and one on its return.
local hp = require "hookperf"

local calls = {}

calls.HELP = "FILE:NAME, as in ./server:handle or libc:malloc; or NAME, in the kernel"

-- A call that is left by longjmp or an exception never returns, and its start would stay for ever.
local MOST_AT_ONE_PLACE, MOST_PLACES = 4096, 1000000

--- Where a call is under way: in a program, the place on a stack; in the kernel, the thread.
---@param s hookperf.Sample
---@return integer process
---@return number place
local function place_of(s)
  local call = s.fields.__probe_call
  if call then
    return s.pid, call
  end
  return s.tid, s.tid == 0 and s.cpu or 0 -- every CPU has an idle task with that id
end

---@param target string? the value of the option `function`
---@return string? entry the probe on the function's entry
---@return string name_or_problem
function calls.entry_of(target)
  if not target or target == "" then
    return nil, "say which function, with --function or --set function=" .. calls.HELP
  end
  local in_file = target:match "^[^:]+:(.+)$"
  return (in_file and "uprobe:" or "kprobe:") .. target, in_file or target
end

--- Unlike `hp.span`, this records both probes and gives the sample of each return.
---@param target string? the value of the option `function`
---@param on_return fun(nanoseconds: number, s: hookperf.Sample)
---@return string? name of the function
---@return string? problem
function calls.watch(target, on_return)
  local entry, name = calls.entry_of(target)
  if not entry then
    return nil, name
  end
  local exit = entry:gsub("probe:", "retprobe:", 1)
  -- Where both are at one instruction, the kernel serves the later probe first.
  for _, probe in ipairs { exit, entry } do
    local added, problem = pcall(hp.event, probe)
    if not added then
      return nil, tostring(problem)
    end
  end

  -- Calls share a place in the kernel, after a tail call, and after one that never returned.
  local under_way, places = {}, 0 ---@type table<integer, table<number, number[]>>, integer

  hp.on("sample", function(s)
    if places == MOST_PLACES then
      under_way, places = {}, 0
    end
    local owner, place = place_of(s)
    local own = under_way[owner] or {}
    local starts = own[place]
    if not starts or #starts == MOST_AT_ONE_PLACE then
      places = places + (starts and 0 or 1)
      starts = {}
      under_way[owner], own[place] = own, starts
    end
    starts[#starts + 1] = s.time
  end, { event = entry })

  hp.on("sample", function(s)
    local owner, place = place_of(s)
    local own = under_way[owner]
    local starts = own and own[place]
    if starts then
      local start = table.remove(starts)
      if #starts == 0 then
        own[place], places = nil, places - 1
      end
      on_return(s.time - start, s)
    end
  end, { event = exit })

  local function forget(task)
    for _ in pairs(under_way[task.tid] or {}) do
      places = places - 1
    end
    under_way[task.tid] = nil
  end
  hp.on("exec", forget)
  hp.on("exit", forget)
  hp.on("lost", function() under_way, places = {}, 0 end)
  return name
end

return calls
