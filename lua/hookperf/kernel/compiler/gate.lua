--- The program that is attached to an event. It tests the task, and passes on to whichever program
--- is in its slot, so that a reload can put another there between one event and the next.
local structs = require "hookperf.kernel.compiler.structs"
local tasks = require "hookperf.kernel.compiler.tasks"
local tiers = require "hookperf.kernel.compiler.tiers"

local gate = {}

--- Ends a program, or hands the event on to the next hook's gate.
---@param code hookperf.Code
---@param verdict hookperf.Word
function gate.leave(code, verdict)
  local successor = code.event.successor
  if successor then
    code:tail_call(successor.chain, successor.index)
  end
  code:add { op = "exit", inputs = { verdict } }
end

local RELAY_IDLE, RELAY_DROPS = 0, 1

--- Where a relay has asked, it takes the verdict, and the sample goes on to other events. See
--- src/bpf/load/relay.h.
---@param code hookperf.Code
---@param verdict hookperf.Word
function gate.tell_relay(code, verdict)
  local done = code.label()
  code:jump_if(verdict, "~=", 0, done)
  code:look_up(code.batch.machine.verdict, code:gather { 0 }, done)
  code:jump_if(code:load { base = "entry" }, "==", RELAY_IDLE, done)
  code:store({ base = "entry" }, RELAY_DROPS)
  code:move(verdict, 1)
  code:add(done)
end

--- A function may start with a loop, which passes its entry at each turn. So each jump back marks
--- the call, and the entry takes such a mark for a turn.
---@param code hookperf.Code
---@param skip hookperf.Operation
local function tell_turns_from_calls(code, skip)
  local roles, loop = code.event.roles or {}, code.event.loop
  ---@cast loop -nil
  local call = code.event.pairing(code)
  local thread = call[2] or code:ask "get_current_task"
  local key = code:gather { loop.number, thread, call[1], call[3] or 0 }
  local is_turn, is_unmarked = code:word(0), code.label()
  if roles.leaves_loop or roles.heads_loop then
    tiers.look_up(code, loop.marks, key, is_unmarked)
    tiers.delete(code, loop.marks, key)
    code:move(is_turn, roles.leaves_loop and 0 or 1)
    code:add(is_unmarked)
  end
  if roles.loops_back then
    local failure = tiers.put(code, loop.marks, key, key, tiers.ANY)
    tiers.count_failure(code, failure, code.batch.machine.losses.unsaved_spans)
  end
  code:jump_if(is_turn, "~=", 0, skip)
end

--- A call that began in the target ends there too, on whichever CPU and in whichever cgroup.
---@param event hookperf.KernelEvent
---@return boolean
function gate.is_for_followed(event)
  local roles = event.roles
  return event.ends ~= nil or roles ~= nil and not (roles.begins or roles.heads_loop)
end

---@param code hookperf.Code
---@param skip hookperf.Operation
local function test_task(code, skip)
  if gate.is_for_followed(code.event) then
    tasks.unless_followed(code, skip)
  else
    tasks.unless_target(code, nil, skip)
  end
end

--- While the kernel serves a uprobe, these members lead from the task to its offset in its file.
local TO_OFFSET = {
  { "task_struct", "utask" },
  { "uprobe_task", "vaddr" },
  { "uprobe_dispatch_data", "tu" },
  { "trace_uprobe", "offset" },
}

---@param machine hookperf.Machine
---@return boolean
function gate.can_switch(machine)
  for _, step in ipairs(TO_OFFSET) do
    local struct = machine.find_type("struct " .. step[1])
    if not (struct and struct.members[step[2]]) then
      return false
    end
  end
  return true
end

--- The gate of several sites that are on one event. Its `switch` leads from the offset of a trap to
--- two halves of a word: the index of a slot, and whether that site is for followed tasks.
---@param code hookperf.Code
local function write_switch(code)
  local skip, passes, is_for_followed = code.label(), code.label(), code.label()
  local word = code:ask "get_current_task"
  for _, step in ipairs(TO_OFFSET) do
    word = structs.read(code, word, step[1], step[2])
  end
  code:look_up(code.event.switch, code:gather { word }, skip)
  local index = code:load { base = "entry", size = 4 }
  if not code.unit.is_for_everyone then
    code:jump_if(code:load { base = "entry", offset = 4, size = 4 }, "~=", 0, is_for_followed)
    tasks.unless_target(code, nil, skip)
    code:jump(passes)
    code:add(is_for_followed)
    tasks.unless_followed(code, skip)
    code:add(passes)
  end
  code:tail_call(code.event.slot, index)
  code:add(skip)
  gate.leave(code, 0)
end

---@param code hookperf.Code
function gate.write(code)
  local event, skip = code.event, code.label()
  if event.switch then
    return write_switch(code)
  end
  if event.runs then
    code:look_up(event.runs, code:gather { 0 }, skip)
    code:add_atomically({ base = "entry" }, 1)
  end
  if event.accept then
    event.accept(code, skip)
  end
  if not code.unit.is_for_everyone then
    test_task(code, skip)
  end
  if event.confirm then
    event.confirm(code, skip)
  end
  if event.loop then
    tell_turns_from_calls(code, skip)
  end
  local index = event.is_linked and code:ask("get_attach_cookie", nil, code.context)
  code:tail_call(event.slot, index or 0)
  if event.has_started then
    -- A filter's event opens before its script has been compiled. Until then nothing passes.
    code:jump_if(code:load { global = event.has_started }, "~=", 0, skip)
    local verdict = code:word(0)
    gate.tell_relay(code, verdict)
    gate.leave(code, verdict)
  end
  code:add(skip)
  gate.leave(code, event.verdict)
end

return gate
