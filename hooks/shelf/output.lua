--- Where a hook's words and files go.
local hp = require "hookperf"

local CANNOT_RUN = 125

local output = {}

--- Remarks go to stderr, since stdout may be a report or the command's own.
---@param format string
---@param ... any
function output.say(format, ...)
  io.stdout:flush()
  io.stderr:write("hookperf: ", format:format(...), "\n")
end

---@param reason string as `hp.output` gives it, which ends with "choose another path"
---@return string
local function with_remedy(reason)
  return reason .. " with --set output=PATH"
end

--- An `hp.output` whose failure is reported, and ends the run.
---@class shelf.File
---@field path string
---@field private output hookperf.Output
local File = {}
File.__index = File

--- Finds out at once whether the path can be written, and leaves nothing there. "-" is stdout.
---@param path string
---@return shelf.File? file
---@return string? problem
function output.file(path)
  if path == "" then
    return nil, with_remedy "the name of the output is empty; choose a path"
  end
  local opened, reason = hp.output(path)
  if not opened then
    return nil, with_remedy(reason --[[@as string]])
  end
  return setmetatable({ path = path, output = opened }, File), nil
end

--- A failure ends the recording; `commit` reports it.
---@param ... string
function File:write(...)
  if not self.output:write(...) then
    hp.stop(CANNOT_RUN)
  end
end

--- Puts what was written in place. The next write starts a new version.
---@return boolean
function File:commit()
  local done, reason = self.output:commit()
  if not done then
    output.say("%s", with_remedy(reason --[[@as string]]))
    hp.stop(CANNOT_RUN)
  end
  return done ~= nil
end

--- Drops what was written since the last commit.
function File:discard()
  self.output:discard()
end

--- Commits, and tells the user what to do with the file.
---@param advice string
---@return boolean
function File:deliver(advice)
  local done = self:commit()
  if done and self.path ~= "-" then
    output.say("wrote %s; %s", self.path, advice)
  end
  return done
end

return output
