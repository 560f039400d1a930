-- One JSON object for each sample, on a line of its own
--
--   hookperf jsonl -e sched:sched_process_exec -- make | jq .fields.filename
--   hookperf jsonl -i perf.data
--
-- What was not recorded is left out; -g adds `stack`, leaf first. Addresses are hexadecimal
-- strings, because most readers round a number beyond 2^53.
local hp = require "hookperf"
local profile = require "hookperf.profile"
local report = require "hookperf.report"

local path = hp.option("output", "-", "the file to write; - is stdout")
local has_stacks = hp.option("stacks", true, "include the stacks that were recorded")

local _ = hp.prints_json -- accepts --json, which changes nothing here

-- A reload goes on with the file that has been begun.
local file = hp.state.file or assert(hp.output(path, { required = true }))
assert(file.path == path, "--output cannot change while it is being written")
hp.state.file = file

---@param address hookperf.Int?
---@return string? json
local function hex(address)
  return address and ('"0x%x"'):format(address)
end

---@param name string
---@param value any
---@return string
local function member(name, value)
  return type(value) == "nil" and "" or name .. report.json(value)
end

local stack_of = report.memo(function(id)
  local frames = {}
  for i, frame in ipairs(hp.stack(id) or {}) do
    frames[i] = '{"addr":' .. hex(frame.addr) .. member(',"symbol":', frame.symbol)
      .. member(',"dso":', frame.dso) .. member(',"kernel":', frame.kernel)
      .. member(',"runtime":', frame.runtime) .. member(',"file":', frame.file)
      .. member(',"line":', frame.line) .. "}"
  end
  return ',"stack":[' .. table.concat(frames, ",") .. "]"
end, { most = 10000 })

hp.event "default"

hp.on("sample", function(s)
  local ip, addr, id = hex(s.ip), hex(s.addr), has_stacks and s.stack_id
  file:write(
    member('{"event":', s.event), member(',"time":', s.time),
    member(',"pid":', s.pid), member(',"tid":', s.tid), member(',"cpu":', s.cpu),
    member(',"comm":', s.comm), member(',"period":', s.period),
    ip and ',"ip":' .. ip or "", addr and ',"addr":' .. addr or "",
    member(',"symbol":', s.symbol), member(',"dso":', s.dso), member(',"kernel":', s.kernel),
    member(',"fields":', profile.fields_of(s)), member(',"truncated":', s.truncated or nil),
    id and stack_of[id] or "", "}\n"
  )
end)

hp.on("record_end", function()
  file:commit()
end)
