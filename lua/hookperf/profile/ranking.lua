--- Adds up a profile by function, or by whatever else a frame belongs to.
local report = require "hookperf.report"

---@class profile.Row
---@field key any
---@field self number the weight of the stacks that end in it
---@field total number the weight of the stacks that have it, each counted once
---@field waiting number the part of the total that was not on a CPU
---@field samples number that end in it

---@alias profile.Sums { weight: number, samples: number, waiting: number }

local ranking = {}

--- Every wait ends in the kernel's scheduler, so it is charged to the user code that asked for it,
--- and the kernel's frames get no rows for it.
---@param entry profile.Entry
---@param frames hookperf.Frame[]
---@return integer
local function own_frame(entry, frames)
  for i = 1, entry.wait and #frames or 0 do
    if not frames[i].kernel then
      return i
    end
  end
  return 1
end

local NO_FRAMES = { {} }

---@param entries profile.Entry[]
---@param frames_of fun(entry: profile.Entry): hookperf.Frame[]
---@param key_of fun(frame: hookperf.Frame, entry: profile.Entry): any
---@param earlier { rows: profile.Row[], sums: profile.Sums }? to add to; it stays as it is
---@return profile.Row[] rows in no order
---@return profile.Sums sums
function ranking.of(entries, frames_of, key_of, earlier)
  local rows, sums = {}, { weight = 0, samples = 0, waiting = 0 }
  local by_key = report.memo(function(key)
    rows[#rows + 1] = { key = key, self = 0, total = 0, waiting = 0, samples = 0, last_entry = 0 }
    return rows[#rows]
  end)
  if earlier then
    for _, old in ipairs(earlier.rows) do
      local row = by_key[old.key]
      row.self, row.total, row.waiting, row.samples = old.self, old.total, old.waiting, old.samples
    end
    for name, sum in pairs(earlier.sums) do
      sums[name] = sum
    end
  end
  for number, entry in ipairs(entries) do
    local frames, weight, samples = frames_of(entry), entry.weight, entry.samples
    frames = #frames > 0 and frames or NO_FRAMES
    local own, waiting = own_frame(entry, frames), entry.wait and weight or 0
    for i = own, #frames do
      local row = by_key[key_of(frames[i], entry)]
      if row.last_entry ~= number then
        row.total, row.waiting, row.last_entry = row.total + weight, row.waiting + waiting, number
      end
      if i == own then
        row.self, row.samples = row.self + weight, row.samples + samples
      end
    end
    sums.weight, sums.samples = sums.weight + weight, sums.samples + samples
    sums.waiting = sums.waiting + waiting
  end
  return rows, sums
end

---@param part number
---@param whole number
---@return string
function ranking.share(part, whole)
  return ("%.2f%%"):format(whole > 0 and 100 * part / whole or 0)
end

return ranking
