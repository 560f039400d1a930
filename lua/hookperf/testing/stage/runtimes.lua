--- Runs the modules of `hp.runtime` on saved memory.
local check = require "hookperf.base.check"
local copy_of = require "hookperf.base.copy_of"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local load_shipped = require "hookperf.loader.runtimes"
local memory = require "hookperf.runtimes.memory"
local names = require "hookperf.runtimes.names"
local native = require "hookperf.runtime.native"
local runtimes = require "hookperf.runtimes"
local saved = require "hookperf.runtimes.saved"
local scribbles = require "hookperf.testing.stage.scribbles"
local threads = require "hookperf.runtimes.threads"

--- One run of the modules over one saved process.
---@class hookperf.Trial
---@field saved hookperf.SavedProcess
---@field pages table<string, hookperf.PageSource> for each of "attach", "walk" and "describe"
---@field tell fun(text: string, ...: any)

--- A thread, with what one module has found in it.
---@class hookperf.Finding
---@field [integer] hookperf.Int[] the two words of each frame
---@field partial true?

local stage = {}

local tell = runtimes.say_once

local word = ffi.new "uint64_t[1]" ---@type any

--- As it would come out of the kernel, or of the unwinder.
---@param value any
---@return hookperf.Int
local function as_word(value)
  word[0] = value
  return int.unsigned(word[0])
end

---@type table<hookperf.Runtime, hookperf.Walker>
local walkers = {}

--- Raises if the kernel's compiler would refuse a module's walk.
function stage.compile_walks()
  for _, runtime in ipairs(runtimes.all()) do
    if runtime.walk and not walkers[runtime] then
      walkers[runtime] = require "hookperf.kernel.emulator.walks"(runtime)
    end
  end
end

--- Calls a module that is live, with the limits of a recording.
---@param trial hookperf.Trial
---@param phase string
---@param runtime hookperf.Runtime
---@param fn function
local function call(trial, phase, runtime, fn)
  if runtime.hook.live then
    memory.with(trial.pages[phase], function() runtimes.protect(runtime, false, fn) end)
  end
end

---@param trial hookperf.Trial
---@param given hookperf.SavedFile
---@return hookperf.RuntimeFile
local function file_of(trial, given)
  local file = { path = given.path, name = given.path:match "[^/]*$", base = given.base }
  for method, answers in pairs(given.answers) do
    file[method] = function(_, argument)
      if not answers[tostring(argument)] then
        trial.tell("file:%s(%s) was not saved, and gives nil", method, check.describe(argument))
      end
      return unpack(answers[tostring(argument)] or {}, 1, 2)
    end
  end
  return file
end

---@param trial hookperf.Trial
---@param runtime hookperf.Runtime
---@param file hookperf.SavedFile
---@return hookperf.RuntimeAttachment?
local function attach(trial, runtime, file)
  local process = memory.process(trial.saved.pid)
  local constants, why_not = runtime.attach(process, file_of(trial, file))
  if not constants then
    return why_not and trial.tell("%s: %s", file.path, why_not)
  end
  check.type(constants, "table", "attach: the constants")
  if runtime.walk then
    require("hookperf.kernel.compiler.walks").entry_of(walkers[runtime], 0, constants)
  end
  return { runtime = runtime, path = file.path, constants = constants, process = process }
end

