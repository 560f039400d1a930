--- What a kernel hook is given: the members of `s`.
local check = require "hookperf.base.check"
local pointers = require "hookperf.kernel.compiler.pointers"
local stacks = require "hookperf.kernel.compiler.stacks"
local strings = require "hookperf.kernel.compiler.strings"
local tasks = require "hookperf.kernel.compiler.tasks"
local value = require "hookperf.kernel.compiler.value"

--- What differs from one kind of event to another.
---@class hookperf.KernelEvent
---@field label string for messages
---@field name fun(code: hookperf.Code): hookperf.Value
---@field fields table<string, fun(code: hookperf.Code): hookperf.Value>? nil if they are unknown
---@field note string? why a field may be missing
---@field ip fun(code: hookperf.Code): hookperf.Word
---@field find_type fun(name: string): hookperf.CType?, string?
---@field is_frameless boolean? at a function's entry or at its return instruction
---@field shortcut hookperf.Shortcut? see live/shortcuts.lua
---@field lacks_argument boolean? see live/inlined.lua
---@field lacks_kernel_stack boolean?
---@field members table<string, fun(code: hookperf.Code): hookperf.Value>? its own, such as a span's
---@field accept (fun(code: hookperf.Code, skip: hookperf.Operation))? jumps for another event
---@field confirm (fun(code: hookperf.Code, skip: hookperf.Operation))? the same, but dearer
---@field roles table<string, boolean>? what it is to a span or a loop: see enum hp_site_role
---@field begins hookperf.Arrow? the span whose A it is
---@field ends hookperf.Arrow? and whose B
---@field loop { marks: hookperf.Tiers, number: integer }? if its function starts with one
---@field slot hookperf.MapReference? holds the program that its gate passes on to
---@field switch hookperf.MapReference? chooses among several there: see gate.lua
---@field is_linked boolean? or else its cookie does: see live/links.lua
---@field runs hookperf.MapReference? where its gate counts each time that it runs
---@field successor { chain: hookperf.MapReference, index: integer }? the next hook's gate
---@field is_preemptible boolean?
---@field all_fields table<string, true>? those of all the hook's events
---@field has_many_names boolean?
---@field effects hookperf.Effects? in place of the machine's
---@field is_muted hookperf.Value? true at the end of a call that is followed only to be saved
---@field names string[]? those, if they are not its label
---@field find_kernel_type (fun(name: string): hookperf.CType?, string?)? of a saved event
---@field global (fun(code: hookperf.Code, fact: string): hookperf.Value)? likewise
---@field is_exit boolean? of system calls
---@field owner (fun(code: hookperf.Code): hookperf.Word)? of a call; by default, its task
---@field identity (fun(code: hookperf.Code): hookperf.Word)? of a call, for its entry to save
---@field confirm_entry (fun(code: hookperf.Code, identity: any, skip: hookperf.Operation))?
---@field restate hookperf.Restater? gives a saved field as the return is to have it
---@field pairing (fun(code: hookperf.Code): hookperf.Word[])? equal at a call's entry and return
---@field has_started hookperf.Global? of a filter: its program has been in the slot
---@field verdict integer what a program returns so as to change nothing for others

---@alias hookperf.Restater fun(code: hookperf.Code, name: string, saved: hookperf.Value, ...): any

local sample = {}

local DEEPEST_NAMESPACE = 32

--- Works a value out once on each path.
---@param code hookperf.Code
---@param name any
---@param make fun(code: hookperf.Code): any
---@return any
local function once(code, name, make)
  code.known[name] = code.known[name] or make(code)
  return code.known[name]
end
sample.once = once

---@type table<string, fun(code: hookperf.Code): hookperf.Value>
local members = {}
sample.members = members

function members.task(code)
  local struct, problem = code.batch.machine.find_type "struct task_struct"
  if problem then
    code:refuse("%s", problem)
  end
  return pointers.new(code, code:ask "get_current_task", struct)
end

---@param code hookperf.Code
---@param pointer hookperf.Value
---@param path string members, with dots between
---@return hookperf.Value
local function walk(code, pointer, path)
  for name in path:gmatch "[^.]+" do
    pointer = pointers.member(code, pointer, name)
  end
  return pointer
end

--- A task's number in hookperf's PID namespace, which is not the first; 0 if it has none.
---@param code hookperf.Code
---@param path string from the running task to that one's `struct pid`
---@return hookperf.Value
local function id_in_namespace(code, path)
  local pid = walk(code, once(code, "task", members.task), path)
  local deepest, list = walk(code, pid, "level"), walk(code, pid, "numbers")
  local id, done = code:word(0), code.label()
  code:count(1, DEEPEST_NAMESPACE, 1, function(level)
    code:jump_if(level, ">", deepest.bits, done)
    local number = pointers.index(code, list, value.integer(level))
    local namespace = walk(code, number, "ns.ns.inum").bits --[[@as hookperf.Word]]
    code:move(
      id,
      code:choose(namespace, "==", code.batch.machine.namespace, walk(code, number, "nr").bits, 0)
    )
    code:jump_if(id, "~=", 0, done)
  end)
  code:add(done)
  return value.integer(id)
