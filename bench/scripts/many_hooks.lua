-- Registers many sample hooks of one shape, each with code of its own, as separate scripts have.
local hp = require "hookperf"

local count = hp.option("hooks", 1, "how many hooks")
local shape = hp.option("shape", "trivial", "trivial or branchy")
local slow = hp.option("slow", false, "add a hook in the middle that LuaJIT cannot compile")

local BODIES = {
  trivial = "n = n + s.cpu",
  branchy = [[
    local way = bit.rshift(bit.tobit(s.time / 100 * %d), 9) %% 8
    if way == 0 then n = n + 1
    elseif way < 3 then n = n + s.cpu
    elseif way == 5 then seen[way] = (seen[way] or 0) + 1
    else n = n - s.tid end
    if s.cpu == 1 then n = n + 2 end
  ]],
}

for i = 1, count do
  local body = BODIES[shape]:format(40503 + 15838 * i)
  local source = "local n, seen = 0, {} return function(s) " .. body .. " end"
  hp.on("sample", assert(loadstring(source))())
  if slow and i == math.ceil(count / 2) then
    hp.on("sample", function(s) return function() return s end end)
  end
end
