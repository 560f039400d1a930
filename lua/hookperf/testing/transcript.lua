--- The script of the `hookperf replay` behind `run:replay`. It selects the events that the script
--- under test has declared, and sends on all that the file holds, a page of entries at a time.
local channel = require "hookperf.testing.channel"
local events = require "hookperf.runtime.events"
local hp = require "hookperf"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

local PAGE_SIZE = 512

local spec, page, stacks_sent = channel.new(0), {}, {}

local function flush()
  if not spec:send(page) then
    hp.stop()
  end
  page = {}
end

---@param kind string
---@param entry table
local function add(kind, entry)
  page[#page + 1] = { kind, entry }
  if #page == PAGE_SIZE then
    flush()
  end
end

for _, declaration in ipairs(spec:receive()) do
  hp.event(unpack(declaration))
end

hp.on("record_start", function(rec)
  local indexes, selected = scripts.current().events or {}, {}
  for _, event in ipairs(events.all()) do
    selected[event.name] = selected[event.name] or indexes[event.index]
  end
  local date = native.info.unix_origin
  add("start", { events = rec.events, origin = rec.origin, date = date, selected = selected })
end)

if require("hookperf.runtime.notes").all()[1] then
  require "hookperf.testing.saved_events"(add)
end

hp.on("sample", function(s)
  local sample = setmetatable(s:copy(), nil) --[[@as table]]
  sample.offset = s.ip and hp.symbolize(s.ip, s.pid).offset
  sample.cgroup_path = sample.cgroup and hp.cgroup_path(sample.cgroup)
  if sample.stack_id and not stacks_sent[sample.stack_id] then
    sample.stack, stacks_sent[sample.stack_id] = s:stack { source = true }, true
  end
  add("sample", sample)
end, { event = "*" })

for _, point in ipairs { "fork", "exec", "exit", "switch", "lost" } do
  hp.on(point, function(argument) add(point, argument) end)
end

hp.on("blocked", function(thread)
  local entry = thread --[[@as table]]
  entry.stack = thread.stack_id and hp.stack(thread.stack_id, nil, { source = true })
  add("blocked", entry)
end)

hp.on("record_end", function(rec)
  add("end", rec)
  flush()
end)
