--- Times the calls of a function, between a probe on its entry and one on its return.
local hp = require "hookperf"

local calls = {}

calls.HELP = "FILE:NAME, as in ./server:handle or libc:malloc; or NAME, in the kernel"

-- A call that is left by longjmp or an exception never returns, and would stay for ever.
local DEEPEST = 1000

---@param target string? the value of the option `function`
---@param on_return fun(nanoseconds: number, s: hookperf.Sample)
---@return string? name of the function
---@return string? problem
function calls.watch(target, on_return)
  if not target or target == "" then
    return nil, "say which function, with --set function=" .. calls.HELP
  end
  local in_file = target:match "^[^:]+:(.+)$"
  local name, kind = in_file or target, in_file and "u" or "k"
  local entry, exit = kind .. "probe:", kind .. "retprobe:"
  for _, probe in ipairs { entry, exit } do
    local added, problem = pcall(hp.event, probe .. target, { name = probe .. name })
    if not added then
      return nil, tostring(problem)
    end
  end

  local under_way = {} ---@type table<integer, number[]> by thread, the outermost call first

  hp.on("sample", function(s)
    local starts = under_way[s.tid]
    if not starts or #starts == DEEPEST then
      starts = {}
      under_way[s.tid] = starts
    end
    starts[#starts + 1] = s.time
  end, { event = entry .. name })

  hp.on("sample", function(s)
    local starts = under_way[s.tid]
    if starts and #starts > 0 then
      on_return(s.time - table.remove(starts), s)
    end
  end, { event = exit .. name })

  local function forget(task)
    under_way[task.tid] = nil
  end
  hp.on("exec", forget)
  hp.on("exit", forget)
  hp.on("lost", function() under_way = {} end)
  return name
end

return calls
