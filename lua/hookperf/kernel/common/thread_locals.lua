--- One integer that says where a variable is in each thread. runtimes/tls.lua makes those.
local thread_locals = {}

local floor = math.floor

--- At a fixed distance from the thread's pointer, or in a block that the C library lists.
local FIXED, GLIBC, MUSL = 1, 2, 3
thread_locals.FIXED, thread_locals.GLIBC, thread_locals.MUSL = FIXED, GLIBC, MUSL

local KINDS, MODULES, FARTHEST = 4, 2 ^ 16, 2 ^ 32
-- From the thread's pointer to that of its list, the "dtv".
local GLIBC_LIST, MUSL_LIST = jit.arch == "x64" and 8 or 0, jit.arch == "x64" and 8 or -8

---@param kind integer
---@param offset hookperf.Int from the thread's pointer, or in the block
---@param module hookperf.Int? the block's place in the list
---@return integer? variable
function thread_locals.encode(kind, offset, module)
  module = module or 0
  if offset > -FARTHEST and offset < FARTHEST and module < MODULES then
    return ((offset + FARTHEST) * MODULES + module) * KINDS + kind --[[@as integer]]
  end
end

--- Kernel code, and also plain Lua.
---@param thread hookperf.RuntimeThread
---@param variable integer
---@return hookperf.Int address zero if the thread has no such variable yet
function thread_locals.address(thread, variable)
  local kind, module = variable % KINDS, floor(variable / KINDS) % MODULES
  local block = thread.pointer
  if kind == 0 or block == 0 then
    return 0
  elseif kind == GLIBC then
    local list = thread:read(block + GLIBC_LIST)
    block = module <= thread:read(list - 16) and thread:read(list + 16 * module) or 0
  elseif kind == MUSL then
    local list = thread:read(block + MUSL_LIST)
    block = module <= thread:read(list) and thread:read(list + 8 * module) or 0
  end
  -- glibc allocates a block when it is first used, and has -1 in its place until then.
  if block == 0 or block >= 2 ^ 53 then
    return 0
  end
  return block + floor(variable / (KINDS * MODULES)) - FARTHEST
end

return thread_locals
