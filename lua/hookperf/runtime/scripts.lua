--- The loaded scripts, which of them is running, and what each holds on to.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"

--- Where a script came from. A reload keeps it.
---@class hookperf.Origin
---@field source string
---@field name string? of a tool
---@field settings hookperf.Settings? that `.load` or `.set` gave it
---@field file string? the absolute path to read it from again
---@field is_inline boolean?
---@field object string? the BPF object that holds the source
---@field source_path string? the file whose lines the source follows, if not the script's own
---@field client integer? the REPL client that loaded it

---@class hookperf.Script
---@field path string
---@field dir string
---@field module_files string[] those that it has required
---@field origin hookperf.Origin
---@field globals table
---@field library hookperf.Library
---@field directory integer? a descriptor of its working directory, once it has changed that
---@field input file*? as `io.input` has set it
---@field output file*? likewise
---@field state table
---@field events table<integer, true>? the indexes that it sees; nil for all
---@field options hookperf.Option[]
---@field held hookperf.Holding[]
---@field is_loading boolean?
---@field is_unloaded boolean?
---@field manual string? a comment for --help, in place of the one that its source opens with
---@field after_top_level fun()? counts as the end of it
---@field staged hookperf.Hook[]? its hooks, while it may yet fail to take over
---@field predecessor hookperf.Script? while it is being reloaded
---@field successor hookperf.Script? once it has been
---@field locals hookperf.Locals? as the prompt last found them

--- An event or a BPF object that a top level asked for.
---@class hookperf.Holding
---@field call string
---@field value any
---@field is_open fun(value: any): boolean
---@field close fun(value: any)

local scripts = {}

---@type hookperf.Script[]
scripts.all = {}

--- Whether the top levels of the command line have all run.
scripts.loaded = false

--- The hook being called, or the last one. A top level and a line at the prompt count as hooks.
---@type hookperf.Hook?
scripts.running = nil

--- Told of what scripts do to the run, and of their faults. Only the spec harness listens.
---@type fun(kind: string, details: any)
scripts.observe = function() end

---@return hookperf.Script
function scripts.current()
  local hook = scripts.running
  if not hook then
    check.fail "no script is running"
  end
  ---@cast hook hookperf.Hook
  return hook.script
end

--- What a script has become through reloads.
---@param script hookperf.Script
---@return hookperf.Script
function scripts.latest(script)
  if script.successor then
    return scripts.latest(script.successor)
  end
  return script
end

--- Equal for equal arguments. Nesting that no option has is told apart by identity.
---@param value any
---@param depth integer
---@return string
local function spell(value, depth)
  if type(value) ~= "table" then
    local is_plain = type(value) ~= "userdata" and (type(value) ~= "cdata" or int.is_wide(value))
    return type(value) .. (is_plain and ("%q"):format(int.tostring(value)) or "")
  elseif depth == 0 then
    return ("%p"):format(value)
  end
  local entries = {}
  for key, member in next, value do
    entries[#entries + 1] = spell(key, depth - 1) .. "=" .. spell(member, depth - 1)
  end
  table.sort(entries)
  return "{" .. table.concat(entries, ",") .. "}"
end

---@param script hookperf.Script?
---@param holding hookperf.Holding
---@return boolean
local function holds(script, holding)
  for _, other in ipairs(script and script.held or {}) do
    if other == holding then
      return true
    end
  end
  return false
end

--- Calls `open`, unless a reload repeats a call whose result is still there.
---@generic T
---@param call any[] the name and the arguments
---@param open fun(): T
---@param is_open fun(value: T): boolean
---@param close fun(value: T)
---@return T
function scripts.hold(call, open, is_open, close)
  local script, spelled = scripts.current(), spell(call, 6)
  if not script.is_loading then
    return open()
  end
  for _, holding in ipairs(script.predecessor and script.predecessor.held or {}) do
    if
      holding.call == spelled
      and holding.is_open(holding.value)
      and not holds(script, holding)
    then
      table.insert(script.held, holding)
      return holding.value
    end
  end
  local value = open()
  table.insert(script.held, { call = spelled, value = value, is_open = is_open, close = close })
  return value
end

--- Closes what a script holds, except what it shares with `successor`.
---@param script hookperf.Script?
---@param successor hookperf.Script?
function scripts.release(script, successor)
  for _, holding in ipairs(script and script.held or {}) do
    if not holds(successor, holding) then
      holding.close(holding.value)
    end
  end
end

return scripts
