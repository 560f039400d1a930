--- `hookperf trace` with no code: prints each event with its fields.
local deferring = require "hookperf.trace.deferring"
local event_names = require "hookperf.kernel.common.event_names"
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local format = require "hookperf.base.format"
local hp = require "hookperf"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local list_of = require "hookperf.base.list_of"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local scalars = require "hookperf.kernel.common.scalars"
local schema = require "hookperf.base.schema"
local types = require "hookperf.types"

local C = native.C

---@class hookperf.ShownField
---@field name string
---@field is_address boolean?
---@field is_text boolean? it points to a string
---@field size integer? of a system call's argument, which is recorded as an unsigned long
---@field is_signed boolean? likewise

-- Each event that gets a kernel hook has a program of its own. More than this many are recorded.
local MOST_HOOKS = 16

---@param fields hookperf.ShownField[]
---@param time number
---@param comm string?
---@param tid integer?
---@param event string
---@param values any[]
local function print_event(fields, time, comm, tid, event, values)
  local words, object = {}, {}
  for i, field in ipairs(fields) do
    local value = values[i]
    if field.is_address and int.normalize(value) then
      value = ("0x%x"):format(value)
    end
    words[i], object[field.name] = (" %s=%s"):format(field.name, keys.text(value)), value
  end
  if native.info.prints_json then
    local line = { time = time, comm = comm, tid = tid, event = event, fields = object }
    return print(require("hookperf.report").json(line))
  end
  local head = ("%11.6f %-15s %7s %s:"):format(time / 1e9, comm or "[unknown]", tid or "", event)
  print(format.escape(head .. table.concat(words)))
end

---@param name string
---@return boolean
local function is_shown(name) return not (name:find "^common_" or name:find "^__") end

---@param sites any a `struct hp_sites *`
---@param index integer
---@return hookperf.ShownField[]
local function variables_of(sites, index)
  local site, named, plain = sites.items[index], {}, {}
  for i = 0, site.variable_count - 1 do
    local variable = site.variables[i]
    local field = { name = ffi.string(variable.name) }
    local ctype = variable.type ~= nil and types.of(variable.type)
    field.is_address = ctype and ctype.kind == "pointer"
    field.is_text = ctype and field.is_address and ctype.target.is_char
    if
      C.hp_site_fetch(
        sites,
        index,
        field.name .. (field.is_address and ":x64" or ""),
        variable.is_declared
      ) ~= nil
    then
      table.insert((ctype or variable.is_declared) and named or plain, field)
    end
  end
  return #named > 0 and named or plain
end

---@param sites any
---@param index integer
---@return hookperf.ShownField[]
local function fields_of(sites, index)
  local site = sites.items[index]
  local fields = variables_of(sites, index)
  for i = 0, site.field_count - 1 do
    local name, pointee =
      ffi.string(site.fields[i].name), scalars.pointee(ffi.string(site.fields[i].type))
    -- Of the pointers to char, only a constant one is sure to be a string and not a buffer.
    local is_text = pointee == "char" and ffi.string(site.fields[i].type):find "^const" ~= nil
    fields[#fields + 1] = is_shown(name)
        and { name = name, is_address = pointee ~= nil, is_text = is_text and name ~= "buf" }
      or nil
  end
  return fields
end

---@param spec string
---@param fields hookperf.ShownField[]
local function add_hook(spec, fields)
  local texts, reads_text = {}, false
  for i, field in ipairs(fields) do
    -- In brackets, because a field may be called `function` or `end`.
    texts[i] = (field.is_text and "str(s.fields[%q])" or "s.fields[%q]"):format(field.name)
    reads_text = reads_text or field.is_text == true
  end
  local source = "local tell, str = ...; return function(s) tell(%s.comm, %s.tid, s.event, %s) end"
  local tell = hp.user(function(comm, tid, event, ...)
    print_event(fields, hp.now(), comm, tid, event, list_of(...))
  end)
  texts[#texts + 1] = "nil"
  local function function_with(facts)
    local text = source:format(facts, facts, table.concat(texts, ", "))
    return assert(loadstring(text, "=trace"))(tell, hp.str)
  end
  if reads_text and deferring.is_possible(spec) then
    deferring.add_hooks(spec, function_with "s", function_with "s.entry")
  else
    hp.kernel(spec, function_with "s")
  end
end

--- Kernel hooks can follow pointers to strings, which a sample has only the addresses of.
---@param spec string
---@return { spec: string, fields: hookperf.ShownField[] }[] hooks none if samples have to do
local function plan_hooks(spec)
  local machine = native.has_kernel and C.hp_machine(native.run) or nil
  local search = ffi.new "struct hp_site_search"
  local sites = machine ~= nil and C.hp_sites_resolve(machine, spec, C.HP_USE_FILTER, search) or nil
  if sites == nil then
    return {}
  end
  local hooks, is_simple = {}, sites.count <= MOST_HOOKS
  for index = 0, is_simple and sites.count - 1 or -1 do
    local site = sites.items[index]
    -- Only a tracepoint's name says all that it takes to find it again.
    is_simple = is_simple and (sites.count == 1 or site.kind == C.HP_SITE_TRACEPOINT)
    local own_spec = sites.count == 1 and spec or ffi.string(site.name)
    hooks[#hooks + 1] = { spec = own_spec, fields = fields_of(sites, index) }
  end
  C.hp_sites_free(machine, sites)
  return is_simple and hooks or {}
end

local FIELD =
  schema.record({ name = schema.text }, { is_address = schema.flag, is_text = schema.flag })
local HOOKS = schema.list(schema.record { spec = schema.text, fields = schema.list(FIELD) })

---@param event hookperf.EventInfo
---@return hookperf.ShownField[]
local function recorded_fields(event)
  local info, fields = C.hp_event_info(native.run, event.index), {}
  for i = 0, info.field_count - 1 do
    local field = { name = ffi.string(info.fields[i].name) }
    local text = info.fields[i].kind == C.HP_FIELD_INTEGER and native.string(info.fields[i].type)
      or ""
    field.is_address = scalars.pointee(text) ~= nil
    if text ~= "" and event.name:find "^syscalls:" then
      field.size, field.is_signed = scalars.of_argument(text)
    end
    fields[#fields + 1] = is_shown(field.name) and field or nil
  end
  return fields
end

---@param spec string
local function print_samples(spec)
  local by_index = {}
  hp.event(spec)
  hp.on("sample", function(s)
    local index = native.stream.samples[native.stream.cursor].event
    -- The samples of the command line's other events come here too.
    if by_index[index] == nil then
      local event = events.by_index[index]
      local is_own = event_names.matches_any(event, event_names.patterns_of(spec) or {})
      by_index[index] = is_own and recorded_fields(event)
    end
    if not by_index[index] then
      return
    end
    local fields, values = {}, {}
    for _, field in ipairs(by_index[index]) do
      local value = s.fields[field.name]
      if value then
        fields[#fields + 1] = field
        values[#fields] = field.size and types.narrow(value, field.size, field.is_signed) or value
      end
    end
    print_event(fields, s.time or hp.now(), s.comm, s.tid, s.event, values)
  end)
end

---@param spec string
return function(spec)
  local hooks = notes.answer("trace " .. spec, function() return plan_hooks(spec) end, HOOKS)
  for _, hook in ipairs(hooks) do
    add_hook(hook.spec, hook.fields)
  end
  if not hooks[1] then
    print_samples(spec)
  end
end
