--- Plays what hookperf.testing.transcript has read from a file, from the present of the clock on.
local catalog = require "hookperf.testing.stage.catalog"
local check = require "hookperf.base.check"
local life = require "hookperf.testing.stage.life"
local names = require "hookperf.testing.stage.names"
local native = require "hookperf.runtime.native"
local stream = require "hookperf.testing.stage.stream"

local shared = native.shared

local replay = {}

--- The clock at the file's time 0, and the run's stack ids by the file's.
local offset, stack_ids = 0, {}

---@return table[]
function replay.declarations()
  if life.phase ~= "loaded" then
    life.expect "running"
  end
  return catalog.declarations
end

---@param rec table
local function start(rec)
  offset, stack_ids = shared.now, {}
  catalog.adopt(rec.events, rec.selected)
  if life.phase == "loaded" then
    shared.origin = rec.origin
    local started, reason = life.begin { live = false, events = rec.events }
    if not started then
      check.fail("%s", reason)
    end
  end
end

---@param sample table
local function play_sample(sample)
  if sample.stack then
    stack_ids[sample.stack_id] = names.add_stack(names.frames(sample.stack))
  end
  sample.stack_id = stack_ids[sample.stack_id]
  stream.deliver(catalog.event(sample.event), sample)
end

---@param page [string, table][]
function replay.feed(page)
  for _, item in ipairs(page) do
    local kind, entry = unpack(item) --[[@as any]]
    if entry.time then
      entry.time = entry.time + offset
      stream.advance_to(entry.time)
    end
    if kind == "start" then
      start(entry)
    elseif kind == "sample" then
      play_sample(entry)
    elseif kind == "end" then
      stream.advance_to(offset + entry.duration)
    else
      stream.notify(kind, entry)
    end
  end
end

return replay
