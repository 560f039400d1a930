--- Sends one stack to user space: its parts in pieces, and then its record. Those are in
--- src/stream/hook_stacks.h.
local ffi = require "ffi"
local hashing = require "hookperf.kernel.compiler.hashing"
local ring = require "hookperf.kernel.compiler.ring"

local C = require("hookperf.runtime.native").C

---@class hookperf.Sender
---@field code hookperf.Code
---@field token hookperf.Word which no other run has
---@field count hookperf.Variable of the pieces so far
---@field losses hookperf.Global?
---@field failed hookperf.Operation where to go when the ring is full
local Sender = {}
Sender.__index = Sender

local pieces = {}

--- The words of a piece before its contents.
pieces.HEADER = ffi.offsetof("struct hp_stack_piece", "words") / 8

--- A cell for a struct of words, and a function that gives the word of a member.
---@param code hookperf.Code
---@param struct string
---@param more integer? words after it
---@return hookperf.Cell
---@return fun(name: string): hookperf.Variable
function pieces.struct(code, struct, more)
  local cell = { count = ffi.sizeof(struct) / 8 + (more or 0) }
  local function member(name) return { cell = cell, index = ffi.offsetof(struct, name) / 8 } end
  code:move(member "header", 0) -- from here on it is live
  return cell, member
end

---@param code hookperf.Code
---@param words integer that it has room for
---@return hookperf.Cell
function pieces.new(code, words) return (pieces.struct(code, "struct hp_stack_piece", words)) end

---@param code hookperf.Code
---@param losses hookperf.Global?
---@param failed hookperf.Operation
---@param token hookperf.Word? that of another sender, whose stack this one adds to
---@return hookperf.Sender
function pieces.sender(code, losses, failed, token)
  local task, cpu = code:ask "get_current_task", code:ask "get_smp_processor_id"
  -- The clock is read again, since one run may take several stacks.
  token = token or code:compute(hashing.mix(code, 1, code:ask "ktime_get_ns", task, cpu), "|", 1)
  local sender =
    { code = code, token = token, count = code:word(0), losses = losses, failed = failed }
  return setmetatable(sender, Sender)
end

---@param kind integer
---@param cell hookperf.Cell
---@param size hookperf.Word
---@param is_urgent hookperf.Word?
function Sender:send(kind, cell, size, is_urgent)
  local code = self.code
  code:move(
    { cell = cell, index = ffi.offsetof("struct hp_stack_piece", "sender") / 8 },
    self.token
  )
  code:jump_if(ring.send(code, kind, cell, size, self.losses, is_urgent), "~=", 0, self.failed)
end

--- Sends the first `size` bytes of a piece, if there are any.
---@param piece hookperf.Cell
---@param part integer
---@param size hookperf.Word
---@param offset hookperf.Word? in the part; by default it follows the last piece
function Sender:piece(piece, part, size, offset)
  local code, done = self.code, self.code.label()
  code:jump_if(size, "<=", 0, done)
  code:move({ cell = piece, index = ffi.offsetof("struct hp_stack_piece", "part") / 8 }, part)
  code:move(
    { cell = piece, index = ffi.offsetof("struct hp_stack_piece", "offset") / 8 },
    offset or 0
  )
  self:send(C.HP_RECORD_STACK_PIECE, piece, code:compute(size, "+", 8 * pieces.HEADER))
  code:move(self.count, code:compute(self.count, "+", 1))
  code:add(done)
end

--- Sends the words that a piece has been filled with, and empties it.
---@param piece hookperf.Cell
---@param part integer
---@param filled hookperf.Variable
function Sender:flush(piece, part, filled)
  self:piece(piece, part, self.code:compute(filled, "<<", 3))
  self.code:move(filled, 0)
end

return pieces
