--- The file of `hp.save_memory`. Under gzip, whose checksum finds damage, it has a line that names
--- the format, a line of JSON, and then the pages that the JSON lists.
local check = require "hookperf.base.check"
local json = require "hookperf.base.json"
local memory = require "hookperf.runtimes.memory"
local read_json = require "hookperf.base.json_reader"
local report = require "hookperf.report"
local schema = require "hookperf.base.schema"

---@class hookperf.SavedFile
---@field path string
---@field base integer
---@field answers table<string, table<string, any[]>> what its methods gave, by their argument

--- What a `walk` or a `step` was told of its thread.
---@class hookperf.SavedCall
---@field members table<string, hookperf.Int|boolean>
---@field registers hookperf.Int[]? from number zero on; these two are of a step
---@field caller (hookperf.Int|false)[]? the `pc` and `sp` that it returned

---@class hookperf.SavedThread
---@field tid integer
---@field comm string
---@field walk hookperf.SavedCall?
---@field steps hookperf.SavedCall[]

---@class hookperf.SavedProcess
---@field pid integer
---@field files hookperf.SavedFile[]
---@field threads hookperf.SavedThread[]
---@field pages table<integer, string|false> by number; false for one that could not be read

---@class hookperf.SavedMemory
---@field arch string
---@field processes hookperf.SavedProcess[]

local saved = {}

local FORMAT, VERSION = "hookperf memory", 1
local LARGEST_FILE = 2 ^ 28

---@param member hookperf.Schema
---@return hookperf.Schema
local function table_of(member)
  return function(value)
    for _, item in pairs(type(value) == "table" and value or {}) do
      if not member(item) then
        return false
      end
    end
    return type(value) == "table"
  end
end

---@type hookperf.Schema
local function is_scalar(value) return schema.integer(value) or schema.flag(value) end

local list, record, ID = schema.list, schema.record, schema.range(0, 2 ^ 53)
local CALL = record(
  { members = table_of(is_scalar) },
  { registers = list(schema.integer), caller = list(is_scalar) }
)
local PROCESS = record {
  pid = ID,
  files = list(record { path = schema.text, base = ID, answers = table_of(table_of(record {})) }),
  threads = list(record({ tid = ID, comm = schema.text, steps = list(CALL) }, { walk = CALL })),
  pages = list(ID),
  gaps = list(ID),
}
local INDEX = record { arch = schema.text, processes = list(PROCESS) }

---@param contents hookperf.SavedMemory
---@return string bytes
function saved.encode(contents)
  local processes, pages = {}, {}
  for i, process in ipairs(contents.processes) do
    local entry = { pid = process.pid, files = process.files, threads = process.threads }
    processes[i], entry.pages, entry.gaps = entry, {}, {}
    for number, page in pairs(process.pages) do
      table.insert(page and entry.pages or entry.gaps, number)
      pages[#pages + 1] = page or nil
    end
  end
  local index = json.encode { arch = contents.arch, processes = processes }
  return report.gzip(("%s %d\n%s\n"):format(FORMAT, VERSION, index) .. table.concat(pages))
end

---@param path string
---@return string
local function read_file(path)
  local file, problem = io.open(path, "rb")
  if not file then
    return check.fail("cannot read %s", problem)
  end
  local bytes, why_not = file:read(LARGEST_FILE)
  file:close()
  return why_not and check.fail("cannot read %s: %s", path, why_not) or bytes or ""
end

--- Raises, with the cause and the remedy, unless the file is sound.
---@param path string
---@return hookperf.SavedMemory
function saved.read(path)
  local function refuse(cause)
    check.fail("%s %s; make one with `hookperf threads -p PID --save-memory FILE`", path, cause)
  end
  local packed = read_file(path)
  local bytes = packed:find "^\31\139" and (report.gunzip(packed) or refuse "is damaged") or ""
  local version, text, at = bytes:match("^" .. FORMAT .. " (%d+)\n([^\n]*)\n()")
  if not version then
    refuse "is no file of saved memory"
  elseif tonumber(version) ~= VERSION then
    refuse "is from a later version of hookperf"
  end
  local contents = read_json(text)
  if not INDEX(contents) then
    refuse "is damaged"
  end
  for _, process in ipairs(contents.processes) do
    local pages = {}
    for _, number in ipairs(process.gaps) do
      pages[number] = false
    end
    for _, number in ipairs(process.pages) do
      pages[number], at = bytes:sub(at, at + memory.PAGE - 1), at + memory.PAGE
    end
    process.pages = pages
  end
  if at ~= #bytes + 1 then
    refuse "is damaged"
  end
  return contents
end

return saved
