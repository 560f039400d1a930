--- The format of folded stacks: `thread;main;work 1250000`.
local functions = require "hookperf.profile.functions"
local path = require "hookperf.profile.path"
local report = require "hookperf.report"

local folding = {}

-- Past this, the lines so far are written and forgotten. Readers add up lines that repeat.
local MOST_BYTES = 32 * 2 ^ 20
local BYTES_FOR_A_LINE = 80 -- beside its frames

---@param name string
---@return string name with nothing in it that the format gives a meaning
function folding.safe(name)
  return (report.escape(name):gsub(";", ":"):gsub("^[ #]", "_"):gsub("^$", "_"))
end

--- Numbers the words, each a name with what follows it, so that paths of them sort as lines do.
---@param names string[]
---@return table<string, integer> ranks
---@return string[] words by rank
local function rank_words(names)
  local ranks, words = {}, {}
  for _, name in ipairs(names) do
    if not ranks[name] then
      words[#words + 1], words[#words + 2], ranks[name] = name, name .. ";", 0
    end
  end
  table.sort(words)
  for rank, word in ipairs(words) do
    ranks[word] = rank
  end
  return ranks, words
end

---@param weights table<string, number> by a path of indexes into `names`; it is emptied
---@param names string[]
---@param file { write: function }
local function write_sorted(weights, names, file)
  local ranks, words = rank_words(names)
  local inner, numbers, lines, sums = {}, {}, {}, {}
  for i, name in ipairs(names) do
    inner[i] = ranks[name .. ";"]
  end
  for packed, weight in pairs(weights) do
    local count = path.unpack(packed, numbers)
    numbers[count] = ranks[names[numbers[count]]]
    for i = 1, count - 1 do
      numbers[i] = inner[numbers[i]]
    end
    local line = path.pack(numbers, count)
    if not sums[line] then
      lines[#lines + 1] = line
    end
    sums[line], weights[packed] = (sums[line] or 0) + weight, nil
  end
  table.sort(lines)
  local texts = {}
  for _, line in ipairs(lines) do
    local count = path.unpack(line, numbers)
    for i = 1, count do
      texts[i] = words[numbers[i]]
    end
    file:write(table.concat(texts, "", 1, count), (" %.0f\n"):format(sums[line]))
  end
end

---@param entries profile.Entry[]
---@param frames_of fun(entry: profile.Entry): hookperf.Frame[]
---@param kernel_suffix string
---@param file { write: function }
function folding.write(entries, frames_of, kernel_suffix, file)
  local function_of, parts = functions.new(), {}
  local indexes = report.memo(function(part)
    parts[#parts + 1] = type(part) == "string" and { name = part } or part
    return #parts
  end)
  local index_of_frame =
    report.memo(function(frame) return indexes[function_of(frame)] end, { weak = true })
  local weights, size, numbers = {}, 0, {}

  local function flush()
    local names = {}
    for i, part in ipairs(parts) do
      names[i] = folding.safe(part.name) .. (part.kernel and kernel_suffix or "")
    end
    write_sorted(weights, names, file)
    weights, size = {}, 0
  end

  for _, entry in ipairs(entries) do
    local frames, wait = frames_of(entry), entry.wait
    local count = #frames + 1
    numbers[1] = indexes[entry.comm]
    for i = 1, #frames do
      numbers[count + 1 - i] = index_of_frame[frames[i]]
    end
    if wait then
      count = count + 1
      numbers[count] = indexes["[" .. wait .. "]"]
    end
    local packed = path.pack(numbers, count)
    size = size + (weights[packed] and 0 or #packed + BYTES_FOR_A_LINE)
    weights[packed] = (weights[packed] or 0) + entry.weight
    if size > MOST_BYTES then
      flush()
    end
  end
  flush()
end

return folding
