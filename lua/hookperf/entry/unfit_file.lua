--- A shipped tool is refused a file that it can see nothing of, since it would report that nothing
--- had happened.
local hooks = require "hookperf.runtime.hooks"

local READS_RECORDS = { sample = true, filter = true, switch = true }

---@param script hookperf.Script
---@return boolean
local function lacks_all_events(script)
  local lacks_some = false
  for _, hook in ipairs(hooks.all()) do
    if hook.script == script then
      local attachment = hook.unit and hook.unit.attachment
      if attachment and attachment.lacks_events then
        lacks_some = true
      elseif attachment and not attachment.request.is_optional then
        return false
      elseif READS_RECORDS[hook.point.name] then
        return false
      end
    end
  end
  return lacks_some
end

---@param script hookperf.Script whose top level has run
---@return string? problem
return function(script)
  local tool = not script.origin.file and script.origin.name
  if tool and lacks_all_events(script) then
    local text = "the file has none of the events of %s; make one with `hookperf %s --save FILE`"
    return text:format(tool, tool)
  end
end
