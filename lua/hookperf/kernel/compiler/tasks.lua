--- Which task is running, and whether a task is a target.
local numbers = require "hookperf.kernel.compiler.numbers"

---@class hookperf
---@field is_target fun(tid: integer?): boolean in kernel code: whether that task is recorded

local tasks = {}

--- The running task's id, or its process's, in the first PID namespace.
---@param code hookperf.Code
---@param member "pid"|"tgid"
---@return hookperf.Word
function tasks.own_id(code, member)
  local task = code.batch.machine.task
  if task then
    return code:load_own("task", task[member], 4)
  end
  return code:narrow(code:ask "get_current_pid_tgid", 32, false, member == "tgid" and 32 or 0)
end

--- Jumps unless a task is one of those that are recorded on this CPU.
---@param code hookperf.Code
---@param tid hookperf.Word? as the kernel numbers it; by default, the running task
---@param otherwise hookperf.Operation
function tasks.unless_target(code, tid, otherwise)
  local target = code.batch.machine.target
  code:look_up(target.scope, code:gather { 0 }, otherwise)
  code:jump_if(code:load { base = "entry", size = 4 }, "==", 0, otherwise)
  if target.kind == "tasks" then
    code:look_up(target.tasks, code:gather { tid or tasks.own_id(code, "pid") }, otherwise)
  elseif target.kind == "cgroup" and tid == 0 then
    code:jump(otherwise) -- the idle task joins no cgroup
  elseif target.kind == "cgroup" and tid then
    code:refuse "under -G, only the running task can be asked about; call hp.is_target() then"
  elseif target.kind == "cgroup" then
    local is_inside = code:ask("current_task_under_cgroup", nil, { map = target.group }, 0)
    code:jump_if(is_inside, "~=", 1, otherwise)
  end
end

--- Jumps if the running task is sure never to have been a target.
---@param code hookperf.Code
---@param otherwise hookperf.Operation
function tasks.unless_followed(code, otherwise)
  local target = code.batch.machine.target
  if target.kind == "tasks" then
    code:look_up(target.tasks, code:gather { tasks.own_id(code, "pid") }, otherwise)
  end
end

---@type table<string, hookperf.Builtin>
tasks.builtins = {}

tasks.builtins["hp.is_target"] = function(code, tid)
  return code.effects.is_target(code, tid and numbers.whole(code, tid))
end

return tasks
