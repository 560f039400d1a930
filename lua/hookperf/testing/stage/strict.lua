--- Under `strict = true`: holds a spec's fields to those of this machine's real tracepoint.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"

local C = native.C

--- What a spec may give for each kind of field. A pointer is also fed as what it points to.
local ACCEPTED = {
  [C.HP_FIELD_INTEGER] = { number = true, cdata = true, what = "an integer" },
  [C.HP_FIELD_STRING] = { string = true, what = "a string" },
  [C.HP_FIELD_BYTES] = { string = true, what = "a string of bytes" },
  [C.HP_FIELD_LIST] = { table = true, what = "a list of integers" },
}
local POINTER = { number = true, cdata = true, string = true, table = true, what = "a pointer" }

---@type table<string, table<string, table>|false>
local known = {}

---@param event string
---@return table<string, table>|false kinds by field; false if the format cannot be read
local function kinds_of(event)
  local info = known[event] == nil and C.hp_real_event(native.run, event) or nil ---@type any
  known[event] = known[event] or info ~= nil and {}
  for i = 0, info ~= nil and info.field_count - 1 or -1 do
    local field = info.fields[i]
    local is_pointer = native.shared.has_kernel_hooks and ffi.string(field.type):find "%*$"
    known[event][ffi.string(field.name)] = is_pointer and POINTER or ACCEPTED[field.kind]
  end
  return known[event]
end

---@param event string
---@param fields table<string, any>?
---@param ends string[]? for a span, the events whose fields it has too, beside `retval`
return function(event, fields, ends)
  local kinds = {}
  for _, name in ipairs { event, unpack(ends or {}) } do
    if not kinds_of(name) then
      return
    end
    for field, kind in pairs(known[name] --[[@as table]]) do
      kinds[field] = kinds[field] or kind
    end
  end
  for name, value in pairs(fields or {}) do
    local kind = kinds[name] or ends and name == "retval" and ACCEPTED[C.HP_FIELD_INTEGER]
    if not kind then
      check.fail(
        "the real %s has no field '%s'%s; its fields are: %s",
        event,
        name,
        check.suggest(name, kinds),
        check.names(kinds)
      )
    elseif not kind[type(value)] then
      check.fail(
        "in the real %s, '%s' is %s, not %s",
        event,
        name,
        kind.what,
        check.describe(value)
      )
    end
  end
end
