--- Which functions can be kernel code.
local origins = {}

--- Of hookperf's own modules, only these are written in the language of kernel code.
local KERNEL_MODULES = {
  ["=[hookperf.block]"] = true,
  ["=[hookperf.files]"] = true,
  ["=[hookperf.tcp]"] = true,
  ["=[hookperf.trace.deferring]"] = true,
}

---@param info debuginfo
---@return boolean
function origins.is_own(info) return info.source:find "^=%[hookperf" ~= nil end

---@param info debuginfo|false|nil
---@return boolean
function origins.can_compile(info)
  if not info or info.what == "C" or info.linedefined < 0 then
    return false
  end
  return KERNEL_MODULES[info.source] or not origins.is_own(info)
end

return origins
