--- Describes a recorded or a fed event to the compiler. A recorded field has the type of its
--- format, as it has live. A fed one has whatever type holds all that has been fed for it.
local fed = require "hookperf.kernel.emulator.fed"
local ffi = require "ffi"
local fields = require "hookperf.kernel.compiler.fields"
local host = require "hookperf.kernel.emulator.host"
local kept = require "hookperf.kernel.compiler.kept"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local occasions = require "hookperf.kernel.emulator.occasions"
local scalars = require "hookperf.kernel.common.scalars"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local C, T, F = native.C, value.tags, shapes.forms

--- A hook on one event, or a span on one entry.
---@class hookperf.EmulatedSite
---@field occasion hookperf.Occasion the first that it had
---@field program (fun(): integer)?
---@field revision integer? of the types that it was compiled for
---@field part hookperf.SpanPart? unless it is for the hook's own function
---@field members table<string, hookperf.FedType> that its hook reads, and so for the next
---@field fields table<string, hookperf.FedType>

local inputs = {}

local ID = { tags = T.NIL + T.INTEGER }
local TIME = { tags = T.NIL + T.INTEGER, form = F.LONG }
local WORD =
  { tags = T.NIL + T.INTEGER, form = F.LONG + F.UNSIGNED, is_wide = true, is_natural = true }

local MEMBERS = { pid = ID, tid = ID, ppid = ID, uid = ID, gid = ID, cpu = ID, stack_id = ID }
MEMBERS.user_stack_id, MEMBERS.kernel_stack_id = ID, ID
MEMBERS.time, MEMBERS.ip, MEMBERS.cgroup, MEMBERS.task = TIME, WORD, WORD, WORD
MEMBERS.globals = WORD -- for hp.global
MEMBERS.comm = { tags = T.NIL + T.STRING, capacity = 16, is_binary = true }

---@param name string
---@return any
local function member(name) return occasions.present.member(name) end

---@param name string
---@return any
local function field(name) return occasions.present.field(name) end

-- An address that no pointer has.
local NULL = -1

--- Where a fed string lies, or else the number.
---@param given any
---@return hookperf.Int?
local function address_of(given)
  if type(given) == "string" or type(given) == "table" then
    return type(given) == "table" and fed.address_of(given) == 0 and NULL or fed.address_of(given)
  end
  return type(given) ~= "boolean" and fed.value_of(given) or nil
end

--- What a spec has fed. A string is also a pointer to its text, as an array of char is.
---@param code hookperf.Code
---@param type hookperf.FedType
---@param get fun(first: any, ...: any): any
---@param first any
---@param given hookperf.Value[]?
---@return hookperf.Value
local function read_fed(code, type, get, first, given)
  local function get_value(...)
    local found = get(...)
    return type.shape.members and fed.is_array(found) and found or fed.value_of(found)
  end
  local found = host.ask(code, type.shape, get_value, first, given)
  local address = host.ask(
    code,
    shapes.signed(WORD),
    function(...) return address_of(get(...)) end,
    first,
    given
  )
  found.is_loose, address.is_loose = true, true
  if type.has_null then
    local is_null = code:choose(found.bits, "==", 0, address.bits, 0)
    found.tags, found.tag = found.tags + T.NULL, code:choose(is_null, "==", NULL, T.NULL, found.tag)
  end
  found.array = found.words and address
  return found
end

local has_told = false

--- Says once that a file lacks what a hook has read.
function inputs.tell_of_memory()
  if has_told then
    return
  elseif notes.all()[1] then
    has_told = true
    native.notice(
      "a kernel hook reads what the saved run never read, and gets nil there; to have that in the "
        .. "file, save with this code"
    )
  elseif native.info.is_replay then
    has_told = true
    native.notice(
      "a file holds addresses but not what lies there, so kernel hooks read nil there; make it "
        .. "with --save"
    )
  end
end

--- A member of `s` that a saved event lacks. It may have been a pointer, or anything else.
---@param code hookperf.Code
---@return hookperf.Value
function inputs.unsaved(code)
  return value.with(host.ask(code, ID, inputs.tell_of_memory), { is_loose = true })
end

---@param address hookperf.Int
---@param key any
---@return any
local function index(_, address, key)
  inputs.tell_of_memory()
  return fed.index(address, key)
end

--- A member or an element of what has no C type.
---@param code hookperf.Code
---@param address hookperf.Word
---@param key hookperf.Value
---@return hookperf.Value
function inputs.index(code, address, key)
  local type = fed.types[key.text or fed.ITEM] or { shape = ID }
  local first = #code.operations + 1
  local found = read_fed(code, type, index, nil, { value.of_width(address, 64), key })
  for i = first, #code.operations do
    code.operations[i].is_read = true
  end
  return found
end

---@param format any a `struct hp_field`
---@return hookperf.Shape
local function recorded_shape(format)
  if format.kind == C.HP_FIELD_STRING or format.kind == C.HP_FIELD_BYTES then
    local capacity = math.ceil(fields.capacity(format) / 8) * 8
    return { tags = T.NIL + T.STRING, capacity = capacity, is_binary = true }
  end
  local is_long = format.bits > 32 or format.bits == 0 and format.width == 8
  local number = not is_long and ID or format.is_signed and TIME or WORD
  if format.kind ~= C.HP_FIELD_LIST then
    return format.kind == C.HP_FIELD_INTEGER and number or { tags = T.NIL }
  end
  local list = { tags = T.NIL + T.TABLE, members = {} }
  for i = 1, fields.capacity(format) do
    list.members[i] = number
  end
  return list
