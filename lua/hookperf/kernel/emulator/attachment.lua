--- A kernel hook's events where there is no kernel, and the check of its language.
local arrows = require "hookperf.kernel.compiler.arrows"
local check = require "hookperf.base.check"
local compiler = require "hookperf.kernel.compiler"
local event_names = require "hookperf.kernel.common.event_names"
local events = require "hookperf.runtime.events"
local native = require "hookperf.runtime.native"
local notes = require "hookperf.runtime.notes"
local value = require "hookperf.kernel.compiler.value"

local C, matches_any = native.C, event_names.matches_any

---@class hookperf.EmulatedAttachment: hookperf.Attachment
---@field patterns string[] of the names of its events, or of a span's entries
---@field exit_patterns string[] and of its ends
---@field under_way table<any, table> a span's entries; see spans.lua
---@field arrow_count integer how many those are, if it has an arrow
---@field checked hookperf.Arrow? as which the language of any span is checked
---@field on_change fun()
local Attachment = {}
Attachment.__index = Attachment

---@param event hookperf.EventInfo
---@return "hook"|"entry"|"exit"|"both"|nil role what the event is to this hook
function Attachment:role_of(event)
  local is_exit = matches_any(event, self.exit_patterns)
  if not matches_any(event, self.patterns) then
    return is_exit and "exit" or nil
  end
  return is_exit and "both" or self.request.is_span and "entry" or "hook"
end

--- Whether it runs on the saved events of a file, in place of the samples.
---@return boolean
function Attachment:is_in_file()
  return not native.has_kernel
    and notes.all()[1] ~= nil
    and require("hookperf.kernel.emulator.saved").has(self)
end

---@param patterns string[]
---@return hookperf.EventInfo[]
local function recorded_events(patterns)
  local found = {}
  for _, event in ipairs(events.all()) do
    found[#found + 1] = matches_any(event, patterns) and event or nil
  end
  return found
end

---@param self hookperf.EmulatedAttachment
local function tell_if_idle(self)
  local request = self.request
  local lacking = not recorded_events(self.patterns)[1] and (request.from or request.spec)
    or not recorded_events(self.exit_patterns)[1] and (request.to or self.exit_patterns[1])
  if request.is_filter then
    native.notice(
      "only the kernel applies the filter of '%s'; replay gives all that was recorded",
      request.spec
    )
  elseif lacking and not self:is_in_file() then
    self.lacks_events = true
    native.notice(
      "%s does not run: the file has no samples of %s; record them with -e, or run this script "
        .. "with --save",
      request.call,
      lacking
    )
  end
end

---@param request hookperf.AttachmentRequest
---@param spec string
---@return string[]
local function patterns_of(request, spec)
  return event_names.patterns_of(spec) or check.fail("%s: %s", request.call, native.failure())
end

---@param request hookperf.AttachmentRequest
---@param backend hookperf.Backend
---@param on_change fun() called when it starts or stops
---@return hookperf.EmulatedAttachment
function Attachment.open(request, backend, on_change)
  local self = setmetatable({ request = request, under_way = {}, arrow_count = 0 }, Attachment)
  self.backend, self.on_change = backend, on_change
  self.patterns = patterns_of(request, request.from or request.spec)
  self.exit_patterns = request.to and patterns_of(request, request.to) or {}
  if request.is_span and not request.to then
    for i, name in ipairs(self.patterns) do
      self.exit_patterns[i] = event_names.exit_of(name) or check.fail(event_names.NO_ENTRY, name)
    end
  end
  if native.info.is_replay and not (request.is_recorded or request.is_optional) then
    tell_if_idle(self)
  end
  return self
end

--- The fields that a file's tracepoints have, or in a strict spec this machine's.
--- A probe has more in the kernel than were recorded.
---@param patterns string[]
---@return table<string, function>?
local function known_fields(patterns)
  local fields = nil
  if native.info.is_strict then
    for _, pattern in ipairs(patterns) do
      local real = C.hp_real_event(native.run, pattern)
      if real == nil then
        return nil
      end
      fields = fields or {}
      for i = 0, real.field_count - 1 do
        fields[native.string(real.fields[i].name)] = value.unknown
      end
    end
  end
  if native.info.is_replay then
    for _, event in ipairs(recorded_events(patterns)) do
      if event.name:find "^%a*probe:" or event.name:find "^usdt:" then
        return nil
      end
      fields = fields or {}
      for _, name in ipairs(event.field_names) do
        fields[name] = value.unknown
      end
    end
  end
  if fields and table.concat(patterns):find "raw_syscalls:" then
    fields.syscall = value.unknown
  end
  return fields
end

local LONGEST_NAME = 64

---@param batch hookperf.Batch
---@param label string
---@param fields table<string, function>?
---@return hookperf.KernelEvent
local function any_event(batch, label, fields)
  return {
    label = label,
    fields = fields,
    name = function(code)
      return value.string(select(2, code:gather({}, LONGEST_NAME / 8)), code:word(0), LONGEST_NAME)
    end,
    ip = function(code) return code:word(0) end,
    find_type = batch.machine.find_type,
    verdict = 0,
  }
end

--- The programs are only made to see that they can be.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
function Attachment:compile(batch, unit)
  local request = self.request
  local fields = not self:is_in_file() and known_fields(self.patterns) or nil
  local first = any_event(batch, request.from or request.spec, fields)
  unit.runs = { name = "runs" }
  if not request.is_span then
    compiler.hook(batch, unit, first)
    return
  end
  local last = any_event(batch, request.to or request.spec, { retval = value.unknown })
  if request.to then
    last.fields = known_fields(self.exit_patterns)
  end
  if not (first.fields and last.fields) then
    first.fields, last.fields = nil, nil
  end
  self.checked = self.checked or arrows.new(request)
  local arrow = self.checked
  arrow.entries, arrow.pending, arrow.room = { first }, { first = { name = "pending" } }, 0
  arrow.all_fields = value.with(first.fields or {}, value.with(last.fields or {}, {}))
  first.begins, last.ends = arrow, arrow
  compiler.hook(batch, unit, first)
  compiler.hook(batch, unit, last)
end

function Attachment:start() self.on_change() end

Attachment.stop, Attachment.close = Attachment.start, Attachment.start

return Attachment
