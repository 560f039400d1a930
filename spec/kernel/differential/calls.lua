-- Usage: luajit calls.lua SEED. Makes the system calls of a seed, on descriptors that do not exist.
local ffi = require "ffi"

ffi.cdef "long pread64(int fd, const char *buf, uint64_t count, int64_t pos);"

for _, input in ipairs(require("spec.kernel.differential.generate").inputs(tonumber(arg[1]))) do
  ffi.C.pread64(input.fd, input.buf ~= 0 and input.buf or nil, input.count, input.pos)
end