end

---@param info any a `const struct hp_event_info *`, or NULL
---@param name string
---@return any? format
local function format_in(info, name)
  for i = 0, info ~= nil and info.field_count - 1 or -1 do
    if ffi.string(info.fields[i].name) == name then
      return info.fields[i]
    end
  end
  return nil
end

---@param code hookperf.Code
---@param occasion hookperf.Occasion
---@param name string
---@return hookperf.Value
local function read_recorded(code, occasion, name)
  local is_of_exit = occasion.is_arrow and not occasion.event.fields[name]
    or not occasion.is_arrow and name == "retval"
  local event = is_of_exit and occasion.exit or occasion.event
  local info = C.hp_event_info(native.run, event.index)
  local format = format_in(info, name) or name == "retval" and is_of_exit and format_in(info, "ret")
  local get = occasion.exit and field or occasion.field
  local found = host.ask(code, format and recorded_shape(format) or ID, get, name)
  if format and format.kind == C.HP_FIELD_INTEGER and format.bits == 0 then
    local typed = fields.typed(code, found.bits, format, event.name:find "^syscalls:" ~= nil)
    found = value.if_so(code, typed, value.is(found, T.INTEGER))
  end
  -- A probe's record does not say which of its words are pointers.
  local may_point = not format
    or format.width == 8 and event.name:find "^%a*probe:"
    or event.name:find "^usdt:"
  found.is_loose = found.is_loose or may_point and found.bits and not found.pointee and true or nil
  return found
end

--- Under `strict`, a number is as wide as this machine's event has it.
---@param occasion hookperf.Occasion
---@param name string
---@return hookperf.Shape
local function real_shape(occasion, name)
  local event = occasion.event.name
  local format = native.info.is_strict and format_in(C.hp_real_event(native.run, event), name)
  if not format or format.kind ~= C.HP_FIELD_INTEGER then
    return shapes.EMPTY
  end
  local size, is_signed = format.width, format.is_signed
  if event:find "^syscalls:" then
    size, is_signed = scalars.of_argument(ffi.string(format.type))
  end
  return { tags = 0, form = size < 8 and 0 or is_signed and TIME.form or WORD.form }
end

---@param site hookperf.EmulatedSite
---@param name string
---@return fun(code: hookperf.Code): hookperf.Value
local function field_reader(site, name)
  return function(code)
    if not site.occasion.is_fed then
      return read_recorded(code, site.occasion, name)
    elseif not site.fields[name] then
      site.fields[name] = { shape = real_shape(site.occasion, name) }
      fed.learn(site.fields[name], field(name), true)
    end
    return read_fed(code, site.fields[name], field, name)
  end
end

---@param site hookperf.EmulatedSite
---@param name string
---@param shape hookperf.Shape
---@return fun(code: hookperf.Code): hookperf.Value
local function member_reader(site, name, shape)
  return function(code)
    if not site.occasion.is_fed then
      local get = site.occasion.exit and member or site.occasion.member
      local found = host.ask(code, shape, get, name)
      found.is_loose, found.getter = name == "task" or nil, function() return (get(name)) end
      return found
    elseif not site.members[name] then
      site.members[name] = { shape = shape }
      fed.learn(site.members[name], member(name))
    end
    return read_fed(code, site.members[name], member, name)
  end
end

---@param _ nil
---@param name any of a member of `s.entry`; nil for all of it
---@return hookperf.Int?
local function address_in_entry(_, name)
  local found = member "entry"
  if name then
    found = type(found) == "table" and found[name] or nil
  end
  return type(found) == "string" and address_of(found) or nil
end

--- A string that a spec has fed for a pointer is still one after `opts.entry` has passed it on.
---@param code hookperf.Code
---@return hookperf.Value
local function read_entry(code)
  local entry = code.unit.parts.entry.kept
  local found = host.ask(code, entry.shape, member, "entry")
  local function point_to_text(text, name)
    if text.words and occasions.present.is_fed then
      local given = { name and value.constant(name) }
      text.array = host.ask(code, shapes.signed(WORD), address_in_entry, nil, given)
      text.array.is_loose = true
    end
  end
  point_to_text(found)
  for name, inner in pairs(found.members or {}) do
    point_to_text(inner, name)
  end
  return kept.restore(code, entry, found)
end

--- Learns the types of what a spec has fed for the present occasion.
---@param site hookperf.EmulatedSite
---@return boolean has_grown
function inputs.learn(site)
  local has_grown = false
  for name, type in pairs(site.members) do
    has_grown = fed.learn(type, member(name)) or has_grown
  end
  for name, type in pairs(site.fields) do
    has_grown = fed.learn(type, field(name), true) or has_grown
  end
  return has_grown
end

---@param site hookperf.EmulatedSite
---@param find_type fun(name: string): hookperf.CType?
---@return hookperf.KernelEvent
function inputs.describe(site, find_type)
  local occasion, members = site.occasion, {}
  for name, shape in pairs(MEMBERS) do
    members[name] = member_reader(site, name, shape)
  end
  members.duration = occasion.exit and member_reader(site, "duration", TIME)
  members.entry = occasion.exit and read_entry
  return { ---@diagnostic disable-line: missing-fields
    label = occasion.event.name,
    name = function() return value.constant(occasion.event.name) end,
    members = members,
    fields = setmetatable({}, { __index = function(_, name) return field_reader(site, name) end }),
    find_type = find_type,
  }
end

return inputs
