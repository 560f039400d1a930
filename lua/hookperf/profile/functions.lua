--- Tells which function a frame is in, and what to call it.
local report = require "hookperf.report"

---@class profile.Function
---@field name string as it is shown. It gains parameters when an overload of it turns up
---@field plain string the name without parameters
---@field signature string? the name with them
---@field dso string? its binary, or for a runtime's function its source file
---@field kernel boolean?

local functions = {}

local unversioned = report.memo(function(symbol)
  return symbol:match "^([%w_.]+)@@?%u[%w_.]*$" or symbol
end, { most = 10000 })

local bare_files = report.memo(function(path)
  local file = path:match "[^/]*$"
  return file:match "^%[(.*)%]$" or file
end, { most = 10000 })

--- Without a symbol it is the file in brackets, with the function's offset if that is known.
---@param frame { symbol: string?, dso: string?, function_start: any }|hookperf.Sample
---@return string
function functions.name_of(frame)
  local symbol = frame.symbol
  if symbol then
    return symbol:find("@", 1, true) and unversioned[symbol] or symbol
  end
  local file = bare_files[frame.dso or "unknown"]
  local start = type(frame) == "table" and frame.function_start
  return start and ("[%s+0x%x]"):format(file, start) or ("[%s]"):format(file)
end

--- A runtime's functions are in no binary, and those of two source files may have one name.
---@param frame hookperf.Frame
---@return string?
local function home_of(frame)
  return frame.runtime and (frame.file or frame.runtime) or frame.dso
end

---@param namesakes profile.Function[]
---@param frame hookperf.Frame
---@return profile.Function
local function find_or_add(namesakes, frame)
  local signature = frame.signature and frame.signature:gsub(" %[clone [^%]]*%]", "")
  for _, known in ipairs(namesakes) do
    if known.signature == signature or not signature or not known.signature then
      known.signature = known.signature or signature
      return known
    end
  end
  local plain, dso = functions.name_of(frame), home_of(frame)
  namesakes[#namesakes + 1] =
    { name = plain, plain = plain, signature = signature, dso = dso, kernel = frame.kernel }
  if #namesakes > 1 then
    for _, known in ipairs(namesakes) do
      known.name = known.signature --[[@as string]]
    end
  end
  return namesakes[#namesakes]
end

local function new_table()
  return {}
end

--- Read the names only once every frame has been seen.
---@return fun(frame: hookperf.Frame): profile.Function function_of
function functions.new()
  local files = report.memo(function()
    return { found = {}, namesakes = report.memo(new_table) }
  end)
  return function(frame)
    local file = files[home_of(frame) or frame.kernel or ""]
    local key = frame.signature or frame.symbol or frame.function_start or ""
    local found = file.found[key]
    if not found then
      found = find_or_add(file.namesakes[functions.name_of(frame)], frame)
      file.found[key] = found
    end
    return found
  end
end

return functions
