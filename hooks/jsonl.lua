-- One JSON object for each sample, on a line of its own
--
--   hookperf jsonl -e sched:sched_process_exec -- make | jq .fields.filename
--   hookperf jsonl -i perf.data
--
-- What was not recorded is left out; -g adds `stack`, leaf first. Addresses are hexadecimal
-- strings, because most readers round a number beyond 2^53.
local buffer = require "string.buffer"
local hp = require "hookperf"
local report = require "hookperf.report"

local path = hp.option("output", "-", "the file to write; - is stdout")
local has_stacks = hp.option("stacks", true, "include the stacks that were recorded")

local _ = hp.prints_json -- accepts --json, which changes nothing here

-- A reload goes on with the file that has been begun.
local file = hp.state.file or assert(hp.output(path, { required = true }))
assert(file.path == path, "--output cannot change while it is being written")
hp.state.file = file

local text = buffer.new()

---@param name string
---@param value any
local function add(name, value)
  if type(value) == "number" then -- all of a sample's are whole
    text:put(name):putf("%d", value)
  elseif type(value) ~= "nil" then
    text:put(name, report.json(value))
  end
end

---@param name string
---@param address hookperf.Int?
local function add_address(name, address)
  if address then
    text:put(name):putf('"0x%x"', address)
  end
end

local frames, SHARED = {}, { shared = true }

local json_of_frame = report.memo(function(frame)
  text:reset()
  add_address('{"addr":', frame.addr)
  add(',"symbol":', frame.symbol)
  add(',"dso":', frame.dso)
  add(',"kernel":', frame.kernel)
  add(',"runtime":', frame.runtime)
  add(',"file":', frame.file)
  add(',"line":', frame.line)
  return text:put("}"):tostring()
end, { weak = true })

local parts_of_stack = report.memo(function(id)
  local parts = {}
  for i, frame in ipairs(hp.stack(id, frames, SHARED) or {}) do
    parts[i] = json_of_frame[frame]
  end
  return parts
end, { most = 50000 })

hp.event "default"

hp.on("sample", function(s)
  local id, fields = has_stacks and s.stack_id, report.json(s.fields)
  local parts = id and parts_of_stack[id]
  text:reset()
  add('{"event":', s.event)
  add(',"time":', s.time)
  add(',"pid":', s.pid)
  add(',"tid":', s.tid)
  add(',"cpu":', s.cpu)
  add(',"comm":', s.comm)
  add(',"period":', s.period)
  add_address(',"ip":', s.ip)
  add_address(',"addr":', s.addr)
  add(',"symbol":', s.symbol)
  add(',"dso":', s.dso)
  add(',"kernel":', s.kernel)
  if fields ~= "{}" then
    text:put(',"fields":', fields)
  end
  add(',"truncated":', s.truncated or nil)
  if parts then
    text:put(',"stack":[', parts[1] or "")
    for i = 2, #parts do
      text:put(",", parts[i])
    end
    text:put "]"
  end
  file:write(text:put "}\n")
end)

hp.on("record_end", function()
  file:commit()
end)
