--- A saved site as an occasion: describes it to the compiler, and gives its programs the facts of
--- the event that is being replayed.
local codec = require "hookperf.stores.codec"
local effects = require "hookperf.kernel.emulator.effects"
local facts = require "hookperf.kernel.common.facts"
local ffi = require "ffi"
local host = require "hookperf.kernel.emulator.host"
local inputs = require "hookperf.kernel.emulator.inputs"
local kept = require "hookperf.kernel.compiler.kept"
local memory = require "hookperf.kernel.emulator.memory"
local named_types = require "hookperf.kernel.common.named_types"
local packing = require "hookperf.kernel.compiler.packing"
local sample = require "hookperf.kernel.compiler.sample"
local saved_types = require "hookperf.types.saved"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

---@class hookperf.Playback: hookperf.Occasion
---@field note hookperf.SiteNote
---@field facts table<string, hookperf.Fact>
---@field types table<string, hookperf.CType|false> by the names that the saved code gave
---@field size integer of its records, up to their scraps
---@field words any that much of the present one
---@field lengths { at: integer, most: integer }[] of the strings there
---@field time number of the present one
---@field entry any what `opts.entry` has given for it
local Playback = {}
Playback.__index = Playback

local HEADER, LARGEST_RECORD = ffi.sizeof "struct hp_saved_event" / 8, 2 ^ 16
local TIME = { tags = T.INTEGER, form = shapes.forms.LONG }

---@param self hookperf.Playback
---@param shape hookperf.Shape
---@param at integer
local function find_lengths(self, shape, at)
  local layout = shapes.layout(shape)
  if shape.is_binary then
    table.insert(self.lengths, { at = at + layout.length, most = shape.capacity })
  end
  for _, member in ipairs(layout.members) do
    find_lengths(self, member.shape, at + member.at)
  end
end

---@param note hookperf.SiteNote
---@return hookperf.Playback? playback nil if no record could hold its facts
function Playback.new(note)
  local self = { note = note, facts = {}, types = {}, lengths = {}, helpers = memory.helpers }
  local type_at, at = saved_types.read(note.types), HEADER
  for _, entry in ipairs(note.facts) do
    local fact = facts.read(entry, type_at, at)
    find_lengths(self, fact.text and shapes.EMPTY or fact.shape, at)
    self.facts[fact.name], at = fact, at + facts.words(fact)
  end
  for _, entry in ipairs(note.names) do
    self.types[entry.name] = entry.type and type_at(entry.type) or false
  end
  if 8 * at >= LARGEST_RECORD then
    return nil
  end
  self.ends, self.size, self.words = note, 8 * at, ffi.new("int64_t[?]", at)
  function self.member() return self.entry end
  return setmetatable(self, Playback)
end

--- Makes a record the present one.
---@param record any a `const struct hp_saved_event *`
---@param time number
---@return boolean is_whole
function Playback:open(record, time)
  if record.size < self.size then
    return false
  end
  ffi.copy(self.words, record, self.size)
  for _, length in ipairs(self.lengths) do
    if ffi.cast("uint64_t", self.words[length.at]) > length.most then
      return false
    end
  end
  self.time = time
  memory.open(ffi.cast("const char *", record), self.size, record.size)
  return true
end

--- One of its facts, as a Lua value.
---@param name string
---@return any
function Playback:get(name)
  local fact = self.facts[name]
  return fact and (fact.text or codec.read(fact.shape, self.words + fact.at))
end

---@param self hookperf.Playback
---@param code hookperf.Code
---@param name string
---@return hookperf.Value
local function read_fact(self, code, name)
  local fact = self.facts[name]
  if not fact then
    return inputs.unsaved(code)
  elseif fact.text then
    return value.constant(fact.text)
  end
  local cell, words = code:cell(math.max(facts.words(fact), 1))
  local from, size = self.words + fact.at, 8 * facts.words(fact)
  local function perform(to)
    ffi.copy(to, from, size)
    if fact.is_lazy and to[0] == 0 then
      to[0] = T.NIL
      inputs.tell_of_memory()
    end
  end
  host.fill(code, cell, perform)
  return kept.restore(code, fact, packing.unpack(code, fact.shape, words))
end

--- A struct that was passed by value has a fact for each member that was read.
---@param self hookperf.Playback
---@param code hookperf.Code
---@param name string
---@return hookperf.Value
local function read_field(self, code, name)
  for other in pairs(self.facts) do
    if other:sub(1, #name + 1) == name .. "." then
      local function get(_, key)
        return read_field(self, code, ("%s.%s"):format(name, value.key(key)))
      end
      return value.special({ get = get }, "this field is a struct; name one of its members")
    end
  end
  return read_fact(self, code, name)
end

--- The entry's code has not looked into the structs that only the hook follows it to.
---@param self hookperf.Playback
---@param code hookperf.Code
---@return hookperf.Value
local function read_entry(self, code)
  local own, fact = code.unit.parts.entry.kept, self.facts.entry
  local pointees = value.with(own.pointees, value.with(fact and fact.pointees or {}, {}))
  local found = host.ask(code, own.shape, self.member, nil)
  return kept.restore(code, value.with(own, { pointees = pointees }), found)
end

---@param self hookperf.Playback
---@param tid hookperf.Int?
---@return boolean
local function is_target(self, tid)
  local verdict = self:get "is_target"
  if tid then
    verdict = memory.is_target(tid)
  elseif not self.note.is_for_everyone and verdict == nil then
    verdict = true
  end
  if verdict == nil then
    inputs.tell_of_memory()
  end
  return verdict or false
end

---@param self hookperf.Playback
---@param prefix string
---@return fun(name: string): hookperf.CType?, string?
local function finder(self, prefix)
  return function(name)
    local found = self.types[prefix .. name]
    if found == false then
      return nil, ("the machine that saved the file had no type '%s'"):format(name)
    end
    found = found or self.types["kernel " .. name] or named_types.find(name)
    if not found then
      inputs.tell_of_memory()
    end
    return found or nil
  end
end

---@param site hookperf.EmulatedSite
---@param unit hookperf.Unit
---@return hookperf.KernelEvent
function Playback:describe(site, unit)
  local members, fields, is_end = {}, {}, unit.identity.kind == "span" and not site.part
  for name in pairs(value.with(sample.members, { duration = is_end or nil })) do
    members[name] = function(code) return read_fact(self, code, name) end
  end
  members.fields = nil
  function members.time(code) return host.ask(code, TIME, function() return self.time end) end
  members.entry = is_end and unit.entry and function(code) return read_entry(self, code) end or nil
  for _, name in ipairs(self.note.fields) do
    fields[name] = function(code) return read_field(self, code, "fields." .. name) end
  end
  local function ask_target(code, tid)
    return host.ask(code, { tags = T.TRUE + T.FALSE }, is_target, self, { tid })
  end
  return { ---@diagnostic disable-line: missing-fields
    label = self.note.label,
    members = members,
    fields = fields,
    find_type = finder(self, ""),
    find_kernel_type = finder(self, "kernel "),
    global = function(code, name) return read_fact(self, code, name) end,
    effects = value.with(effects, { is_target = ask_target }),
  }
end

return Playback
