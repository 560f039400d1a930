--- What the operators and the functions of kernel code do where there is no kernel. The compiler
--- has checked the code, so only its faults are left to find.
local complaints = require "hookperf.kernel.common.complaints"
local map = require "hookperf.stores.map"
local numbers = require "hookperf.kernel.emulator.numbers"
local pointer = require "hookperf.kernel.emulator.pointer"
local registry = require "hookperf.kernel.common.registry"
local scalars = require "hookperf.kernel.common.scalars"
local shapes = require "hookperf.stores.shape"

local fault, Pointer, getmetatable, type = numbers.fault, pointer.Pointer, getmetatable, type

local operations = {}

--- Marks the tables that kernel code has made or been given, as against those of its script.
local Own = {}
--- Marks `s` and `s.fields`, which have a function `read`.
local View = {}

---@param read fun(name: string): any
---@return table
function operations.view(read) return setmetatable({ read = read }, View) end

---@param value any
---@return any
function operations.own(value)
  return type(value) == "table" and not getmetatable(value) and setmetatable(value, Own) or value
end

--- A value as it is stored or sent.
---@param at hookperf.Place
---@param value any
---@return any
local function plain(at, value)
  if getmetatable(value) == Own then
    local copy = {}
    for name, member in pairs(value) do
      copy[name] = plain(at, member)
    end
    return copy
  elseif getmetatable(value) == Pointer then
    return value.address
  end
  return numbers.is_number(value) and numbers.plain(at, value) or value
end

---@param at hookperf.Place
---@param ... any
---@return any ...
local function all_plain(at, ...)
  if select("#", ...) > 0 then
    return plain(at, (...)), all_plain(at, select(2, ...))
  end
end
operations.all_plain = all_plain

---@param value any
---@return boolean
local function is_null(value)
  return getmetatable(value) == Pointer and (value.address or 0) == 0 and not value.target
end

---@param value any
---@return boolean
function operations.truth(value) return value and not is_null(value) or false end

---@param at hookperf.Place
---@param a any
---@param b any
---@return boolean
function operations.equal(at, a, b)
  if type(a) == "nil" or type(b) == "nil" then
    return type(a) == type(b) or is_null(a) or is_null(b)
  elseif numbers.is_number(a) and numbers.is_number(b) then
    return numbers.compare(at, a, b) == 0
  end
  return rawequal(a, b)
end

---@param template table
---@return table
function operations.table(template)
  local copy = setmetatable({}, Own)
  for name, member in pairs(template) do
    if not rawequal(member, template) then
      copy[name] = member
    end
  end
  return copy
end

--- The functions that `get` gives out. Like all that kernel code calls, they take their place
--- first.
---@type table<function, function>
operations.methods = {}

local ROW_METHODS, AGGREGATION_METHODS = {}, {}

function ROW_METHODS.add(at, row, ...)
  row:add(select("#", ...) > 0 and numbers.plain(at, (...), complaints.AMOUNT) or nil)
end
AGGREGATION_METHODS.add = ROW_METHODS.add

function AGGREGATION_METHODS.by(at, handle, ...)
  local keys = { n = select("#", ...), ... }
  -- As in the kernel, the keys are looked at after the value.
  local row = { read = function(name) return ROW_METHODS[name] end }
  function row.add(_, amount)
    local chosen = keys.n > 0 and handle:by(all_plain(at, unpack(keys, 1, keys.n))) or handle
    chosen:add(amount)
  end
  return setmetatable(row, View)
end

function AGGREGATION_METHODS.delete(at, handle, ...) handle:delete(all_plain(at, ...)) end

---@type table<string, fun(at: hookperf.Place, ...: any): any>
local builtins = {}
operations.builtins = setmetatable(builtins, { __index = numbers.builtins })

for name, standard in pairs { sub = shapes.sub, find = string.find } do
  builtins["string." .. name] = function(at, text, ...)
    if type(text) ~= "string" then
      fault(at, complaints.INDEX, text)
    end
    return standard(text, all_plain(at, ...))
  end
end

local STRING_METHODS = { sub = builtins["string.sub"], find = builtins["string.find"] }

