-- Asks the kernel for things directly, so that a bug in hookperf cannot turn into a skip.
-- Each call returns true, or false and the kernel's reason.
local ffi = require "ffi"

local kernel = {}

-- Under names of their own, which no other cdef in this process can contradict.
ffi.cdef [[
  long spec_syscall(long, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t) __asm__("syscall");
  int spec_close(int) __asm__("close");
  const char *spec_strerror(int) __asm__("strerror");
]]

local SYSCALLS = {
  x64 = { perf_event_open = 298, bpf = 321 },
  arm64 = { perf_event_open = 241, bpf = 280 },
}

local function address(object)
  return ffi.cast("intptr_t", ffi.cast("void *", object))
end

local function opens(name, a, b, c, d, e)
  local fd = ffi.C.spec_syscall(SYSCALLS[ffi.arch][name], a, b, c, d or 0, e or 0)
  if fd < 0 then
    return false, ffi.string(ffi.C.spec_strerror(ffi.errno()))
  end
  ffi.C.spec_close(fd)
  return true
end

local EVENT_TYPES = { hardware = 0, software = 1, tracepoint = 2 }
local DISABLED, EXCLUDE_KERNEL = 0x01, 0x20

-- The first version of perf_event_attr, which every kernel takes.
local event = ffi.new [[struct {
  uint32_t type, size;
  uint64_t config, period, sample_type, read_format, flags, rest[2];
}]]

-- Whether this process may sample itself with that event.
function kernel.opens_event(kind, config)
  event.type, event.size = EVENT_TYPES[kind], ffi.sizeof(event)
  event.config, event.period = config, 1000000
  event.flags = DISABLED + (kind == "tracepoint" and 0 or EXCLUDE_KERNEL)
  return opens("perf_event_open", address(event), 0, -1, -1, 0)
end

local PROG_LOAD, PROG_TYPE_TRACEPOINT = 5, 5
local RETURN_ZERO = ffi.new("uint64_t[2]", 0xb7, 0x95) -- r0 = 0; exit
local LICENSE = ffi.new("char[4]", "GPL")

local program = ffi.new "struct { uint32_t type, length; const void *code, *license; }"

-- Whether this process may load a tracing program.
function kernel.loads_bpf()
  program.type, program.license = PROG_TYPE_TRACEPOINT, LICENSE
  program.code, program.length = RETURN_ZERO, 2
  return opens("bpf", PROG_LOAD, address(program), ffi.sizeof(program))
end

return kernel
