--- `hp.save_memory`. The modules attach afresh and go over the blocked threads, while this stands
--- between them and hookperf, and keeps all that they are told.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local memory = require "hookperf.runtimes.memory"
local native = require "hookperf.runtime.native"
local output = require "hookperf.runtime.output"
local runtimes = require "hookperf.runtimes"
local saved = require "hookperf.runtimes.saved"

local C = native.C

---@class hookperf.RuntimeWitness
---@field processes table<integer, hookperf.SavedProcess> by pid, as are the next two
---@field walks table<integer, hookperf.SavedCall[]>
---@field steps table<integer, hookperf.SavedCall[]>
---@field originals table<hookperf.Runtime, table<string, any>>
local Witness = {}
Witness.__index = Witness

local THREAD_MEMBERS = { "pointer", "pc", "sp", "fp", "link", "is_in_call", "is_generated" }
local LAST_REGISTER = 32

--- Each page is read only once, so the file has the very bytes that the modules saw.
---@param process hookperf.Process
---@param number integer
---@return string|false
function Witness:page(process, number)
  local pages = self.processes[process.pid].pages
  if pages[number] == nil then
    local bytes = memory.live(process, number)
    pages[number] = bytes and ffi.string(bytes, memory.PAGE) or false
  end
  return pages[number]
end

--- The methods' answers are kept, and not the memory that those were worked out from.
---@param pid integer
---@param file hookperf.RuntimeFile
---@return hookperf.RuntimeFile
function Witness:file(pid, file)
  if not self.processes[pid] then
    self.processes[pid] = { pid = pid, files = {}, threads = {}, pages = {} }
    self.walks[pid], self.steps[pid] = {}, {}
  end
  local files, watched = self.processes[pid].files, {}
  local is_known = files[1] and files[#files].base == file.base -- by another module
  files[#files + 1] = not is_known and { path = file.path, base = file.base, answers = {} } or nil
  local answers = files[#files].answers
  for name, member in pairs(file) do
    watched[name] = member
    if type(member) == "function" then
      answers[name] = answers[name] or {}
      watched[name] = function(_, argument, other)
        local function ask() return { member(file, argument, other) } end
        local answer = memory.with(memory.live, ask)
        answers[name][tostring(argument)] = answer
        return unpack(answer)
      end
    end
  end
  return watched
end

---@param thread hookperf.RuntimeThread
---@return hookperf.SavedCall
local function call_of(thread)
  local members = {}
  for _, name in ipairs(THREAD_MEMBERS) do
    members[name] = thread[name]
  end
  return { members = members }
end

--- A stack is kept among the pages.
---@param step function
---@param thread hookperf.RuntimeThread
---@param constants table
---@return any pc
---@return any sp
---@return any fp
function Witness:step(step, thread, constants)
  local call, watched = call_of(thread), setmetatable({}, { __index = thread })
  call.registers = {}
  for number = 0, LAST_REGISTER do
    call.registers[number + 1] = thread:register(number)
  end
  function watched.stack(_, address)
    local word = thread:stack(address)
    if word then
      thread:read(address)
    end
    return word
  end
  table.insert(self.steps[thread.process.pid], call)
  local pc, sp, fp = step(watched, constants)
  call.caller = { int.normalize(pc) or false, int.normalize(sp) or false }
  return pc, sp, fp
end

---@param runtime hookperf.Runtime
function Witness:watch(runtime)
  if self.originals[runtime] then
    return
  end
  local attach, walk, step = runtime.attach, runtime.walk, runtime.step
  self.originals[runtime] = { attach = attach, walk = walk, step = step }
  function runtime.attach(process, file) return attach(process, self:file(process.pid, file)) end
  if walk then
    function runtime.walk(thread, constants)
      table.insert(self.walks[thread.process.pid], call_of(thread))
      walk(thread, constants)
    end
  end
  if step then
    function runtime.step(thread, constants) return self:step(step, thread, constants) end
  end
end

--- Takes a census of the target, and leaves the modules as they were.
---@return any threads a `const struct hp_threads *`
function Witness:take_census()
  runtimes.before_attach = function(runtime) self:watch(runtime) end
  local found = memory.with(
    function(process, number) return self:page(process, number) end,
    function() return native.reenter(C.hp_threads, native.run, true) end
  )
  runtimes.before_attach = nil
  for runtime, own in pairs(self.originals) do
    runtime.attach, runtime.walk, runtime.step = own.attach, own.walk, own.step
  end
  return found
end

--- A step is of the thread whose stack pointer is the nearest below it. The unwinder may have made
--- several attempts, each from the innermost frame on, and the last one counts.
---@param steps hookperf.SavedCall[]
---@param by_sp table<integer, hookperf.SavedThread>
local function hand_out(steps, by_sp)
  for _, step in ipairs(steps) do
    local own, nearest = step.members, 0
    for sp in pairs(by_sp) do
      nearest = sp <= own.sp and sp > nearest and sp or nearest
    end
    local thread = by_sp[nearest] or { steps = {} }
    for _, earlier in ipairs(thread.steps) do
      local other = earlier.members
      if other.sp > own.sp or other.sp == own.sp and other.pc == own.pc then
        thread.steps = {}
      end
    end
    table.insert(thread.steps, step)
  end
end

---@param process hookperf.SavedProcess
---@param found any a `const struct hp_threads *`
function Witness:add_threads(process, found)
  local by_sp = {}
  for i = 0, found.count - 1 do
    local item = found.items[i]
    if item.pid == process.pid and item.sp ~= 0 then
      local thread = { tid = item.tid, comm = native.string(item.comm), steps = {} }
      process.threads[#process.threads + 1], by_sp[int.unsigned(item.sp)] = thread, thread
    end
  end
  for _, walk in ipairs(self.walks[process.pid]) do
    local thread = by_sp[walk.members.sp] or {}
    thread.walk = walk
  end
  hand_out(self.steps[process.pid], by_sp)
end

---@param path string
---@return true? ok
---@return string? reason
return function(path)
  local file, problem = output.open_private(check.text(path, "hp.save_memory: the path"))
  if not file then
    return nil, problem
  end
  local witness = setmetatable({ processes = {}, walks = {}, steps = {}, originals = {} }, Witness)
  local found, processes = witness:take_census(), {}
  for _, process in pairs(witness.processes) do
    witness:add_threads(process, found)
    processes[#processes + 1] = process.threads[1] and process or nil
  end
  if not next(witness.processes) then
    return nil, "there is no memory to save, as no runtime's module is for a file of the target; "
      .. "give yours with -s"
  elseif not processes[1] then
    return nil, "there is no memory to save, as no thread is blocked; have the program wait"
  end
  table.sort(processes, function(a, b) return a.pid < b.pid end)
  file:write(saved.encode { arch = ffi.string(C.hp_arch(native.run)), processes = processes })
  local committed, why_not = file:commit()
  return committed and true, why_not
end
