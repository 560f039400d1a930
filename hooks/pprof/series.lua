--- Files that are named by their date, of which only the latest are kept.
local ffi = require "ffi"

ffi.cdef [[
  void *series_opendir(const char *) __asm__("opendir");
  void *series_readdir(void *) __asm__("readdir");
  int series_closedir(void *) __asm__("closedir");
]]

local C = ffi.C --[[@as any]]
-- It has no name, which a reload could not define again.
local Entry = ffi.typeof "struct { uint64_t ino, at; uint16_t size; uint8_t type; char name[]; } *"
local DATE = "^%d%d%d%d%d%d%d%dT%d%d%d%d%d%d%.%d%d%dZ$"

---@class pprof.Series
---@field private directory string empty, or with its final slash
---@field private stem string
---@field private extension string
local Series = {}
Series.__index = Series

--- `profile.pb.gz` gives `profile-20260131T235959.250Z.pb.gz`, in UTC so that the names sort.
---@param seconds number since 1970
---@return string
function Series:path(seconds)
  local milliseconds = math.floor(seconds * 1000 + 0.5)
  local date = os.date("!%Y%m%dT%H%M%S", math.floor(milliseconds / 1000))
  local stamp = ("%s.%03dZ"):format(date, milliseconds % 1000)
  return self.directory .. self.stem .. stamp .. self.extension
end

--- Those of earlier runs too.
---@return string[] paths oldest first
function Series:list()
  local paths, directory = {}, C.series_opendir(self.directory .. ".")
  local found = directory ~= nil and C.series_readdir(directory) or nil
  while found ~= nil do
    local name = ffi.string(ffi.cast(Entry, found) --[[@as any]].name)
    local date = name:sub(#self.stem + 1, -#self.extension - 1)
    if date:find(DATE) and name == self.stem .. date .. self.extension then
      paths[#paths + 1] = self.directory .. name
    end
    found = C.series_readdir(directory)
  end
  if directory ~= nil then
    C.series_closedir(directory)
  end
  table.sort(paths)
  return paths
end

--- `latest` stays whatever its date, since a clock can be set back.
---@param count integer how many to keep
---@param latest string
function Series:prune(count, latest)
  local paths = self:list()
  local excess = #paths - count
  for _, path in ipairs(paths) do
    if excess > 0 and path ~= latest then
      os.remove(path)
      excess = excess - 1
    end
  end
end

---@param path string what one file alone would be called
---@return pprof.Series
return function(path)
  local directory, name = path:match "^(.-)([^/]*)$"
  local extension = name:match "%.pb%.gz$" or name:match ".(%.%a+)$" or ""
  local stem = name:sub(1, #name - #extension) .. "-"
  return setmetatable({ directory = directory, stem = stem, extension = extension }, Series)
end
