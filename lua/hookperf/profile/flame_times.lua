--- Packs when each stack of the page was seen. page/times.js reads what this writes.
local buffer = require "string.buffer"
local clear = require "table.clear"

local flame_times = {}

-- A digit has five bits of a number, lowest first, and a sixth that says that more follow.
local DIGITS = {}
for digit in ("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"):gmatch "." do
  DIGITS[#DIGITS + 1] = digit
end

local FINE = 2 ^ 40 -- parts of a stack's weight, where that has fractions

---@param text string.buffer
---@param number number
local function put(text, number)
  while number >= 32 do
    text:put(DIGITS[33 + number % 32])
    number = math.floor(number / 32)
  end
  text:put(DIGITS[1 + number])
end

---@class flame.Seen the slices of one stack
---@field slices integer[]
---@field weights table<integer, number>
---@field samples table<integer, number>

--- Twice the number of slices, plus 1 if they have weights. Then for each the distance from the one
--- before and, unless it is alone, its samples and its weight. Weights are left out where all
--- samples weigh the same.
---@param text string.buffer
---@param seen flame.Seen
local function put_stack(text, seen)
  local slices, weights, samples = seen.slices, seen.weights, seen.samples
  if #slices == 1 then
    put(text, 2)
    put(text, slices[1])
    return
  end
  table.sort(slices)
  local has_weights, has_fractions, sum = false, false, 0
  for _, slice in ipairs(slices) do
    local weight = weights[slice]
    has_weights = has_weights or weight / samples[slice] ~= weights[slices[1]] / samples[slices[1]]
      or samples[slice] == 0
    has_fractions, sum = has_fractions or weight % 1 ~= 0, sum + weight
  end
  put(text, 2 * #slices + (has_weights and 1 or 0))
  for i, slice in ipairs(slices) do
    put(text, slice - (slices[i - 1] or 0))
    put(text, samples[slice])
    if has_weights then
      put(text, math.floor(weights[slice] * (has_fractions and FINE / sum or 1)))
    end
  end
end

---@class flame.Members which entries make up each stack of the page
---@field entries profile.Entry[]
---@field first integer[] for each stack in the page's order, an index into `entries`
---@field following integer[] for each entry the next of its stack, or 0

---@param activity profile.Activity
---@param members flame.Members
---@param factor integer how many slices become one
---@param most_bytes number
---@return string.buffer? text nil if it is too long
local function pack(activity, members, factor, most_bytes)
  local text, cells = buffer.new(), activity.cells
  local origin = math.floor(activity.first / (activity.width * factor))
  local slices, weights, samples = {}, {}, {}
  local seen = { slices = slices, weights = weights, samples = samples }
  for _, index in ipairs(members.first) do
    while index ~= 0 do
      local at = members.entries[index].last_cell --[[@as integer]]
      while at ~= 0 do
        local cell = cells[at]
        local slice = math.floor(cell.slice / factor) - origin
        if not weights[slice] then
          slices[#slices + 1], weights[slice], samples[slice] = slice, 0, 0
        end
        weights[slice], samples[slice] = weights[slice] + cell.weight, samples[slice] + cell.samples
        at = cell.previous
      end
      index = members.following[index]
    end
    put_stack(text, seen)
    for _, slice in ipairs(slices) do
      weights[slice] = false
    end
    clear(slices)
    if #text > most_bytes then
      return nil
    end
  end
  return text
end

---@param list profile.Entry[]
---@return profile.Activity? activity if it tells when all their weight fell
function flame_times.activity_of(list)
  local activity = list[1] and list[1].activity
  for _, entry in ipairs(list) do
    if entry.activity ~= activity then
      return nil
    end
  end
  return activity and not activity.has_gaps and activity or nil
end

--- Writes a profile's member `times`, in the finest slices that have room.
---@param file hookperf.Output
---@param activity profile.Activity
---@param members flame.Members
---@param most_bytes number
function flame_times.write(file, activity, members, most_bytes)
  local factor = 1
  repeat
    local text, width = pack(activity, members, factor, most_bytes), activity.width * factor
    if text then
      local first, last = math.floor(activity.first / width), math.floor(activity.last / width)
      local head = ',"times":{"start":%.0f,"width":%.0f,"count":%d,"cells":"'
      file:write(head:format(first * width, width, last - first + 1), text:tostring(), '"}')
    end
    factor = 2 * factor
  until text or width > activity.last - activity.first
end

return flame_times
