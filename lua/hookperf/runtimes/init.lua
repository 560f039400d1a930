--- `hp.runtime`: the modules, and the processes that each is attached to. See docs/runtimes.md.
local calls = require "hookperf.runtime.calls"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local int = require "hookperf.base.int"
local memory = require "hookperf.runtimes.memory"
local names = require "hookperf.runtimes.names"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"
local threads = require "hookperf.runtimes.threads"
local tls = require "hookperf.runtimes.tls"

local C, run = native.C, native.run

---@class hookperf.RuntimeFile
---@field path string
---@field name string its last part
---@field base integer the address of its first byte
---@field symbol fun(self: hookperf.RuntimeFile, name: string): integer?, integer? address and size
---@field thread_local fun(self: hookperf.RuntimeFile, name: string|integer): any, integer?
---@field stack_top fun(self: hookperf.RuntimeFile): integer of its process's main thread
---@field distrust fun(self: hookperf.RuntimeFile, address: integer, size: integer)

---@class hookperf.Runtime
---@field name string
---@field files string[]
---@field attach fun(process: hookperf.Process, file: hookperf.RuntimeFile): any, string?
---@field walk fun(thread: hookperf.RuntimeThread, constants: table)?
---@field step (fun(thread: hookperf.RuntimeThread, constants: table): any, any, any)?
---@field describe fun(process: hookperf.Process, constants: table, a: any, b: any): ...
---@field hook hookperf.Hook?

--- A runtime in one process, and in those that it forks.
---@class hookperf.RuntimeAttachment
---@field runtime hookperf.Runtime
---@field path string
---@field index integer of that file, as C knows it
---@field constants table
---@field process hookperf.Process the first of those
---@field key any by which the kernel knows them, if it walks them

--- What is kept of one of those processes.
---@class hookperf.Visit
---@field attachment hookperf.RuntimeAttachment
---@field process hookperf.Process
---@field known table<any, table<any, any[]>> the addresses of frames, by their two words
---@field count integer
---@field sink hookperf.FrameSink?
---@field thread hookperf.RuntimeThread? serves for all its steps

local runtimes = {}

--- Whether the module that is being added is one of hookperf's.
runtimes.is_shipping = false

--- If set, it is called with each module that is about to be given a file.
---@type fun(runtime: hookperf.Runtime)?
runtimes.before_attach = nil

local point = hooks.new_point "runtime"

local MOST_RECENT = 1024

--- By number. One lasts while a process has a visit, or while it is recent, since a fork may be
--- first seen after its parent has ended.
---@type table<integer, hookperf.RuntimeAttachment>, hookperf.RuntimeAttachment[]
local attachments, recent = setmetatable({}, { __mode = "v" }), {} -- luacheck: ignore 241
---@type table<integer, table<integer, hookperf.Visit>> by pid and attachment
local visits = {}

---@return table
local function kernel_walks() return require "hookperf.kernel.live.walks" end

---@param hook any
function point.on_change(hook)
  if hook.live and not runtimes.is_shipping then
    native.shared.own_runtimes = native.shared.own_runtimes + 1
  end
  if package.loaded["hookperf.kernel.live.walks"] then
    kernel_walks().follow(hook.runtime)
  end
end

local MEMBERS = { name = "string", files = "table", attach = "function", describe = "function" }
MEMBERS.walk, MEMBERS.step = "function", "function"

---@param definition hookperf.Runtime
---@return hookperf.HookHandle
function runtimes.add(definition)
  local runtime =
    check.options(check.type(definition, "table", "hp.runtime: the module"), MEMBERS, "hp.runtime")
  for _, name in ipairs { "name", "files", "attach", "describe" } do
    if not runtime[name] then
      check.fail("hp.runtime: '%s' is missing", name)
    end
  end
  if not runtime.walk and not runtime.step then
    check.fail "hp.runtime: give 'walk' or 'step', or both"
  end
  for _, glob in ipairs(runtime.files) do
    check.text(glob, "hp.runtime: each of 'files'")
  end
  runtime.hook =
    { point = point, script = scripts.current(), name = runtime.name, runtime = runtime }
  function runtime.hook.fn(fn, ...) return fn(...) end
  return hooks.add(runtime.hook)
end

---@param name string
---@return boolean
function runtimes.has(name) return point.named[name] ~= nil end

