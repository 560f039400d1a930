--- An object's global variables. A struct or an array among them is a view, not a copy, so that
--- assigning to a part of it reaches the programs and leaves the other parts alone.
local check = require "hookperf.base.check"
local composites = require "hookperf.bpf.composites"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local codecs = require "hookperf.bpf.codecs"

local C = native.C

---@class hookperf.BpfGlobal
---@field name string
---@field owner hookperf.ObjectState
---@field section any a `struct hp_map *`, which dangles once the owner is closed
---@field is_constant boolean
---@field codec hookperf.Codec
---@field offset integer

local globals = {}

--- Asking C each time also stops the JIT from lifting a read out of a loop.
---@param variable hookperf.BpfGlobal
---@param offset integer
---@return any
local function address(variable, offset)
  if not variable.owner.handle then
    check.fail("global %s: %s is closed", variable.name, variable.owner.name)
  end
  return C.hp_map_memory(variable.section) + offset
end

--- A table is encoded first, so that a mistake in it changes nothing.
---@param variable hookperf.BpfGlobal
---@param codec hookperf.Codec
---@param offset integer
---@param value any
local function store(variable, codec, offset, value)
  if codec.locate then
    local bytes = composites.encode(codec, value)
    ffi.copy(address(variable, offset), bytes, codec.size)
  else
    codec.write(address(variable, offset), value)
  end
end

---@alias hookperf.Locate fun(key: any): hookperf.BpfGlobal, hookperf.Codec, integer

--- A userdata, because `pairs` and `ipairs` would take a table without fields for an empty one.
---@param label string
---@param locate hookperf.Locate
---@return userdata view
---@return table metatable
local function new_view(label, locate)
  local view, inner_views = newproxy(true), {}
  local metatable = getmetatable(view)

  local function new_inner_view(variable, codec, base)
    local inner, inner_metatable = new_view("global " .. variable.name, function(key)
      local part, offset = codec.locate(key)
      return variable, part, base + offset
    end)
    function inner_metatable.__bytes()
      return (ffi.string(address(variable, base), codec.size))
    end
    function inner_metatable.__read()
      return (codec.read(address(variable, base)))
    end
    inner_metatable.__members = codec.members
    inner_metatable.__len = codec.count and function()
      return codec.count
    end
    return inner
  end

  function metatable.__index(_, key)
    local variable, codec, offset = locate(key)
    local at = address(variable, offset)
    if not codec.locate then
      return (codec.read(at))
    end
    inner_views[key] = inner_views[key] or new_inner_view(variable, codec, offset)
    return inner_views[key]
  end

  function metatable.__newindex(_, key, value)
    local variable, codec, offset = locate(key)
    if variable.is_constant then
      check.fail("global %s is a constant; set it with the load option 'rodata'", variable.name)
    end
    store(variable, codec, offset, value)
  end

  function metatable.__tostring()
    return label
  end
  return view, metatable
end

--- The variables of the given sections, by name.
---@param owner hookperf.ObjectState
---@param sections any[]
---@return table<string, hookperf.BpfGlobal>
function globals.list(owner, sections)
  local variables = {}
  for _, section in ipairs(sections) do
    local members = codecs.variables(section.value_type, section.value_size)
    for _, member in ipairs(members) do
      variables[member.name] = {
        name = member.name,
        owner = owner,
        section = section,
        is_constant = section.kind == C.HP_MAP_CONSTANTS,
        codec = member.codec,
        offset = member.offset,
      }
    end
  end
  return variables
end

--- Also for a constant, until the object is loaded.
---@param variable hookperf.BpfGlobal
---@param value any
function globals.assign(variable, value)
  store(variable, variable.codec, variable.offset, value)
end

---@param object_name string
---@param variables table<string, hookperf.BpfGlobal>
---@param find fun(name: any): hookperf.BpfGlobal
---@return userdata
function globals.view(object_name, variables, find)
  local view, metatable = new_view("the globals of " .. object_name, function(name)
    local variable = find(name)
    return variable, variable.codec, variable.offset
  end)
  metatable.__members = variables
  return view
end

return globals
