--- The C side, as src/run/surface.h declares it. Nothing from here may reach a script bare.
local ffi = require "ffi"

---@type { engine: lightuserdata, run: lightuserdata, declarations: string }
local boot = package.loaded["hookperf.boot"]
if not boot then
  error("the hookperf module works only in a script that hookperf runs: hookperf record -s FILE", 0)
end

ffi.cdef(boot.declarations)

local native = {}

---@type any
native.C = ffi.C
---@type any
native.engine = ffi.cast("struct hp_engine *", boot.engine)
---@type any
native.shared = native.C.hp_shared(native.engine)
---@type any
native.run = ffi.cast("struct hp_run *", boot.run)
---@type any
native.info = native.C.hp_run_info(native.run)
---@type any, any, boolean
native.stream, native.bpf, native.has_kernel =
  native.info.stream, native.info.bpf, native.info.has_kernel
---@type integer?
native.target_pid = native.info.target_pid > 0 and native.info.target_pid or nil

--- Why the last C call failed.
---@return string
function native.failure() return ffi.string(native.C.hp_failure()) end

---@param text any a `const char *`, which may be NULL
---@return string?
function native.string(text)
  if text == nil then
    return nil
  end
  return (ffi.string(text))
end

--- Calls a C function that may call the modules of `hp.runtime`. A trace cannot be called back.
---@param fn any
---@param ... any
---@return any
function native.reenter(fn, ...)
  native.shared.may_reenter = true
  local result = fn(...)
  native.shared.may_reenter = false
  return result
end
jit.off(native.reenter)

--- C marks an absent id with -1.
---@param id integer
---@return integer?
function native.id(id) return id >= 0 and id or nil end

--- Says something on stderr, unless -q forbids it.
---@param format string
---@param ... any
function native.notice(format, ...) native.C.hp_log(false, format:format(...)) end

return native
