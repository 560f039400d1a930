--- The entries for `hp.runtime`.
local ffi = require "ffi"
local loader = require "hookperf.loader"
local native = require "hookperf.runtime.native"
local runtimes = require "hookperf.runtimes"

local C = native.C

local entries = {}

--- Loads the shipped modules for a file, unless a script has one of the same name.
---@param file_name string
local function load_shipped(file_name)
  for index = 0, math.huge do
    local path = native.string(C.hp_shipped_runtime(file_name, index))
    if not path then
      return
    elseif not runtimes.has(path:match "([^/]*)%.lua$") then
      runtimes.is_shipping = true
      local ok, problem = loader.run_embedded(path)
      runtimes.is_shipping = false
      assert(ok, problem)
    end
  end
end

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
