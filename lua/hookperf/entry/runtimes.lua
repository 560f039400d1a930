--- The entries for `hp.runtime`.
local ffi = require "ffi"
local load_shipped = require "hookperf.loader.runtimes"
local runtimes = require "hookperf.runtimes"

local entries = {}

---@param is_nested boolean
---@param pointer lightuserdata
---@return boolean is_wanted
function entries.attach(is_nested, pointer)
  local file = ffi.cast("const struct hp_mapped_file *", pointer) ---@type any
  local path = ffi.string(file.path):gsub(" %(deleted%)$", "")
  load_shipped(path:match "[^/]*$")
  return runtimes.attach(file, path, is_nested)
end

---@param is_nested boolean
---@param pointer lightuserdata
function entries.describe(is_nested, pointer)
  runtimes.describe(ffi.cast("const struct hp_walked *", pointer), is_nested)
end

---@param is_nested boolean
---@param pointer lightuserdata
function entries.step(is_nested, pointer)
  runtimes.step(ffi.cast("struct hp_step *", pointer), is_nested)
end

---@param pointer lightuserdata
function entries.forget(_, pointer)
  runtimes.forget(ffi.cast("const struct hp_walked *", pointer) --[[@as any]].pid)
end

return entries
