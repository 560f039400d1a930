--- A spec's use of the script's maps, in place of its BPF programs.
local bpf = require "hookperf.bpf"
local check = require "hookperf.base.check"
local map_module = require "hookperf.bpf.map"
local members = require "hookperf.testing.members"
local samples = require "hookperf.testing.stage.samples"

local maps = {}

local METHODS = {
  get = "call", sum = "call", set = "call", delete = "call", clear = "call",
  push = "call", pop = "call", stack = "call", emit = "call", put_stack = "call",
  pairs = "iterator", drain = "iterator",
}

--- The methods that only a spec has.
local feeds = { emit = map_module.emit }

function feeds.put_stack(map, id, stack)
  local frames = members.frames(stack)
  samples.add_frames(frames, 0)
  map_module.put_stack(map, id, members.without_source(frames))
end

---@param name any
---@return any
local function map_named(name)
  local found, result = pcall(bpf.map, name)
  return found and result or check.fail("%s", (tostring(result):gsub("^hp%.bpf%.map: ", "")))
end

---@param name any
---@return table<string, "call"|"iterator"> methods
function maps.find(name)
  map_named(name)
  return METHODS
end

---@param name string
---@param method string
---@param ... any
---@return any ... an iterator's entries come as one list
function maps.use(name, method, ...)
  local map = map_named(name)
  if METHODS[method] ~= "iterator" then
    return (feeds[method] or map[method])(map, ...)
  end
  local entries = {}
  for key, value in map[method](map) do
    entries[#entries + 1] = { key, value }
  end
  return entries
end

return maps
