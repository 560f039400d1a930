--- Opens an object, applies the script's options to it and loads it.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local globals = require "hookperf.bpf.globals"
local map = require "hookperf.bpf.map"
local native = require "hookperf.runtime.native"

local C = native.C

---@class hookperf.ObjectState
---@field name string
---@field handle any the `struct hp_object *`; nil once closed

---@class hookperf.Object
---@field maps table<string, hookperf.Map>
---@field globals table<string, any>
---@field close fun(self: hookperf.Object)

local object = {}

--- The maps of each open object, oldest first.
---@type { state: hookperf.ObjectState, maps: table<string, hookperf.Map>, globals: any }[]
object.open = {}

---@type table<hookperf.Object, hookperf.ObjectState>
local states = setmetatable({}, { __mode = "k" })

---@generic T
---@param state hookperf.ObjectState
---@param noun string
---@param known table<string, T>
---@return fun(name: any): T
local function finder(state, noun, known)
  return function(name)
    if not known[name] then
      local wanted, names = check.describe(name), check.names(known)
      check.fail("%s has no %s %s; its %ss are: %s", state.name, noun, wanted, noun, names)
    end
    return known[name]
  end
end

---@param state hookperf.ObjectState
---@param nth fun(handle: any, index: integer): any
---@return any[]
local function list(state, nth)
  local items = {}
  while nth(state.handle, #items) ~= nil do
    items[#items + 1] = nth(state.handle, #items)
  end
  return items
end

---@param state hookperf.ObjectState
---@return table<string, any> maps their handles
---@return table<string, hookperf.BpfGlobal> variables
local function survey(state)
  local maps, sections = {}, {}
  for _, handle in ipairs(list(state, C.hp_object_map)) do
    if handle.kind == C.HP_MAP_VARIABLES or handle.kind == C.HP_MAP_CONSTANTS then
      sections[#sections + 1] = handle
    else
      maps[ffi.string(handle.name)] = handle
    end
  end
  return maps, globals.list(state, sections)
end

---@param state hookperf.ObjectState
---@param choices table
local function choose_programs(state, choices)
  local indexes = {}
  for i, name in ipairs(list(state, C.hp_object_program)) do
    indexes[ffi.string(name)] = i - 1
  end
  for name, choice in next, choices do
    local index, what = finder(state, "program", indexes)(name), "hp.bpf.load: programs." .. name
    if type(choice) ~= "boolean" and type(choice) ~= "string" then
      local given = check.describe(choice)
      check.fail("%s must be false, to leave it out, or an event to attach to, not %s", what, given)
    end
    local target = type(choice) == "string" and check.text(choice, what) or nil
    C.hp_object_choose_program(state.handle, index, choice ~= false, target)
  end
end

---@param state hookperf.ObjectState
---@param maps table<string, any>
---@param sizes table
local function resize_maps(state, maps, sizes)
  for name, size in next, sizes do
    local handle = finder(state, "map", maps)(name)
    size = check.integer(size, 1, 2 ^ 32 - 1, "hp.bpf.load: max_entries." .. name)
    if C.hp_map_resize(handle, size) < 0 then
      check.fail("%s", native.failure())
    end
  end
end

---@param state hookperf.ObjectState
---@param variables table<string, hookperf.BpfGlobal>
---@param values table
local function set_constants(state, variables, values)
  local constants = {}
  for name, variable in pairs(variables) do
    constants[name] = variable.is_constant and variable or nil
  end
  for name, value in next, values do
    globals.assign(finder(state, "constant", constants)(name), value)
  end
end

---@param state hookperf.ObjectState
local function close(state)
  local handle = state.handle
  state.handle = nil
  for i = #object.open, 1, -1 do
    if object.open[i].state == state then
      table.remove(object.open, i)
    end
  end
  if handle then
    C.hp_bpf_close(native.bpf, handle)
  end
end

---@param state hookperf.ObjectState
---@param options hookperf.LoadOptions
---@return hookperf.Object
local function finish_loading(state, options)
  local handles, variables = survey(state)
  choose_programs(state, options.programs or {})
  if options.target_only then
    C.hp_object_keep_to_target(state.handle)
  end
  resize_maps(state, handles, options.max_entries or {})
  if native.info.cpu_count > 0 then
    for _, handle in pairs(handles) do
      handle.slots = handle.per_cpu and native.info.cpu_count or 1
    end
  end
  set_constants(state, variables, options.rodata or {})
  if C.hp_bpf_load(native.bpf, state.handle) < 0 then
    check.fail("%s", native.failure())
  end

  -- The script gets a table of its own, which it can loop over and cannot spoil for others.
  local maps, scripts_maps = {}, {}
  for name, handle in pairs(handles) do
    maps[name] = map.new(state, handle)
    scripts_maps[name] = maps[name]
  end
  local view = globals.view(state.name, variables, finder(state, "global", variables))
  table.insert(object.open, { state = state, maps = maps, globals = view })
  return {
    maps = setmetatable(scripts_maps, {
      __index = function(_, name)
        return finder(state, "map", maps)(name)
      end,
    }),
    globals = view,
    close = function()
      close(state)
    end,
  }
end

local filter_count = 0

--- Adds to `object.open` what `-e prog.bpf.c` has loaded since the last call.
function object.find_filters()
  while C.hp_bpf_filter(native.bpf, filter_count) ~= nil do
    local handle = C.hp_bpf_filter(native.bpf, filter_count)
    local state, maps = { name = ffi.string(C.hp_object_name(handle)), handle = handle }, {}
    for name, map_handle in pairs((survey(state))) do
      maps[name] = map.new(state, map_handle)
    end
    table.insert(object.open, { state = state, maps = maps })
    filter_count = filter_count + 1
  end
end

---@param directory string
---@param path string
---@param cflags string[]
---@param options hookperf.LoadOptions
---@return hookperf.Object
function object.load(directory, path, cflags, options)
  local flags = ffi.new("const char *[?]", #cflags, cflags)
  local handle = C.hp_bpf_open(native.bpf, directory, path, flags, #cflags)
  if handle == nil then
    check.fail("%s", native.failure())
  end
  local state = { name = path, handle = handle }
  local loaded, result = pcall(finish_loading, state, options)
  if not loaded then
    close(state)
    error(result, 0)
  end
  states[result] = state
  return result
end

---@param loaded hookperf.Object
---@return boolean
function object.is_open(loaded)
  return states[loaded].handle ~= nil
end

---@param loaded hookperf.Object
function object.close(loaded)
  close(states[loaded])
end

return object
