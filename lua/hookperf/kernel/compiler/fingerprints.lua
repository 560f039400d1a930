--- Tells stacks apart without unwinding them, so that a flood of events need not send a copy each.
---
--- Whatever the rules are, they lead from one address of code to the next, by way of addresses on
--- the stack. So two threads that have the same such words in the same places have the same stack.
--- Words that are left over from earlier calls only make equal stacks look different.
local areas = require "hookperf.kernel.compiler.areas"
local hashing = require "hookperf.kernel.compiler.hashing"

--- Bytes of the kernel's memory or the thread's.
---@alias hookperf.Stretch { address: hookperf.Word, size: hookperf.Word }

---@class hookperf.Scan
---@field code hookperf.Code
---@field thread hookperf.UserThread
---@field stack hookperf.Stretch
---@field hash hookperf.Variable
---@field start hookperf.Variable these are of the area that a word has last pointed into
---@field size hookperf.Variable
---@field key hookperf.Variable zero if that has no code

local fingerprints = {}

local MOST_TURNS, SMALLEST_PAGE, LOWEST_MAPPING = 16000, 4096, 65536

---@param scan hookperf.Scan
---@param word hookperf.Word
---@param position hookperf.Word
local function mix_word(scan, word, position)
  local code = scan.code
  local done, is_elsewhere, is_known = code.label(), code.label(), code.label()
  code:jump_if(word, "below", LOWEST_MAPPING, done)
  local height = code:compute(word, "-", scan.stack.address)
  code:jump_if(height, "above", scan.stack.size, is_elsewhere)
  code:move(scan.hash, hashing.mix(code, scan.hash, position, height))
  code:jump(done)

  code:add(is_elsewhere)
  local address = code:compute(word, "&", code.batch.machine.unwinder().layout.code_mask)
  code:jump_if(code:compute(address, "-", scan.start), "below", scan.size, is_known)
  local area = areas.find(code, scan.thread.memory, address, done)
  code:move(scan.start, area.start)
  code:move(scan.size, code:compute(area.finish, "-", area.start))
  code:move(scan.key, 0)
  code:jump_if(area.flags, "none", areas.EXECUTABLE, done)
  code:move(scan.key, areas.key(code, area, scan.thread.process))
  code:add(is_known)
  code:jump_if(scan.key, "==", 0, done)
  code:move(scan.hash, hashing.mix(code, scan.hash, position, address, scan.key))
  code:add(done)
end

---@param code hookperf.Code
---@param thread hookperf.UserThread
---@param hash hookperf.Word of the frames that are known
---@param stretches hookperf.Stretch[] the stack, and what else user space will go by
---@param too_long hookperf.Operation
---@return hookperf.Word
function fingerprints.take(code, thread, hash, stretches, too_long)
  local scan = { code = code, thread = thread, stack = stretches[1], hash = code:word(hash) }
  scan.start, scan.size, scan.key = code:word(0), code:word(0), code:word(0)
  local index, base, size, offset = code:word(0), code:word(0), code:word(0), code:word(0)
  local last_turn = code:compute(code.turns, "-", MOST_TURNS)
  local done, has_word, is_unread = code.label(), code.label(), code.label()
  local head =
    code:begin_loop { scan.hash, scan.start, scan.size, scan.key, index, base, size, offset }
  code:jump_if(code.turns, "<", last_turn, too_long)
  code:jump_if(offset, "<", size, has_word)
  code:jump_if(index, "==", #stretches, done)
  for i, stretch in ipairs(stretches) do
    code:move(base, code:choose(index, "==", i - 1, stretch.address, base))
    code:move(size, code:choose(index, "==", i - 1, stretch.size, size))
  end
  code:move(index, code:compute(index, "+", 1))
  code:move(offset, 0)
  code:again(head)

  code:add(has_word)
  local address, cell, words = code:compute(base, "+", offset), code:cell(1)
  code:jump_if(code:ask("probe_read", cell, { address = cell }, 8, address), "~=", 0, is_unread)
  mix_word(scan, words[1], code:compute(offset, "+", index))
  code:move(offset, code:compute(offset, "+", 8))
  code:again(head)

  code:add(is_unread)
  local next_page = code:compute(code:compute(address, "|", SMALLEST_PAGE - 1), "+", 1)
  code:move(offset, code:compute(next_page, "-", base))
  code:again(head)
  code:add(done)
  return scan.hash
end

return fingerprints
