--- When an exec returns, the memory that its arguments pointed to is gone, or holds something else.
--- But the kernel has copied them to the new program's stack, so a span points to them there.
local bit = require "bit"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local syscall_table = require "hookperf.kernel.live.syscall_table"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local execs = {}

local WORD, MOST_ARGUMENTS, UNKNOWN = 8, 1024, -1
local AT_FDCWD, SLASH = -100, 47
local DEV_FD = 0x2f64662f7665642fLL -- "/dev/fd/"
local EXECS = syscall_table.keys_named("execve", "execveat")
local EXECS_AT = syscall_table.keys_named "execveat"

---@class hookperf.Exec
---@field key hookperf.Word of the call
---@field is_32_bit hookperf.Word the new program
---@field recall fun(name: string, read: fun(code: hookperf.Code): hookperf.Value): hookperf.Value

---@param code hookperf.Code
---@param key hookperf.Word
---@param keys integer[]
---@return hookperf.Word one or zero
local function is_among(code, key, keys)
  local found = 0 ---@type hookperf.Word
  for _, other in ipairs(keys) do
    found = code:choose(key, "==", other, 1, found)
  end
  return found
end

---@param code hookperf.Code
---@param name string a member of the task's `struct mm_struct`
---@return hookperf.Word
local function place_of(code, name)
  local memory = pointers.member(code, sample.member(code, "task"), "mm")
  return pointers.member(code, memory, name).bits --[[@as hookperf.Word]]
end

--- At the entry.
---@param code hookperf.Code
---@return hookperf.Value
local function count_arguments(code)
  local list = sample.field(code, "argv").bits --[[@as hookperf.Word]]
  local count, done = code:word(UNKNOWN), code.label()
  code:jump_if(list, "==", 0, done)
  code:count(0, MOST_ARGUMENTS, 1, function(index)
    local address = code:compute(list, "+", code:compute(index, "*", WORD))
    local item, failure = pointers.peek(code, address, WORD)
    -- All ones, which is UNKNOWN, unless this is the NULL. A branch would cost the verifier more.
    local signs = code:compute(code:compute(item, "|", code:compute(0, "-", item)), "|", failure)
    code:move(count, code:compute(index, "|", code:compute(signs, "signed >>", 63)))
    code:jump_if(item, "==", 0, done)
  end)
  code:add(done)
  return value.integer(count)
end

--- Where each argument lies now, or zero.
---@type table<string, fun(code: hookperf.Code, exec: hookperf.Exec): hookperf.Word>
local PLACES = {}

--- Where it is relative to a descriptor, the kernel makes it /dev/fd/NUMBER/PATH.
function PLACES.filename(code, exec)
  local text = place_of(code, "env_end")
  local fd = exec.recall("descriptor", function(at_entry)
    return at_entry.event.fields.fd and sample.field(at_entry, "fd") or value.integer(0)
  end).bits --[[@as hookperf.Word]]
  local path = code:compute(text, "+", #"/dev/fd/0")
  for digits = 1, 9 do
    path = code:choose(fd, ">=", 10 ^ digits, code:compute(path, "+", 1), path)
  end
  path = code:choose(pointers.peek(code, path, 1), "==", SLASH, code:compute(path, "+", 1), path)
  path = code:choose(pointers.peek(code, text, WORD), "==", DEV_FD, path, text)
  local first_byte = exec.recall("first byte", function(at_entry)
    return value.integer((pointers.peek(at_entry, sample.field(at_entry, "filename").bits, 1)))
  end).bits --[[@as hookperf.Word]]
  path = code:choose(first_byte, "==", SLASH, text, path)
  path = code:choose(fd, "==", AT_FDCWD, text, path)
  return code:choose(is_among(code, exec.key, EXECS_AT), "==", 0, text, path)
end

---@param code hookperf.Code
---@param exec hookperf.Exec
---@return hookperf.Word address of the NULL after the last argument; zero for a 32-bit program
local function end_of_arguments(code, exec)
  local start = place_of(code, "start_stack")
  local count = code:compute(pointers.peek(code, start, WORD), "+", 1)
  local last = code:compute(start, "+", code:compute(count, "*", WORD))
  return code:choose(exec.is_32_bit, "==", 0, last, 0)
end

--- Counted from the end, since a script's interpreter is put before the others.
function PLACES.argv(code, exec)
  local last = end_of_arguments(code, exec)
  local count = exec.recall("argument count", count_arguments).bits --[[@as hookperf.Word]]
  local first = code:compute(last, "-", code:compute(count, "*", WORD))
  return code:choose(count, "==", UNKNOWN, 0, code:choose(last, "==", 0, 0, first))
end

function PLACES.envp(code, exec)
  local last = end_of_arguments(code, exec)
  return code:choose(last, "==", 0, 0, code:compute(last, "+", WORD))
end

--- Has a span's exit give the arguments of a successful exec as they lie now.
---@param entry hookperf.KernelEvent
---@param exit hookperf.KernelEvent
---@param is_32_bit fun(code: hookperf.Code): hookperf.Word
function execs.restate_arguments(entry, exit, is_32_bit)
  function exit.restate(code, name, saved, key, recall)
    if not (PLACES[name] and entry.fields[name] and saved.bits) then
      return saved
    end
    local result = exit.fields.ret(code).bits --[[@as hookperf.Word]]
    local has_moved = code:choose(result, "==", 0, is_among(code, key, EXECS), 0)
    has_moved = code:choose(saved.bits, "==", 0, 0, has_moved)
    local address = PLACES[name](code, { key = key, is_32_bit = is_32_bit(code), recall = recall })
    local tag = code:choose(address, "==", 0, T.NIL, T.INTEGER)
    return value.with(saved, {
      tags = bit.bor(saved.tags, T.NIL),
      tag = code:choose(has_moved, "==", 0, saved.tag, tag),
      bits = code:choose(has_moved, "==", 0, saved.bits, address),
    })
  end
end

return execs
