--- The record in which one run of kernel code is saved: a header, its facts, and then a scrap for
--- each read of memory. src/stream/saved.h has the header. emulator/playback.lua reads the rest.
local S = require("hookperf.kernel.common.facts").scraps
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local ring = require "hookperf.kernel.compiler.ring"
local shapes = require "hookperf.stores.shape"

---@class hookperf.Tape
---@field code hookperf.Code
---@field cell hookperf.Cell
---@field fixed integer how many words come before the scraps
---@field used hookperf.Variable the bytes that those take so far
---@field has_scraps boolean?
local Tape = {}
Tape.__index = Tape

Tape.HEADER = ffi.sizeof "struct hp_saved_event" / 8

local SITE, TASK, CGROUP = 2, 3, 4
local KIND = native.C.HP_RECORD_SAVED + native.C.HP_SAVED_EVENT * 2 ^ 32
-- A scrap can start so far in. With the longest one, that still fits a frame of 32 KiB.
local ROOM, SCRAP_HEADER = 24000, 16
local LONGEST_SCRAP = SCRAP_HEADER + shapes.LONGEST_STRING + 16

---@param code hookperf.Code
---@param fixed integer
---@return hookperf.Tape
function Tape.new(code, fixed)
  local self = setmetatable({ code = code, cell = { count = fixed }, fixed = fixed }, Tape)
  self.used = code:move({ cell = { count = 1, is_opaque = true }, index = 0 }, 0)
  return self
end

---@param at integer
---@param words hookperf.Word[]
function Tape:put(at, words)
  for i, word in ipairs(words) do
    self.code:move({ cell = self.cell, index = at + i - 1 }, word)
  end
end

---@param pid hookperf.Word
---@param tid hookperf.Word
---@param cgroup hookperf.Word
function Tape:put_task(pid, tid, cgroup)
  self:put(TASK, { self.code:compute(self.code:compute(tid, "<<", 32), "|", pid) })
  self:put(CGROUP, { cgroup })
end

--- Makes a place among the scraps the entry, and gives the words there.
---@param self hookperf.Tape
---@param offset hookperf.Word
---@param at_most integer
---@return fun(index: integer): hookperf.Memory
local function reach(self, offset, at_most)
  self.code:point(self.cell, offset, at_most)
  return function(index)
    return { base = "entry", cell = self.cell, offset = 8 * (self.fixed + index) }
  end
end

--- A scrap, less the bytes that `fill` is to put into it.
---@param self hookperf.Tape
---@param head { kind: hookperf.Word, length: hookperf.Word, asked: hookperf.Word }
---@param key hookperf.Word
---@param fill (fun(word_at: fun(index: integer): hookperf.Memory))?
local function add_scrap(self, head, key, fill)
  local code, is_full = self.code, self.code.label()
  self.has_scraps, self.cell.count = true, self.fixed + (ROOM + LONGEST_SCRAP) / 8
  local sizes = code:compute(code:compute(head.asked, "<<", 16), "|", head.length)
  local word = code:compute(code:compute(sizes, "<<", 16), "|", head.kind)
  word = code:compute(word, "|", code.is_rehearsal and S.REHEARSED or 0)
  -- The run itself must find room after its rehearsals.
  code:jump_if(self.used, "above", code.is_rehearsal and ROOM / 2 or ROOM, is_full)
  local word_at = reach(self, self.used, ROOM)
  code:store(word_at(0), word)
  code:store(word_at(1), key)
  if fill then
    fill(word_at)
  end
  local size = code:compute(code:compute(head.length, "+", SCRAP_HEADER + 7), "&", -8)
  code:move(self.used, code:compute(self.used, "+", size))
  code:add(is_full)
end

---@param self hookperf.Tape
---@param read hookperf.Read
---@param length hookperf.Word
local function copy_bytes(self, read, length)
  local code, longest = self.code, read.at_most or read.size
  -- What lies between the last byte and the next scrap must not be left from an earlier run.
  local last = code:compute(self.used, "+", code:compute(length, "&", -8))
  code:store(reach(self, last, ROOM + longest)(2), 0)
  local from = code:compute(code:address(read.cell), "+", read.offset or 0)
  local to = code:compute(self.used, "+", 8 * self.fixed + SCRAP_HEADER)
  code:point(self.cell, to, 8 * self.fixed + SCRAP_HEADER + ROOM)
  code:ask("copy", self.cell, "entry", { word = length, at_most = longest }, from)
  code.operations[#code.operations].reads = read.cell
end

--- Keeps what a read of memory has just given.
---@param read hookperf.Read
---@param result hookperf.Word of the helper
function Tape:add_read(read, result)
  local code, head = self.code, { asked = read.size }
  head.kind = code:choose(result, "<", 0, S.UNREADABLE, read.is_text and S.TEXT or S.BYTES)
  if not (read.is_text or read.at_most) and read.size <= 8 then
    head.length = read.size
    local word = code:narrow({ cell = read.cell, index = 0 }, 8 * read.size)
    return add_scrap(self, head, read.address, function(word_at) code:store(word_at(2), word) end)
  elseif read.is_text then
    head.length = code:choose(result, ">", 0, code:compute(result, "-", 1), 0)
  else
    head.length = code:choose(result, "<", 0, 0, read.size)
    head.length = code:choose(head.length, "above", read.at_most or read.size, 0, head.length)
  end
  add_scrap(self, head, read.address, function() copy_bytes(self, read, head.length) end)
end

--- Keeps what `hp.is_target(tid)` has just given.
---@param tid hookperf.Word
---@param ... any the test of whether that was true
function Tape:add_verdict(tid, ...)
  local a, test, b = ...
  local kind = self.code:choose(a, test, b, S.TARGET, S.NO_TARGET)
  add_scrap(self, { kind = kind, length = 0, asked = 0 }, tid)
end

--- The second half of the ring is for calls alone, so that saving never costs the live run one.
---@param site integer
function Tape:send(site)
  local code, machine = self.code, self.code.batch.machine
  local size = 8 * self.fixed ---@type hookperf.Word
  if self.has_scraps then
    local is_whole = code.label()
    code:jump_if(self.used, "not above", ROOM, is_whole)
    code:lose(machine.losses.overlong_events)
    code:add(is_whole)
    size = code:compute(self.used, "+", size)
  end
  self:put(SITE, { site })
  local is_full, done = code.label(), code.label()
  ring.if_half_full(code, is_full)
  ring.send(code, KIND, self.cell, size, machine.losses.unsaved_events)
  code:jump(done)
  code:add(is_full)
  code:lose(machine.losses.unsaved_events)
  code:add(done)
end

return Tape
