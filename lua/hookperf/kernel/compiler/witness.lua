--- Looks on while a function is compiled, and has all that it reads put on a tape.
---
--- The function is compiled more than once. The first time there is no tape, and only its facts
--- and its types are learnt. Then all the facts are taken, and later passes are given those.
local facts = require "hookperf.kernel.common.facts"
local kept = require "hookperf.kernel.compiler.kept"
local packing = require "hookperf.kernel.compiler.packing"
local rehearsals = require "hookperf.kernel.compiler.rehearsals"
local saved_types = require "hookperf.types.saved"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

---@alias hookperf.Maker fun(code: hookperf.Code): hookperf.Value

---@class hookperf.SeenFact: hookperf.Fact
---@field make hookperf.Maker
---@field value hookperf.Value? once it has been taken

---@class hookperf.Witness
---@field code hookperf.Code
---@field facts table<string|integer, hookperf.SeenFact> in order and by name
---@field types hookperf.TypeWriter
---@field names table<string, hookperf.CType|false> the types that were asked for by name
---@field reads table<string, number> where the present pass has read, and its reach there
---@field tape hookperf.Tape?
local Witness = {}
Witness.__index = Witness

---@param code hookperf.Code
---@return hookperf.Witness
function Witness.new(code)
  local self = { code = code, facts = {}, types = saved_types.writer(), names = {}, reads = {} }
  return setmetatable(self, Witness)
end

---@param self hookperf.Witness
local function note_read(self)
  local position = rehearsals.position(self.code)
  self.reads[position] = math.max(self.reads[position] or 0, self.code.reach or 1)
end

--- A fact is kept as it comes out, so the reads that lead to it are of no interest.
---@param self hookperf.Witness
---@param make hookperf.Maker
---@return hookperf.Value
local function unobserved(self, make)
  local code = self.code
  local witness, effects = code.witness, code.effects
  code.witness, code.effects = nil, code.batch.machine.effects
  local found = make(code)
  code.witness, code.effects = witness, effects
  return found
end

---@param self hookperf.Witness
---@param name string
---@param make hookperf.Maker
---@param found hookperf.Value
local function learn(self, name, make, found)
  local fact = kept.new() --[[@as hookperf.SeenFact]]
  kept.admit(self.code, fact, found)
  fact.name, fact.make = name, make
  fact.text = value.text(found)
  -- A hook that runs for all tasks would take a stack at every event on the machine.
  if name:find "stack_id$" and self.code.unit.is_for_everyone then
    fact.is_lazy, fact.shape = true, shapes.join(fact.shape, { tags = value.tags.NIL })
  end
  self.facts[#self.facts + 1], self.facts[name] = fact, fact
end

---@param self hookperf.Witness
---@param fact hookperf.SeenFact
---@return hookperf.Value
local function take(self, fact)
  local code, found = self.code, unobserved(self, fact.make)
  if not fact.text then
    self.tape:put(fact.at, packing.pack(code, packing.plain(code, found), fact.shape))
  end
  return found
end

--- Gives what `make` does, and sees to it that the file has that under this name.
---@param name string
---@param make hookperf.Maker
---@return hookperf.Value
function Witness:observe(name, make)
  local fact = self.facts[name]
  if fact and fact.is_lazy then
    note_read(self)
  end
  if fact and self.tape then
    return fact.value or take(self, fact)
  end
  local found = unobserved(self, make)
  if found.special then
    local function get(_, key)
      local function member(code) return make(code).special.get(code, key) end
      return self:observe(("%s.%s"):format(name, value.key(key)), member)
    end
    return value.special({ get = get }, found.misuse)
  elseif not fact and not self.tape and name ~= "time" then
    learn(self, name, make, found)
  end
  return found
end

---@param read hookperf.Read
---@param result hookperf.Word
function Witness:see_read(read, result)
  note_read(self)
  if self.tape then
    self.tape:add_read(read, result)
  end
end

--- Stands in for the effect of that name.
---@param tid hookperf.Value?
---@return hookperf.Value
function Witness:is_target(tid)
  local ask = self.code.batch.machine.effects.is_target
  if not tid then
    return self:observe("is_target", ask)
  end
  local verdict = ask(self.code, tid)
  note_read(self)
  if self.tape then
    self.tape:add_verdict(tid.bits, value.is(verdict, value.tags.TRUE))
  end
  return verdict
end

--- The machine's, but for those that change something outside the run.
---@param replace fun(effect: function): function
---@return hookperf.Effects
function Witness:effects(replace)
  local effects = self.code.batch.machine.effects
  local own = { is_target = function(_, tid) return self:is_target(tid) end }
  for _, name in ipairs { "send", "set", "set_member", "add", "delete" } do
    own[name] = replace(effects[name])
  end
  return value.with(effects, own)
end

---@param name string
---@param found hookperf.CType?
function Witness:see_type(name, found)
  self.names[name] = found or false
  if found then
    self.types:use(found)
  end
end

--- Gives each fact its place after so many words.
---@param at integer
---@return integer words in all
function Witness:lay_out(at)
  for _, fact in ipairs(self.facts) do
    fact.at, at = at, at + facts.words(fact)
  end
  return at
end

--- Takes the facts, and from here on keeps what is read.
---@param tape hookperf.Tape
function Witness:start(tape)
  self.tape = tape
  for _, fact in ipairs(self.facts) do
    if fact.is_lazy then
      tape:put(fact.at, { 0, 0 })
    else
      fact.value = take(self, fact)
    end
  end
  local pid, tid, cgroup = self.facts.pid, self.facts.tid, self.facts.cgroup
  tape:put_task(pid.value.bits, tid.value.bits, cgroup and cgroup.value.bits or 0)
end

--- Adds the facts and the types to a site's note.
---@param note table
function Witness:describe(note)
  note.facts, note.names = {}, {}
  for i, fact in ipairs(self.facts) do
    note.facts[i] = facts.write(fact, self.types)
  end
  for i, name in ipairs(shapes.names(self.names)) do
    local found = self.names[name]
    note.names[i] = { name = name, type = found and self.types:add(found) or nil }
  end
  note.types = self.types.list
end

return Witness