--- Calls into a module. A fault switches that off.
---@param runtime hookperf.Runtime
---@param is_nested boolean within another hook's call, whose limits it shares
---@param fn function
---@param ... any
local function protect(runtime, is_nested, fn, ...)
  local ok, problem
  if is_nested then
    ok, problem = xpcall(fn, calls.handler, ...)
  else
    ok, problem = calls.protect(runtime.hook, fn, ...)
  end
  if not ok then
    local running = scripts.running
    calls.fail(runtime.hook --[[@as hookperf.Hook]], problem)
    scripts.running = running
  end
end

runtimes.protect = protect

local said = {}

--- What a module has read may be in it, so it is escaped.
---@param format string
---@param ... any
local function say_once(format, ...)
  local text = format:format(...)
  if not said[text] then
    said[text] = true
    native.notice("%s", require("hookperf.base.format").escape(text))
  end
end

runtimes.say_once = say_once

---@param pid integer
---@param number integer
---@return hookperf.Visit
local function visit_of(pid, number)
  visits[pid] = visits[pid] or {}
  if not visits[pid][number] then
    local first = attachments[number].process
    local process = pid == first.pid and first or memory.process(pid, first)
    visits[pid][number] =
      { attachment = attachments[number], process = process, known = {}, count = 0 }
  end
  return visits[pid][number]
end

---@param process hookperf.Process
---@param path string
---@return hookperf.RuntimeFile
local function file_of(process, path)
  local file = { path = path, name = path:match "[^/]*$", base = tonumber(C.hp_file_base(run)) }
  function file.symbol(_, name)
    local found = C.hp_file_symbol(run, check.text(name, "file:symbol: the name"))
    return found ~= nil and tonumber(found.address) or nil,
      found ~= nil and tonumber(found.size) or nil
  end
  function file.thread_local(_, name)
    if type(name) == "number" then
      local offset = check.integer(name, 0, 2 ^ 31, "file:thread_local: the offset")
      return tls.find(process, file.base, offset)
    end
    local found = C.hp_file_symbol(run, check.text(name, "file:thread_local: the name"))
    if found == nil then
      return nil
    end
    local size = tonumber(found.size)
    local variable = tls.find(process, file.base, tonumber(found.address) --[[@as integer]])
    return variable, variable and size or nil
  end
  function file.stack_top() return tonumber(C.hp_process_stack_top(process.pid)) end
  function file.distrust(_, address, size)
    C.hp_file_distrust(
      run,
      check.integer(address, 0, 2 ^ 53, "file:distrust: the address"),
      check.integer(size, 0, 2 ^ 53, "file:distrust: the size")
    )
  end
  return file
end

---@param runtime hookperf.Runtime
local function tell_of_copies(runtime)
  local event = native.string(C.hp_runtime_unwalked_event(run))
  if event then
    local remedy = "for those, use --call-graph auto without a size, or `stack` in hookperf trace"
    say_once("%s has copied stacks, without %s's functions; %s", event, runtime.name, remedy)
  end
end

--- The kernel forgets the processes that it has not walked for longest, and those may only be idle.
local function remind_kernel()
  for _, of_process in pairs(visits) do
    for number, visit in pairs(of_process) do
      local attachment = visit.attachment
      if attachment.key and attachment.runtime.hook.live then
        kernel_walks().add(attachment.runtime, attachment.key, number, attachment.constants)
      end
    end
  end
end

---@param runtime hookperf.Runtime
---@param file any a `const struct hp_mapped_file *`
---@param path string
local function attach(runtime, file, path)
  local process = memory.process(file.pid)
  calls.allow_long_call()
  local constants, why_not = runtime.attach(process, file_of(process, path))
  if constants == false and C.hp_runtime_postpone(run) then
    return
  elseif not constants then
    -- What was read of a process that has ended meanwhile says nothing.
    if why_not and C.hp_process_key(file.pid) == file.key then
      say_once("%s: %s, so its stacks have only native frames", path, why_not)
    end
    return
  end
  check.type(constants, "table", "attach: the constants")
  local number = C.hp_runtime_attach(run, runtime.walk ~= nil, runtime.step ~= nil)
  local attachment =
    { runtime = runtime, path = path, index = file.index, constants = constants, process = process }
  attachments[number], recent[number % MOST_RECENT + 1] = attachment, attachment
  visit_of(file.pid, number)
  if number % MOST_RECENT == 0 then
    remind_kernel()
  end
  if not runtime.walk or file.is_only_read then
    return
  elseif C.hp_runtime_can_walk() then
    attachment.key = file.key
    kernel_walks().add(runtime, file.key, number, constants)
    tell_of_copies(runtime)
  else
    say_once("as root, the stacks would also have the functions of %s", runtime.name)
  end
