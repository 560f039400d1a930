--- A process as a runtime's module sees it. All of its memory is untrusted. It is read by the page,
--- which saves system calls, and leaves something to read when the process has ended.
local call_forms = require "hookperf.runtimes.call_forms"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local to_utf8 = require "hookperf.runtimes.to_utf8"

local C, info = native.C, native.info

---@class hookperf.Process
---@field pid integer
---@field state table the module's own, for as long as the process lives
---@field has_ended true? as a read has found, so that what is read may be a copy of any age
---@field package ancestor hookperf.Process? from which it was forked
local Process = {}
Process.__index = Process

--- Gives the bytes of the page with that number, if any. It is also told which of them are wanted.
---@alias hookperf.PageSource fun(process: any, number: integer, at: integer, size: integer): any

local memory = {}

local PAGE, MOST_PAGES, LONGEST_READ = 4096, 8192, 2 ^ 20
memory.PAGE = PAGE
local Page = ffi.typeof [[struct {
  uint32_t age;
  bool is_there;
  union { uint8_t bytes[4096]; uint16_t u16[2048]; uint32_t u32[1024]; };
}]]
local word, text = ffi.new "uint64_t[1]", nil ---@type any, any

--- By process and by the page's number.
---@type table<hookperf.Process, table<integer, any>>
local pages, page_count = setmetatable({}, { __mode = "k" }), 0

---@param process hookperf.Process
---@param number integer
---@return any page nil if it cannot be read
local function page_of(process, number)
  local page = pages[process] and pages[process][number]
  if page and page.age == info.memory_age then
    return page.is_there and page or nil
  elseif not page then
    if page_count == MOST_PAGES then
      pages, page_count = setmetatable({}, { __mode = "k" }), 0
    end
    page, page_count = Page(), page_count + 1
    pages[process] = pages[process] or {}
    pages[process][number] = page
  end
  local count = C.hp_process_read(process.pid, number * PAGE, page.bytes, PAGE)
  process.has_ended = count < 0 or nil
  if count < 0 and not page.is_there and process.ancestor then
    return page_of(process.ancestor, number)
  end
  page.age, page.is_there = info.memory_age, count == PAGE or count < 0 and page.is_there
  return page.is_there and page or nil
end

--- The source of a running process.
---@param process hookperf.Process
---@param number integer
---@return any bytes
function memory.live(process, number)
  local page = page_of(process, number)
  return page and page.bytes
end

---@type hookperf.PageSource
local source = memory.live

--- Calls a function, for which all memory comes from that source.
---@param other hookperf.PageSource
---@param fn function
---@return any result
function memory.with(other, fn)
  local usual = source
  source = other
  local ok, result = pcall(fn)
  source = usual
  if not ok then
    error(result, 0)
  end
  return result
end

---@param process hookperf.Process
---@param address any
---@param into any
---@param size integer
---@return integer count of the bytes that were there
local function copy(process, address, into, size)
  if type(address) ~= "number" or not (address > 0 and address < 2 ^ 53) then
    return 0
  end
  local done = 0
  while done < size do
    local offset = (address + done) % PAGE
    local count = math.min(size - done, PAGE - offset)
    local bytes = source(process, (address + done - offset) / PAGE, offset, count)
    if not bytes then
      break
    end
    ffi.copy(ffi.cast("char *", into) + done, ffi.cast("const char *", bytes) + offset, count)
    done = done + count
  end
  return done
end

--- Modules branch too much to be compiled, and this needs none of what is slow in the interpreter.
---@param process hookperf.Process
---@param address integer a multiple of the size
---@param size 1|2|4|8
---@return integer? value nil if it is too wide for a number
local function read_aligned(process, address, size)
  local offset = address % PAGE
  local page = page_of(process, (address - offset) / PAGE)
  if not page then
    return 0
  elseif size < 8 then
    return (size == 4 and page.u32 or size == 2 and page.u16 or page.bytes)[offset / size]
  end
  local halves = page.u32
  local high = halves[offset / 4 + 1]
  return high < 2 ^ 21 and high * 2 ^ 32 + halves[offset / 4] or nil
end

local IS_PLAIN_SIZE = { [1] = true, [2] = true, [4] = true, [8] = true }

--- An integer without a sign. It is zero if it cannot be read, as it is in kernel code.
---@param address hookperf.Int
---@param size integer? in bytes, from 1 to the default of 8
---@return integer value a 64-bit cdata past 2^53
function Process:read(address, size)
  size = size or 8
  if not IS_PLAIN_SIZE[size] then
    size = check.integer(size, 1, 8, "read: the size")
  elseif source == memory.live and type(address) == "number" and address % size == 0 then
    local value = address > 0 and address < 2 ^ 53 and read_aligned(self, address, size)
    if value then
      return value
    end
  end
  word[0] = 0
  return copy(self, address, word, size) == size and int.unsigned(word[0]) --[[@as integer]] or 0
end

--- Nil if not all of them can be read, or if they are more than a mebibyte.
---@param address hookperf.Int
---@param size hookperf.Int
---@return string?
function Process:bytes(address, size)
  if type(size) ~= "number" or not (size >= 0 and size <= LONGEST_READ) then
    return nil
  end
  text = text or ffi.new("char[?]", LONGEST_READ)
  return copy(self, address, text, size) == size and ffi.string(text, size) or nil
end

--- The text up to a NUL; nil if there is none within `most` bytes.
---@param address hookperf.Int
---@param most integer? by default 256
---@return string?
function Process:string(address, most)
  most = most and check.integer(most, 1, LONGEST_READ, "string: the limit") or 256
  text = text or ffi.new("char[?]", LONGEST_READ)
  return ffi.string(text, copy(self, address, text, most)):match "^(%Z*)%z"
end

--- So many characters of Latin-1, UTF-16 or UTF-32, as UTF-8. Nil unless all can be read.
---@param address hookperf.Int
---@param length hookperf.Int
---@param width hookperf.Int 1, 2 or 4 bytes; any other gives nil
---@return string?
function Process:text(address, length, width)
  local bytes = (width == 1 or width == 2 or width == 4) and self:bytes(address, length * width)
  return bytes and to_utf8(bytes, tonumber(width) --[[@as integer]]) or nil
end

--- Whether the code before an address looks like a call, as it does before a return address.
---@param address hookperf.Int
---@param form ("direct"|"register")? by default any, also one through memory
---@return boolean
function Process:follows_call(address, form)
  local ends_at = call_forms[form or "any"]
    or check.fail("follows_call: the form is 'direct' or 'register', not %s", check.describe(form))
  return ends_at(self, address)
end

---@param pid integer
---@param ancestor hookperf.Process? which has much the same memory, if this one has ended
---@return hookperf.Process
function memory.process(pid, ancestor)
  return setmetatable({ pid = pid, state = {}, ancestor = ancestor }, Process)
end

return memory