end

function members.tid(code)
  return code.batch.machine.namespace and id_in_namespace(code, "thread_pid")
    or value.integer(tasks.own_id(code, "pid"))
end

function members.pid(code)
  return code.batch.machine.namespace and id_in_namespace(code, "group_leader.thread_pid")
    or value.integer(tasks.own_id(code, "tgid"))
end

function members.ppid(code)
  return code.batch.machine.namespace
      and id_in_namespace(code, "real_parent.group_leader.thread_pid")
    or value.integer(walk(code, once(code, "task", members.task), "real_parent.tgid").bits)
end

function members.uid(code) return value.integer(code:narrow(code:ask "get_current_uid_gid", 32)) end

function members.gid(code)
  return value.of_width(code:compute(code:ask "get_current_uid_gid", ">>", 32), 32)
end

function members.cgroup(code) return value.of_width(code:ask "get_current_cgroup_id", 64) end

function members.cpu(code)
  return value.integer(code:narrow(code:ask "get_smp_processor_id", 32))
end

function members.time(code)
  local origin = code:load { global = code.batch.machine.origin }
  return value.of_width(code:compute(code.time, "-", origin), 64, true)
end

function members.event(code) return code.event.name(code) end

function members.ip(code) return value.of_width(code.event.ip(code), 64) end

function members.comm(code)
  local task, cell, words = code.batch.machine.task, code:gather({}, 2)
  if task then
    local first = code:load_own("task", task.comm, 8)
    words = strings.pad(code, { first, code:load_own("task", task.comm + 8, 8) })
  else
    code:ask("get_current_comm", cell, { address = cell }, 16)
  end
  return value.string(words, strings.measure(code, words), 15)
end

---@param code hookperf.Code
---@return hookperf.Word
local function pid_of(code) return once(code, "pid", members.pid).bits end

for name in pairs(stacks.MEMBERS) do
  members[name] = function(code)
    local shortcut = code.event.shortcut
    if shortcut and stacks.MEMBERS[name][shortcut.is_link and "kernel" or "user"] then
      shortcut.drop(code.batch) -- a stack starts where the thread is
    end
    return stacks.id(code, name, pid_of)
  end
end

--- One of the event's fields.
---@param code hookperf.Code
---@param name any
---@return hookperf.Value
function sample.field(code, name)
  local event = code.event
  if type(name) ~= "string" then
    code:refuse "the name of a field must be constant in kernel code"
  elseif event.fields and not event.fields[name] then
    if event.all_fields and event.all_fields[name] then
      return value.NIL
    end
    code:refuse(
      "%s has no field '%s'%s; %sits fields are: %s",
      event.label,
      name,
      check.suggest(name, event.fields),
      event.note and event.note .. "; " or "",
      check.names(event.fields)
    )
  end
  return once(code, "fields." .. name, event.fields and event.fields[name] or value.unknown)
end

function members.fields()
  return value.special(
    { get = function(code, key) return sample.field(code, value.key(key)) end },
    "s.fields is no value in kernel code; pass on its members"
  )
end

local USER_SPACE_ONLY = {
  symbol = "send s.ip to a function from hp.user, and call hp.symbolize there",
  dso = "send s.ip to a function from hp.user, and call hp.symbolize there",
  stack = "use s.stack_id, which hp.stack names in user space",
  duration = "it is for hp.span",
  entry = "it is for an hp.span that has the option `entry`",
}

---@param code hookperf.Code
---@param name any
---@return hookperf.Value
function sample.member(code, name)
  local own = code.event.members or {}
  local make = own[name] or members[name]
  if not make then
    local known = value.with(members, value.with(own, {}))
    local advice = USER_SPACE_ONLY[name]
      or code.event.fields and code.event.fields[name] and "write s.fields." .. name
    code:refuse(
      "in kernel code s has no member %s%s; it has: %s",
      check.describe(name),
      advice and " (" .. advice .. ")" or check.suggest(name, known),
      check.names(known)
    )
  end
  return once(code, name, make)
end

sample.VALUE = value.special({
  get = function(code, key)
    local name = value.key(key)
    return code:observe(tostring(name), function() return sample.member(code, name) end)
  end,
}, "s is no value in kernel code; pass on its members")

return sample
