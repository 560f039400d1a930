--- The events of a run on the stage. None is opened, so any name will do.
local check = require "hookperf.base.check"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"
local object = require "hookperf.bpf.object"
local scripts = require "hookperf.runtime.scripts"

local C, engine = native.C, native.engine
local register = C.hp_event_add

local DEFAULT_EVENT = "cpu-clock"

local catalog = {}

--- The `hp.event` calls of the top level.
---@type { spec: string, opts: hookperf.EventOptions }[]
catalog.declarations = {}

--- The indexes of the events that the script has closed.
---@type table<integer, true>
catalog.closed = {}

---@type table<string, hookperf.EventInfo>
local by_name = {}
---@type string[] the script sees each event that matches one of these
local patterns = {}
---@type hookperf.EventInfo? that of a sample that names none
local usual
local wants_default = false

---@param request table the members of a `struct hp_event_request` for one event or filter
---@return hookperf.EventInfo[]? events nil if the request is not well formed
local function add(request)
  local added = register(engine, ffi.new("struct hp_event_request", request))
  if added == nil then
    return nil
  end
  local list = {}
  events.all()
  for i = 1, added.count do
    list[i] = events.by_index[added.items[i - 1]]
    by_name[list[i].name] = list[i]
  end
  hooks.revise()
  object.find_filters()
  return list
end

--- An event that a sample or a file has, under exactly that name.
---@param name string
---@return hookperf.EventInfo
local function add_undeclared(name)
  return assert(add { spec = "undeclared", name = name })[1]
end

--- The items of a list, without the braces and modifiers of its groups.
---@param spec string
---@return string[]
local function split(spec)
  local items = {}
  local guarded = spec:gsub("/[%w_,-]+=[^/ ]*/", function(terms) return (terms:gsub(",", "\0")) end)
  for item in guarded:gsub("}[^,]*", ""):gmatch "[^{,%s][^,]*" do
    items[#items + 1] = item:gsub("%z", ","):match "^(.-)%s*$"
  end
  return items
end

---@param request any a `struct hp_event_request`
local function note_declaration(request)
  local opts = {
    name = native.string(request.name),
    filter = native.string(request.filter),
    call_graph = native.string(request.call_graph),
    period = request.period > 0 and request.period or nil,
    freq = request.frequency > 0 and request.frequency or nil,
  }
  table.insert(catalog.declarations, { spec = ffi.string(request.spec), opts = opts })
end

---@param request any a `struct hp_event_request`
---@return table? indexes in the form of a `struct hp_indexes`
function C.hp_event_add(_, request)
  local indexes = { items = {}, count = 0 }
  for _, item in ipairs(split(ffi.string(request.spec))) do
    if item == "default" then
      wants_default, patterns[#patterns + 1] = true, "*"
    elseif item:find "^[^ /]*[*?[]" then
      patterns[#patterns + 1] = item:match "^[^/]*"
    else
      local name = native.string(request.name) or item:match "[/,]name=([^,/]+)"
      local added = add { spec = item, name = name, call_graph = request.call_graph }
      if not added then
        return nil
      end
      for _, event in ipairs(added) do
        usual, patterns[#patterns + 1] = usual or event, event.name
        indexes.items[indexes.count], indexes.count = event.index, indexes.count + 1
      end
    end
  end
  if not scripts.loaded then
    note_declaration(request)
  end
  return indexes
end

---@param index integer
function C.hp_event_release(_, index)
  catalog.closed[index] = true
end

---@param event hookperf.EventInfo
local function show_to_script(event)
  local seen = scripts.all[1].events
  if seen then
    seen[event.index] = true
    hooks.revise()
  end
end

--- The event of that name, with or without its terms and modifiers. An unknown one is added.
---@param name string
---@return hookperf.EventInfo
local function find(name)
  if by_name[name] then
    return by_name[name]
  end
  for _, event in ipairs(name:find "[*?[]" and {} or events.all()) do
    if events.matches(event, name) then
      return event
    end
  end
  local event = add_undeclared(name)
  for _, pattern in ipairs(patterns) do
    if events.matches(event, pattern) then
      show_to_script(event)
    end
  end
  return event
end

--- Adds the event that `hookperf record` would add.
function catalog.add_default()
  if wants_default or (#patterns == 0 and #object.open == 0) then
    usual = find(DEFAULT_EVENT)
  end
end

--- Takes in the events of a file.
---@param names string[]
---@param selected table<string, true> those that the declarations select
function catalog.adopt(names, selected)
  for _, name in ipairs(names) do
    local event = by_name[name] or add_undeclared(name)
    usual = usual or event
    if selected[name] then
      show_to_script(event)
    end
  end
end

---@param name string? nil for the script's first
---@return hookperf.EventInfo
function catalog.event(name)
  if name then
    return find(check.text(name, "the event"))
  elseif not usual then
    check.fail "the script declares no event by its name; give the sample an `event`"
  end
  return usual --[[@as hookperf.EventInfo]]
end

return catalog
