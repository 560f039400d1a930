--- Writes a sample's fields as the JSON that a table of them would give, without making one.
local buffer = require "string.buffer"
local json = require "hookperf.base.json"

local CHUNK = "=[hookperf.runtime.fields_json]"

local text = buffer.new()

---@param label string
---@param field hookperf.Field
---@param sample any
local function add(label, field, sample)
  local value = field:read(sample)
  if type(value) == "number" and value % 1 == 0 and value > -2 ^ 63 and value < 2 ^ 63 then
    text:put(#text == 0 and "{" or ",", label):putf("%d", value)
  elseif type(value) ~= "nil" then
    text:put(#text == 0 and "{" or ",", label, json.encode(value))
  end
end

--- A call for each field, since a loop would cut the trace of the calling hook into three.
---@param event hookperf.EventInfo
---@return fun(sample: any)
local function make_writer(event)
  local by_label, labels, calls = {}, {}, {}
  for _, name in ipairs(event.field_names) do
    local label = json.encode(name) .. ":"
    labels[#labels + 1] = not by_label[label] and label or nil
    by_label[label] = event.fields[name]
  end
  table.sort(labels)
  for i, label in ipairs(labels) do
    calls[i] = ("add(%q, fields[%q], sample)"):format(label, label)
  end
  local source = "local add, fields = ... return function(sample) %s end"
  local chunk = loadstring(source:format(table.concat(calls, " ")), CHUNK)
  return assert(chunk)(add, by_label)
end

---@type table<hookperf.EventInfo, fun(sample: any)>
local writers = {}

---@param event hookperf.EventInfo
---@param sample any a `struct hp_sample`
---@return string
return function(event, sample)
  if not writers[event] then
    writers[event] = make_writer(event)
  end
  text:reset()
  writers[event](sample)
  return #text == 0 and "{}" or text:put("}"):tostring()
end
