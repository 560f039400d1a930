local build = require "spec.replay.build"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

local SEED = tonumber(os.getenv "HOOKPERF_SEED") or 1
local ROUNDS = 20

local EXTREMES = { "\0\0", "\255\255", "\255\255\255\127", ("\255"):rep(8), ("\0"):rep(8), "\1" }

local function mutate(bytes)
  for _ = 1, math.random(3) do
    local at, kind = math.random(8, #bytes), math.random(10)
    local new = kind < 5 and string.char(math.random(0, 255)) or EXTREMES[math.random(#EXTREMES)]
    bytes = bytes:sub(1, at) .. (kind == 10 and "" or new .. bytes:sub(at + #new + 1))
  end
  return bytes
end

local TOUCH_ALL = [[
  hp.on("sample", function(s) s:copy():stack() end)
  hp.on("exec", function(task) tostring(task.comm) end)
  hp.every(1000, function() end)
]]

describe("a mutated recording gives status 0 or 125", function()
  local box = sandbox.each(before_each, after_each)

  local function survives(bytes)
    math.randomseed(SEED)
    for round = 1, ROUNDS do
      box:write("perf.data", mutate(bytes))
      local flags = round % 2 == 0 and { "--lua", TOUCH_ALL, "-o", "copy" } or {}
      local result = box:hookperf("replay", flags)
      local place = ("HOOKPERF_SEED=%d, round %d: status %d\n"):format(SEED, round, result.status)
      assert(result.status == 0 or result.status == 125, place .. result.stderr)
      assert(result.status == 0 or result.stderr:find "perf.data", place .. result.stderr)
    end
  end

  for name, bytes in pairs(build.assortment()) do
    it("built: " .. name, function()
      survives(bytes)
    end)
  end

  for name, flags in pairs { plain = {}, compressed = { "-z" } } do
    it("recorded: " .. name, function()
      needs.tracepoints()
      box:record("-e", "sched:sched_process_exec,raw_syscalls:sys_enter", flags, "--", "true")
      survives(assert(box:read "perf.data"))
    end)
  end
end)
