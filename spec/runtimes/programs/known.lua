-- See spec/runtimes/suite.lua.
local band = bit.band

local function heavy(turns, total)
  for i = 1, turns do total = band(total * 3 + i, 1023) end -- at: heavy
  return total
end

local function medium(turns, total)
  for i = 1, turns do total = band(total * 3 + i, 1023) end -- at: medium
  return total
end

local function light(turns, total)
  for i = 1, turns do total = band(total * 3 + i, 1023) end -- at: light
  return total
end

local function waiting(path)
  print "ready"
  io.stdout:flush()
  assert(io.open(path)):read "*a" -- at: waiting
end

local function opening()
  for _ = 1, 100 do
    assert(io.open "/dev/null"):close() -- at: opening
  end
end

local function work(seconds)
  local spent, last = { heavy = 0, medium = 0, light = 0 }, os.clock()
  local function charge(name)
    local now = os.clock()
    spent[name], last = spent[name] + now - last, now
  end
  while spent.heavy + spent.medium + spent.light < seconds do
    heavy(5e6, 0)
    charge "heavy"
    medium(3e6, 0)
    charge "medium"
    light(2e6, 0)
    charge "light"
  end
  for name, time in pairs(spent) do
    io.stderr:write(("spent %s %f\n"):format(name, time))
  end
end

if arg[2] then
  waiting(arg[2])
  opening()
end
work(tonumber(arg[1]))
