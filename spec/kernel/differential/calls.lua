-- Usage: luajit calls.lua SEED. Makes the system calls of a seed, on descriptors that do not exist.
local ffi = require "ffi"
local inputs = require "spec.kernel.differential.inputs"

ffi.cdef [[
long pread64(int fd, const char *buf, uint64_t count, int64_t pos);
void *mmap(uintptr_t address, size_t size, int protection, int flags, int fd, long offset);
]]

local READ_WRITE, PRIVATE_ANONYMOUS_FIXED = 3, 0x32

local calls, memory = inputs.make(tonumber(arg[1]), inputs.ADDRESS)
local size = ffi.sizeof(memory)
ffi.copy(ffi.C.mmap(inputs.ADDRESS, size, READ_WRITE, PRIVATE_ANONYMOUS_FIXED, -1, 0), memory, size)
for _, call in ipairs(calls) do
  ffi.C.pread64(call.fd, call.buf, call.count, call.pos)
end