for _, group in ipairs { ROW_METHODS, AGGREGATION_METHODS, STRING_METHODS } do
  for _, method in pairs(group) do
    operations.methods[method] = method
  end
end

--- What lies at an address; nil if that is not known.
---@param at hookperf.Place
---@param address any
---@return string?
local function bytes_at(at, address)
  if getmetatable(address) == Pointer then
    return pointer.bytes(address)
  elseif
    type(address) ~= "string"
    and type(address) ~= "nil"
    and not numbers.is_number(address)
  then
    fault(at, complaints.ADDRESS, address)
  end
  return type(address) == "string" and address or address and pointer.unknown()
end

local USUAL_CAPACITY = 256

builtins["hp.str"] = function(at, address, max)
  local bytes = bytes_at(at, address)
  return bytes and bytes:match "^%Z*":sub(1, max or USUAL_CAPACITY)
end

builtins["hp.bytes"] = function(at, address, length, max)
  local bytes = bytes_at(at, address)
  local wanted = tonumber(numbers.plain(at, length)) --[[@as integer]]
  local size = math.max(math.min(wanted, max or USUAL_CAPACITY), 0)
  return size == 0 and "" or bytes and (bytes .. ("\0"):rep(size - #bytes)):sub(1, size)
end

builtins["hp.cast"] = function(at, name, address)
  bytes_at(at, address)
  if type(address) == "nil" then
    return nil
  end
  local source = getmetatable(address) == Pointer and address or pointer.new(plain(at, address))
  local cast = pointer.advance(source, 0)
  cast.address, cast.stride = source.address, pointer.stride_of(scalars.pointee(name) or name)
  return cast
end

---@param unit hookperf.Unit
---@param at hookperf.Place|{ is_lenient: boolean? }
---@param subject any
---@param key any
---@return any
function operations.get(unit, at, subject, key)
  local kind, store = getmetatable(subject), registry.stores[subject]
  if kind == View then
    return subject.read(key)
  elseif kind == Own then
    return subject[plain(at, key)]
  elseif store then
    if store.kind ~= "map" then
      return AGGREGATION_METHODS[key]
    end
    return operations.own(map.get(store, plain(at, key)))
  elseif type(subject) == "string" and type(key) == "string" then
    return STRING_METHODS[key]
  elseif
    kind == Pointer
    or at.is_lenient and (type(subject) ~= "table" and type(subject) ~= "boolean")
  then
    local index = type(key) == "string" and key
      or tonumber(numbers.plain(at, key, complaints.POSITION))
    subject = type(subject) == "string" and pointer.new(subject) or subject
    if getmetatable(subject) == Pointer then
      return pointer.index(subject, index)
    end
    return nil
  elseif type(subject) ~= "table" then
    fault(at, complaints.INDEX, subject)
  end
  local snapshot = unit.snapshots[subject]
  return (snapshot and snapshot.values or subject)[plain(at, key)]
end

---@param at hookperf.Place
---@param subject any
---@param key any
---@param value any
function operations.set(at, subject, key, value)
  local store = registry.stores[subject]
  if getmetatable(subject) == Own then
    subject[plain(at, key)] = value
  elseif not store then
    fault(at, complaints.INDEX, subject)
  elseif type(plain(at, key)) == "nil" then
    fault(at, complaints.KEY, nil)
  else
    map.set(store, plain(at, key), plain(at, value))
  end
end

---@param list table
---@param first integer
---@param ... any
function operations.append(list, first, ...)
  for i = 1, select("#", ...) do
    list[first + i - 1] = select(i, ...)
  end
end

---@param unit hookperf.Unit
---@param at hookperf.Place
---@param subject any
---@return integer
function operations.length(unit, at, subject)
  if getmetatable(subject) == Own then
    local length = 0
    while type(subject[length + 1]) ~= "nil" do
      length = length + 1
    end
    return length
  elseif type(subject) ~= "string" and not unit.snapshots[subject] then
    fault(at, complaints.LENGTH, subject)
  end
  return type(subject) == "string" and #subject or #unit.snapshots[subject].values
end

return operations
