--- The kinds of number that stand for a stack: a sample's, a kernel hook's, and half of a sample's.
local native = require "hookperf.runtime.native"

local C = native.C

local stack_ids = {}

local FIRST_OF_HOOK = 2 ^ C.HP_ID_BIT
local FIRST_PROVISIONAL = FIRST_OF_HOOK + 2 ^ C.HP_PROVISIONAL_BIT
local FIRST_HALF = FIRST_OF_HOOK / 2

---@param id any
---@return boolean
function stack_ids.is_of_hook(id)
  return type(id) == "number" and id >= FIRST_OF_HOOK and id < 2 * FIRST_OF_HOOK
end

--- Until the kernel can unwind a stack, it gives it provisional ids. This is the one that it
--- will give from then on. Any other integer stays as it is.
---@param id hookperf.Int
---@return hookperf.Int
function stack_ids.final(id)
  if type(id) == "number" and id >= FIRST_PROVISIONAL and id < 2 * FIRST_OF_HOOK then
    return tonumber(native.reenter(C.hp_final_stack_id, native.run, id)) --[[@as integer]]
  end
  return id
end

--- The keys under which the kernel may have what user space knows under this one.
---@param key any
---@return any[]
function stack_ids.aliases(key)
  local list = { key }
  while stack_ids.is_of_hook(key) do
    key = tonumber(C.hp_next_stack_id(native.run, key))
    list[#list + 1] = key ~= 0 and key or nil
  end
  return list
end

---@type table<string, integer>
local halves_by_text = {}

--- What stands for the kernel's or the user's frames of a sample's stack. Equal halves get one id.
---@param id integer
---@param frames hookperf.Frame[]
---@param is_kernel boolean
---@return integer
function stack_ids.half(id, frames, is_kernel)
  local texts = {}
  for _, frame in ipairs(frames) do
    if frame.kernel == is_kernel then
      texts[#texts + 1] = ("%s %s %s"):format(frame.dso, frame.symbol, frame.offset or frame.addr)
    end
  end
  local text = table.concat(texts, "\n")
  halves_by_text[text] = halves_by_text[text] or FIRST_HALF + 2 * id + (is_kernel and 1 or 0)
  return halves_by_text[text]
end

--- The reverse.
---@param id any
---@return integer? whole nil unless the id is that of a half
---@return boolean? is_kernel
function stack_ids.whole_of(id)
  if type(id) == "number" and id >= FIRST_HALF and id < FIRST_OF_HOOK then
    return math.floor((id - FIRST_HALF) / 2), id % 2 == 1
  end
  return nil
end

return stack_ids