end

---@param runtime hookperf.Runtime
---@param name string
---@return boolean
local function wants(runtime, name)
  for _, glob in ipairs(runtime.files) do
    if C.hp_glob_matches(glob, name) then
      return true
    end
  end
  return false
end

--- The modules that are live, or those of them that are for a file.
---@param file_name string?
---@return hookperf.Runtime[]
function runtimes.all(file_name)
  local list = {}
  for _, hook in ipairs(point.hooks) do
    local runtime = hook.runtime --[[@as hookperf.Runtime]]
    list[#list + 1] = (not file_name or wants(runtime, file_name)) and runtime or nil
  end
  return list
end

---@param file any a `const struct hp_mapped_file *`
---@param path string that file's
---@param is_nested boolean
---@return boolean is_wanted
function runtimes.attach(file, path, is_nested)
  local wanting = runtimes.all(path:match "[^/]*$")
  for _, runtime in ipairs(wanting) do
    if runtimes.before_attach then
      runtimes.before_attach(runtime)
    end
    if not file.is_forecast then
      protect(runtime, is_nested, attach, runtime, file, path)
    elseif runtime.walk and C.hp_runtime_can_walk() then
      protect(runtime, is_nested, kernel_walks().prepare, runtime)
    end
  end
  return wanting[1] ~= nil
end

---@param pid integer
function runtimes.forget(pid) visits[pid] = nil end

---@param attachment hookperf.RuntimeAttachment
---@param visit hookperf.Visit
---@return hookperf.FrameSink
local function sink_for(attachment, visit)
  visit.sink = visit.sink
    or {
      frame = function(a, b) names.emit(attachment, visit, a, b) end,
      entered = function(address) C.hp_runtime_emit_position(run, address) end,
    }
  return visit.sink
end

---@param attachment hookperf.RuntimeAttachment
---@param walked any a `const struct hp_walked *`
local function describe(attachment, walked)
  local visit = visit_of(walked.pid, walked.attachment)
  local sink = sink_for(attachment, visit)
  C.hp_runtime_emit(run, attachment.index)
  if walked.blocked ~= nil then
    local thread = threads.new {
      process = visit.process,
      sink = sink,
      pointer = int.unsigned(walked.blocked.pointer),
      pc = int.unsigned(walked.blocked.pc),
      sp = int.unsigned(walked.blocked.sp),
    }
    return threads.walk(attachment.runtime.walk --[[@as function]], thread, attachment.constants)
  end
  local words = walked.words
  for i = 0, walked.count - 2, 2 do
    if ffi.cast("int64_t", words[i]) == C.HP_WALK_ENTERED then
      sink.entered(words[i + 1])
    else
      sink.frame(int.unsigned(words[i]), int.unsigned(words[i + 1]))
    end
  end
end

---@param attachment hookperf.RuntimeAttachment
---@param step any a `struct hp_step *`
local function take_steps(attachment, step)
  local visit = visit_of(step.pid, step.attachment)
  local thread = visit.thread
    or threads.new { process = visit.process, sink = sink_for(attachment, visit) }
  local take, constants = assert(attachment.runtime.step), attachment.constants
  visit.thread = thread
  repeat
    threads.begin_step(thread, step)
    local pc, sp, fp = take(thread, constants)
    if pc and sp then
      step.pc, step.sp, step.fp, step.outcome = pc, sp, fp or step.fp, C.HP_STEP_TAKEN
    else
      step.outcome = pc == 0 and C.HP_STEP_IS_ROOT
        or pc == false and C.HP_STEP_IS_LOST
        or C.HP_STEP_DECLINED
    end
  until not C.hp_step_finish(step)
  threads.end_steps(thread)
end

---@param fn function
---@return fun(request: any, is_nested: boolean)
local function for_attachment(fn)
  return function(request, is_nested)
    local attachment = attachments[request.attachment]
    if attachment and attachment.runtime.hook.live then
      protect(attachment.runtime, is_nested, fn, attachment, request)
    end
  end
end

runtimes.describe, runtimes.step = for_attachment(describe), for_attachment(take_steps)

return runtimes
