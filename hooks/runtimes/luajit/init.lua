-- LuaJIT's functions and lines, in the interpreter and in traces
local describe = require "describe"
local hp = require "hookperf"
local structures = require "structures"
local walk = require "walk"

local sp_of, CFRAME, ADDRESSES = structures.sp_of, structures.CFRAME, structures.ADDRESSES

local LARGEST_TRACE_FRAME = 1408

--- Machine code of the interpreter, in hex. Each "????????" is an offset that varies.
local CODE = {
  entry = "55 53 4157 4156 4883ec28",
  call = "4c8b7510 4c8b7d50 4c897c2420 48896c2418 4981c6???????? 48896550",
  jump_to_trace = "498b8e???????? 488b04c1 488b4058 488b6c2410 498996????????",
  constants = "4d8b7f20 4d8b7fb8",
  exit = "4155 4154 4153 4152 4151 4150 57 56 55 488d6c2458",
  exit_state = "4c8975f0 418b8e????????",
  error_in_trace = "89c6 4889ef f7de e8", -- as old as the offsets in snapshots
  callback = "53 4157 4156 4883ec28 4c8db5",
}
local BEFORE_PCALL, AFTER_PCALL = 4096, 12288

---@param text string
---@param hex string
---@return integer? position from 0
---@return any ... the offsets
local function find_code(text, hex)
  local pattern = hex:gsub("%s", ""):gsub("%?+", "(....)"):gsub("%x%x", function(digits)
    return digits == "00" and "%z" or (string.char(tonumber(digits, 16)):gsub("%p", "%%%0"))
  end)
  local found = { text:find(pattern) } ---@type any[]
  for i = 3, #found do
    local a, b, c, d = found[i]:byte(1, 4)
    found[i] = bit.tobit(a + 256 * (b + 256 * (c + 256 * d)))
  end
  return found[1] and found[1] - 1, unpack(found, 3)
end

--- The interpreter has no symbols, but lua_pcall calls into the middle of it.
---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return integer?
local function find_interpreter(process, file)
  local start, size = file:symbol "lua_pcall"
  for at in (start and process:bytes(start, size or 0) or ""):gmatch "()\232" do
    local target = start + at + 4 + bit.tobit(process:read(start + at, 4) --[[@as integer]])
    if find_code(process:bytes(target, 16) or "", CODE.entry) then
      return target
    end
  end
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table?, string?
local function attach(process, file)
  local own_function = file:symbol "luaJIT_setmode"
  if not own_function or process:read(own_function) == 0 then
    return nil -- the program leaves the work to libluajit, or has already run another
  elseif hp.arch ~= "x86_64" then
    return nil, "LuaJIT is understood only on x86-64"
  end
  local start = (find_interpreter(process, file) or 0) - BEFORE_PCALL
  local text = process:bytes(start, BEFORE_PCALL + AFTER_PCALL) or ""
  for _, hex in pairs(CODE) do
    if not find_code(text, hex) then
      return nil, "this is not a LuaJIT 2.1 of 2021 or later, with its compiler, FFI and GC64"
    end
  end

  -- The code has its offsets from the dispatch table, which follows the global state.
  local _, dispatch = find_code(text, CODE.call)
  local _, traces, trace_base = find_code(text, CODE.jump_to_trace)
  local _, activity = find_code(text, CODE.exit_state)
  local c = {
    start = start,
    stack_top = file:stack_top(),
    traces = dispatch + traces,
    trace_count = dispatch + traces + 12,
    trace_base = dispatch + trace_base,
    activity = dispatch + activity,
    subroutines = start + find_code(text, CODE.exit),
    subroutines_end = start + find_code(text, CODE.callback),
  }
  -- One unwind rule covers all of the interpreter, but these have more on the stack.
  file:distrust(c.subroutines, c.subroutines_end - c.subroutines)
  return c
end

--- By now its state may have been freed, so this goes by the look of the frame.
---@param thread hookperf.RuntimeThread
---@param at integer
---@return boolean
local function is_cframe(thread, at)
  local caller = thread:stack(at + CFRAME.caller)
  local state, previous = thread:stack(at + CFRAME.state), thread:stack(at + CFRAME.previous)
  return caller ~= nil
    and (previous == 0 or previous > at and previous < at + 2 ^ 24)
    and state > 65536 and state < ADDRESSES and state % 8 == 0
    and thread:stack(at + CFRAME.results) % 2 ^ 32 < 256
    and thread.process:follows_call(caller)
end

--- Traces and the interpreter's subroutines only add to the interpreter's C frame.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  local sp = tonumber(sp_of(thread))
  for at = sp + -sp % 16, sp + LARGEST_TRACE_FRAME, 16 do
    if is_cframe(thread, at) then
      local caller = thread:stack(at - 8) or 0
      local is_called = caller > c.start and caller < c.subroutines
      if is_called and (thread.pc < c.subroutines or thread.pc > c.subroutines_end) then
        return nil -- this is C without unwind tables
      end
      return thread:stack(at + CFRAME.caller), at + CFRAME.size, thread:stack(at + CFRAME.fp)
    end
  end
end

hp.runtime {
  name = "luajit",
  files = { "luajit*", "libluajit*", "hookperf" },
  attach = attach,
  walk = walk,
  step = step,
  describe = describe,
}
