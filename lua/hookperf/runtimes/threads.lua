--- The `thread` that `walk` and `step` get in user space. The kernel's is in compiler/walks.lua.
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local thread_locals = require "hookperf.kernel.common.thread_locals"

local C = native.C

--- Where a thread's frames go.
---@class hookperf.FrameSink
---@field frame fun(a: hookperf.Int, b: hookperf.Int)
---@field entered fun(address: hookperf.Int)

---@class hookperf.RuntimeThread
---@field process hookperf.Process not in kernel code
---@field pointer integer to its own storage, as in `fs` or `tpidr_el0`; zero if that is unknown
---@field pc hookperf.Int
---@field sp hookperf.Int
---@field fp hookperf.Int
---@field link hookperf.Int? these five only in `step`
---@field is_in_call boolean?
---@field is_generated boolean? no file holds the code at `pc`
---@field sampled_at number in seconds, on a steady clock
---@field lag number the seconds since then
---@field package sink hookperf.FrameSink
---@field package step any? a `struct hp_step *`
---@field package count integer
---@field package reads_left integer? in a walk
local Thread = {}
Thread.__index = Thread

local threads = {}

threads.MOST_FRAMES = 1024
-- For a circle that has no frames. The kernel counts the turns of loops instead.
local MOST_READS = 2 ^ 17

--- Thrown to end a walk that does not end by itself.
local ENOUGH = {}

---@param address hookperf.Int
---@param size integer?
---@return integer value as from `process:read`
function Thread:read(address, size)
  if self.reads_left then
    self.reads_left = self.reads_left - 1
    if self.reads_left < 0 then
      error(ENOUGH)
    end
  end
  return self.process:read(address, size)
end

--- The address of a variable from `file:thread_local`, or zero if this thread has none yet.
---@param variable integer
---@return hookperf.Int
function Thread:thread_local(variable) return thread_locals.address(self, variable) end

--- Adds a frame, which `describe` will be asked about.
---@param a hookperf.Int
---@param b hookperf.Int?
function Thread:frame(a, b)
  self.count = self.count + 1
  if self.count > threads.MOST_FRAMES then
    error(ENOUGH)
  end
  self.sink.frame(a, b or 0)
end

--- Says that the frames since the last call are run by one native frame.
---@param address hookperf.Int? in that frame on the stack, or of its function
function Thread:entered(address) self.sink.entered(address or 0) end

--- In `step`: a word of the stack as it was at the sample, or nil.
---@param address hookperf.Int
---@return hookperf.Int?
function Thread:stack(address)
  return self.step and C.hp_step_read(self.step, address) and int.unsigned(self.step.word) or nil
end

--- By its DWARF number. It is zero where it is not known.
---@param number integer
---@return hookperf.Int
function Thread:register(number)
  return self.step and int.unsigned(C.hp_step_register(self.step, number)) or 0
end

---@param members table
---@return hookperf.RuntimeThread
function threads.new(members)
  members.count = 0
  for _, name in ipairs { "pointer", "pc", "sp", "fp", "sampled_at", "lag" } do
    members[name] = members[name] or 0
  end
  return setmetatable(members, Thread)
end

---@param thread hookperf.RuntimeThread
---@param step any a `struct hp_step *`
function threads.begin_step(thread, step)
  thread.pc, thread.sp = int.unsigned(step.pc), int.unsigned(step.sp)
  thread.fp, thread.link = int.unsigned(step.fp), int.unsigned(step.link)
  thread.step, thread.is_in_call, thread.count = step, step.is_in_call, 0
  thread.is_generated, thread.sampled_at, thread.lag = step.is_generated, step.sampled_at, step.lag
end

--- A module may have kept the thread, and the step is about to be freed.
---@param thread hookperf.RuntimeThread
function threads.end_steps(thread) thread.step = false end

--- Runs a walk as plain Lua.
---@param walk function
---@param thread hookperf.RuntimeThread
---@param constants table
function threads.walk(walk, thread, constants)
  thread.reads_left = MOST_READS
  local ok, problem = pcall(walk, thread, constants)
  if not ok and problem ~= ENOUGH then
    error(problem, 0)
  end
end

return threads
