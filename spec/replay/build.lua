-- Builds perf.data files byte by byte, for what no recorder at hand writes on request.
local ffi = require "ffi"

local build = {}

local function packer(type)
  local array, size = ffi.typeof(type .. "[?]"), ffi.sizeof(type)
  return function(...)
    local count = select("#", ...)
    return ffi.string(array(count, { ... }), count * size)
  end
end

local u16, u32, u64 = packer "uint16_t", packer "uint32_t", packer "uint64_t"
build.u16, build.u32, build.u64 = u16, u32, u64

local function padded(bytes)
  return bytes .. ("\0"):rep(-#bytes % 8)
end

build.KERNEL, build.USER, build.DEFERRED = -128LL, -512LL, -640LL
build.TID, build.ID, build.START = 100, 7, 1e9

-- IDENTIFIER, IP, TID, TIME, CPU, PERIOD and CALLCHAIN.
local LAYOUT = 0x10000 + 1 + 2 + 4 + 0x80 + 0x100 + 0x20
local SAMPLE_ID_ALL, DEFER = 2 ^ 18, 2 ^ 38 + 2 ^ 39

function build.record(type, body, misc)
  return u32(type) .. u16(misc or 0, 8 + #body) .. body
end

-- `options`: size, type, config, defer, and `layout` for more members. The default is cpu-clock.
function build.attr(options)
  local size, flags = options.size or 128, SAMPLE_ID_ALL + (options.defer and DEFER or 0)
  local attr = u32(options.type or 1, size)
    .. u64(options.config or 0, 1, LAYOUT + (options.layout or 0), 0, flags)
  return (attr .. ("\0"):rep(128 - #attr) .. ("\1"):rep(size)):sub(1, size)
end

-- Times, here and below, count from build.START.
local function trailer(time, tid)
  tid = tid or build.TID
  return u32(tid, tid) .. u64(time and build.START + time or 0, 0, build.ID)
end

-- `options`: tid, id, ip, chain, kernel, and `rest` for the members after the chain.
function build.sample(time, options)
  options = options or {}
  local tid, chain = options.tid or build.TID, options.chain or {}
  local body = u64(options.id or build.ID, options.ip or 0x1000)
    .. u32(tid, tid)
    .. u64(build.START + time, 0, 1, #chain, unpack(chain))
  return build.record(9, body .. (options.rest or ""), options.kernel and 1 or 2)
end

-- A sample in the kernel, at address 1, whose user frames come under `cookie`.
function build.waiting(time, cookie, tid)
  local chain = { build.KERNEL, 1, build.DEFERRED, cookie }
  return build.sample(time, { tid = tid, kernel = true, chain = chain })
end

function build.frames(time, cookie, frames, tid)
  return build.record(22, u64(cookie, #frames, unpack(frames)) .. trailer(time, tid))
end

function build.comm(time, name, is_exec)
  local body = u32(build.TID, build.TID) .. padded(name .. "\0") .. trailer(time)
  return build.record(3, body, is_exec and 0x2000 or 0)
end

function build.fork(time, pid, parent)
  local body = u32(pid, parent, pid, parent) .. u64(build.START + time)
  return build.record(7, body .. trailer(time, pid))
end

-- An executable mapping. `options`: start, size, path, and perhaps tid and inode.
function build.mmap(time, options)
  local tid = options.tid or build.TID
  local body = u32(tid, tid)
    .. u64(options.start, options.size, 0, 0, options.inode or 0, 0)
    .. u32(5, 2)
    .. padded(options.path .. "\0")
  return build.record(10, body .. trailer(time, tid), 2)
end

function build.lost(time, count)
  return build.record(2, u64(build.ID, count) .. trailer(time))
end

-- Without a time, the total that perf writes at the end.
function build.lost_samples(time, count, misc)
  return build.record(13, u64(count) .. trailer(time), misc)
end

function build.switch(time)
  return build.record(14, trailer(time))
end

function build.throttle(time, tid)
  return build.record(5, u64(build.START + time, build.ID, build.ID) .. trailer(time, tid))
end

build.ROUND = build.record(68, "")

function build.auxtrace(trace)
  return build.record(71, u64(#trace, 0, 0, 0, 0)) .. trace
end

local function zstd_block(kind, size, bytes)
  return u32(size * 8 + kind * 2):sub(1, 3) .. bytes
end

local ZSTD_START = u32(0xfd2fb528) .. "\0\88"

-- Records of `type` 81 or 83, which hold one zstd stream of `records` cut every `step` bytes.
function build.compressed(type, records, step)
  local bytes, list = table.concat(records), {}
  for at = 1, #bytes, step do
    local piece = bytes:sub(at, at + step - 1)
    local payload = (at == 1 and ZSTD_START or "") .. zstd_block(0, #piece, piece)
    list[#list + 1] = build.record(type, type == 83 and u64(#payload) .. padded(payload) or payload)
  end
  return list
end

-- One compressed record that holds that many MiB of records of an unknown type.
function build.bomb(mebibytes)
  return build.record(81, ZSTD_START .. zstd_block(1, 2 ^ 17, "\120"):rep(mebibytes * 8))
end

local FILE_HEADER_SIZE = 104

-- `options` are those of build.attr, and `events`: a list of them, with ids from build.ID on.
function build.file(records, options)
  options = options or {}
  local events, ids, attrs = options.events or { options }, "", ""
  for i, event in ipairs(events) do
    attrs = attrs .. build.attr(event) .. u64(FILE_HEADER_SIZE + #ids, 8)
    ids = ids .. u64(build.ID + i - 1)
  end
  local data, attrs_at = table.concat(records), FILE_HEADER_SIZE + #ids
  local header = "PERFILE2"
    .. u64(FILE_HEADER_SIZE, #attrs / #events, attrs_at, #attrs, attrs_at + #attrs, #data)
    .. u64(0, 0, 0, 0, 0, 0)
  return header .. ids .. attrs .. data
end

function build.pipe(records, options)
  local attr = build.record(64, build.attr(options or {}) .. u64(build.ID))
  return "PERFILE2" .. u64(16) .. attr .. table.concat(records)
end

-- Files with a little of everything, by name, as a start for mutation.
function build.assortment()
  local records = {
    build.comm(1, "first", true),
    build.waiting(2, 5),
    build.sample(4, { chain = { build.USER, 0x1000, 0x2000 } }),
    build.ROUND,
    build.frames(3, 5, { 0x1000, 0x2000 }),
    build.waiting(5, 6),
    build.lost(6, 2),
    build.lost_samples(7, 1),
    build.record(90, u64(0)),
    build.ROUND,
    build.sample(2e9),
    build.lost_samples(nil, 3),
  }
  local plain = table.concat(records)
  return {
    deferred = build.file(records, { defer = true }),
    two_events = build.file(records, { events = { { size = 136 }, { size = 136, config = 2 } } }),
    pipe = build.pipe({ plain, build.auxtrace "a trace.", plain }, { defer = true }),
    compressed = build.file(build.compressed(81, records, 100), { defer = true }),
    compressed_pipe = build.pipe(build.compressed(83, records, 61)),
  }
end

return build