---@param trial hookperf.Trial
---@return hookperf.RuntimeAttachment[]
local function attach_all(trial)
  local attachments = {}
  for _, file in ipairs(trial.saved.files) do
    local name = file.path:match "[^/]*$"
    load_shipped(name)
    stage.compile_walks()
    for _, runtime in ipairs(runtimes.all(name)) do
      call(trial, "attach", runtime, function()
        attachments[#attachments + 1] = attach(trial, runtime, file)
      end)
    end
  end
  return attachments
end

---@param process hookperf.Process
---@param given hookperf.SavedCall
---@param finding hookperf.Finding
---@return hookperf.RuntimeThread
local function thread_of(process, given, finding)
  local sink = { entered = as_word }
  function sink.frame(a, b) table.insert(finding, { as_word(a), as_word(b) }) end
  local thread = copy_of(given.members, { process = process, sink = sink })
  function thread.register(_, number) return (given.registers or {})[number + 1] or 0 end
  function thread.stack(_, address)
    local bytes = given.registers and address % 8 == 0 and process:bytes(address, 8)
    return bytes and int.unsigned(ffi.cast("const uint64_t *", bytes)[0]) or nil
  end
  return threads.new(thread)
end

--- The native frames between the steps are not saved. So a step that finds another caller than it
--- did then has left the known stack, and only the module itself can say what follows.
---@param attachment hookperf.RuntimeAttachment
---@param process hookperf.Process
---@param steps hookperf.SavedCall[]
---@param finding hookperf.Finding
local function take_steps(attachment, process, steps, finding)
  local step = steps[1] ---@type hookperf.SavedCall?
  for count = 1, threads.MOST_FRAMES + #steps do
    if not step then
      break
    end
    local thread = thread_of(process, step, finding)
    local pc, sp, fp = attachment.runtime.step(thread, attachment.constants)
    local caller, own = step.caller or {}, step.members
    if caller[1] == (int.normalize(pc) or false) and caller[2] == (int.normalize(sp) or false) then
      step = steps[count + 1]
    else
      local members = { pointer = own.pointer, link = own.link, is_in_call = true }
      members.pc, members.sp = as_word(pc or 0), as_word(sp or 0)
      members.fp = as_word(fp or own.fp or 0)
      step = pc and sp and pc ~= 0 and { members = members, registers = step.registers } or nil
      finding.partial = true
    end
  end
end

---@param trial hookperf.Trial
---@param attachment hookperf.RuntimeAttachment
---@param process hookperf.Process
---@param thread hookperf.SavedThread
---@return hookperf.Finding
local function find_frames(trial, attachment, process, thread)
  local runtime, finding = attachment.runtime, {}
  call(trial, "walk", runtime, function()
    if runtime.step then
      take_steps(attachment, process, thread.steps, finding)
    end
    if runtime.walk and thread.walk then
      local walked = thread_of(process, thread.walk, finding)
      threads.walk(runtime.walk --[[@as function]], walked, attachment.constants)
    elseif runtime.walk then
      trial.tell "no module had attached, so the threads' registers were not saved"
    end
  end)
  return finding
end

---@param trial hookperf.Trial
---@param attachments hookperf.RuntimeAttachment[]
---@param is_fork boolean? the modules start with an empty `process.state`
---@return hookperf.TestThread[]
local function read_threads(trial, attachments, is_fork)
  local list = {}
  for i, thread in ipairs(trial.saved.threads) do
    list[i] = { pid = trial.saved.pid, tid = thread.tid, comm = thread.comm, stack = {} }
  end
  for _, attachment in ipairs(attachments) do
    local process = is_fork and memory.process(trial.saved.pid) or attachment.process
    for i, thread in ipairs(trial.saved.threads) do
      local finding, stack = find_frames(trial, attachment, process, thread), list[i].stack
      list[i].partial = list[i].partial or finding.partial
      call(trial, "describe", attachment.runtime, function()
        for _, words in ipairs(finding) do
          for _, frame in ipairs(names.describe(attachment, process, words[1], words[2])) do
            stack[#stack + 1] = frame
          end
        end
      end)
    end
  end
  return list
end

---@param path any
---@return hookperf.SavedProcess[]
local function processes_in(path)
  local contents = saved.read(check.text(path, "the path"))
  if contents.arch ~= ffi.string(native.C.hp_arch(native.run)) then
    tell("%s was saved on %s, but hp.arch is this machine's", path, contents.arch)
  end
  return contents.processes
end

---@param path string
---@return hookperf.TestThread[]
function stage.stacks(path)
  local list = {}
  for _, process in ipairs(processes_in(path)) do
    local function page(_, number)
      if process.pages[number] == nil then
        tell("a module reads memory that %s lacks; save that again with this module", path)
      end
      return process.pages[number]
    end
    local pages = { attach = page, walk = page, describe = page }
    local trial = { saved = process, pages = pages, tell = tell }
    for _, thread in ipairs(read_threads(trial, attach_all(trial))) do
      list[#list + 1] = thread
    end
  end
  return list
end

local PHASES = { "attach", "walk", "describe" } -- a `step` counts as a walk
-- By turns, from which call on the memory is wrong. To attach takes by far the longest.
local TURNS = { "walk", "describe", "walk", "describe", "walk", "describe", "walk", "attach" }

---@param process hookperf.SavedProcess
---@param rounds integer
local function scribble_over(process, rounds)
  local board = scribbles.new(process.pages)
  local trial = { saved = process, pages = {}, tell = tell }
  for _, phase in ipairs(PHASES) do
    trial.pages[phase] = board:surveyor(phase)
  end
  local attachments = attach_all(trial)
  if not attachments[1] then
    return
  end
  read_threads(trial, attachments, true)
  function trial.tell() end
  for round = 1, rounds do
    local first = TURNS[(round - 1) % #TURNS + 1]
    local scribbled, changes = board:scribble(first, round)
    local source, modules = board.clean, #runtimes.all()
    for _, phase in ipairs(PHASES) do
      source = phase == first and scribbled or source
      trial.pages[phase] = source
    end
    read_threads(trial, first == "attach" and attach_all(trial) or attachments, first ~= "attach")
    if #runtimes.all() < modules then
      return tell("that was in round %d, which before `%s` had written %s", round, first, changes)
    end
  end
end

---@param path string
---@param rounds integer?
function stage.scribble(path, rounds)
  rounds = check.integer(rounds or 1000, 1, 2 ^ 31, "the number of rounds")
  for _, process in ipairs(processes_in(path)) do
    scribble_over(process, rounds)
  end
end

return stage
