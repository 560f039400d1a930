--- The names of events: which a spec has, which are the entries of spans, and which their ends.
local events = require "hookperf.runtime.events"
local native = require "hookperf.runtime.native"

local names = {}

--- The names and globs in a spec; nil if it is malformed, and `native.failure` then says how.
---@param spec string
---@return string[]?
function names.patterns_of(spec)
  local lines, patterns = native.string(native.C.hp_event_names(native.run, spec)), {}
  for name in (lines or ""):gmatch "[^\n]+" do
    patterns[#patterns + 1] = name
  end
  return lines and patterns
end

---@param event hookperf.EventInfo
---@param patterns string[]
---@return boolean
function names.matches_any(event, patterns)
  for _, pattern in ipairs(patterns) do
    if events.matches(event, pattern) then
      return true
    end
  end
  return false
end

local EXITS = {
  ["%f[%w_]syscalls:sys_enter"] = "syscalls:sys_exit",
  ["%f[%w_]raw_syscalls:sys_enter"] = "raw_syscalls:sys_exit",
  ["%f[%w_]kprobe:"] = "kretprobe:",
  ["%f[%w_]uprobe:"] = "uretprobe:",
}

--- The returns that belong to some entries; nil if there is no entry among them.
---@param entries string a name, or a spec whose probes have no arguments
---@return string?
function names.exit_of(entries)
  local exits = entries
  for pattern, replacement in pairs(EXITS) do
    exits = exits:gsub(pattern, replacement)
  end
  return exits ~= entries and not entries:find "%%return" and exits or nil
end

--- The two sides of "A -> B"; nil for a spec without an arrow. A probe's arguments have arrows too,
--- as in `req->size`, but those have no blanks around them and come after the first word.
---@param spec string
---@return string? from
---@return string? to
function names.split(spec)
  local from, to = (" " .. spec .. " "):match "^(.-)%s%->%s(.*)$"
  if not from and not spec:find "operator%->" then
    from, to = spec:match "^(%S-)%->(.*)$"
  end
  return from and from:match "^%s*(.-)%s*$", to and to:match "^%s*(.-)%s*$"
end

names.NO_ENTRY = "hp.span: %s is not the entry of a call; name one, as in "
  .. 'syscalls:sys_enter_read, kprobe:vfs_read or uprobe:libc:malloc, or both ends: "A -> B"'

return names
