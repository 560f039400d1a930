--- Turns whatever a script threw into a message, a place and a traceback of the script's frames.
local getinfo, pcall, tostring, type = debug.getinfo, pcall, tostring, type

---@class hookperf.Thrown
---@field message string
---@field place string? such as "count.lua:12"
---@field frames string[]

local traceback = {}

local FRAMES_SHOWN = 12
local FRAMES_SEARCHED = 40

---@param info debuginfo
---@return boolean
local function is_script(info)
  return info.what ~= "C" and info.source:sub(1, 10) ~= "=[hookperf"
end

---@param info debuginfo
---@return string
local function path_of(info)
  return info.source:match "^[@=](.*)" or info.short_src
end

---@param info debuginfo
---@param line integer
---@return string
local function place_of(info, line)
  return path_of(info):match "[^/]*$" .. ":" .. line
end

--- Where a function was defined, for when a tail call has left no frame of the script.
---@param fn function
---@return string?
function traceback.definition(fn)
  local info = getinfo(fn, "S")
  return is_script(info) and place_of(info, info.linedefined) or nil
end

---@param value any
---@return string
local function message_of(value)
  local ok, text = pcall(tostring, value)
  if not ok or type(text) ~= "string" then
    return "a " .. type(value) .. " was thrown, and its __tostring failed"
  elseif type(value) == "table" and text:find "^table: 0x" then
    local message = rawget(value, "message")
    return type(message) == "string" and message or "a table was thrown"
  end
  return value == nil and "nil was thrown" or text
end

---@param info debuginfo
---@return string
local function describe_frame(info)
  local within = info.what == "main" and "the top level"
    or info.name and "function '" .. info.name .. "'"
    or "the function at line " .. info.linedefined
  return path_of(info) .. ":" .. info.currentline .. ": in " .. within
end

local Located = { __tostring = function(thrown) return thrown.place .. ": " .. thrown.message end }

--- An error to throw for code that is not running, such as a kernel hook's.
---@param message string
---@param places { info: debuginfo, line: integer }[] the innermost first
---@return hookperf.Thrown
function traceback.at(message, places)
  local frames = {}
  for _, place in ipairs(places) do
    local info = place.info
    local frame = ("%s:%d: in the function at line %d"):format(path_of(info), place.line,
      info.linedefined)
    -- In a one-liner, every frame reads the same.
    if frame ~= frames[#frames] then
      frames[#frames + 1] = frame
    end
  end
  local place = place_of(places[1].info, places[1].line)
  return setmetatable({ message = message, place = place, frames = frames }, Located)
end

--- The message handler for `xpcall`.
---@param value any
---@return hookperf.Thrown
function traceback.capture(value)
  if rawequal(getmetatable(value), Located) then
    return value
  end
  local thrown = { message = message_of(value), frames = {} }
  -- What `error(message, 2)` makes of a hook's caller.
  thrown.message = thrown.message:gsub("^%[hookperf%.runtime%.relay%]:0: ", "")
  for level = 2, FRAMES_SEARCHED do
    local info = getinfo(level, "Sln")
    if not info or #thrown.frames == FRAMES_SHOWN then
      thrown.frames[#thrown.frames + 1] = info and "..."
      break
    elseif is_script(info) then
      local line = info.currentline > 0 and info.currentline or info.linedefined
      local prefix = info.short_src .. ":" .. info.currentline .. ": "
      if not thrown.place and thrown.message:sub(1, #prefix) == prefix then
        thrown.message = thrown.message:sub(#prefix + 1)
      end
      thrown.place = thrown.place or place_of(info, line)
      thrown.frames[#thrown.frames + 1] = describe_frame(info)
    end
  end
  return thrown
end

--- What `xpcall` returned, also when there was no memory or stack left to run the handler.
---@param result any
---@return hookperf.Thrown
function traceback.recover(result)
  if type(result) == "table" then
    return result
  end
  return { message = type(result) == "string" and result or "stack overflow", frames = {} }
end

---@param thrown hookperf.Thrown
---@return string text empty, or starting with a newline
function traceback.format(thrown)
  local frames = table.concat(thrown.frames, "\n\t")
  return frames ~= "" and "\nstack traceback:\n\t" .. frames or ""
end

return traceback
