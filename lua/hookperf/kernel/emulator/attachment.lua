--- A kernel hook's events where there is no kernel, and the check of its language.
local check = require "hookperf.base.check"
local compiler = require "hookperf.kernel.compiler"
local event_names = require "hookperf.kernel.common.event_names"
local events = require "hookperf.runtime.events"
local native = require "hookperf.runtime.native"
local value = require "hookperf.kernel.compiler.value"

local C = native.C

---@class hookperf.EmulatedAttachment: hookperf.Attachment
---@field patterns string[] of the names of its events
---@field under_way table<string, table[]> a span's entries, by function and thread
---@field on_change fun()
local Attachment = {}
Attachment.__index = Attachment

local exit_of = event_names.exit_of

---@param event hookperf.EventInfo
---@return "hook"|"entry"|"exit"|nil role what the event is to this hook
function Attachment:role_of(event)
  for _, pattern in ipairs(self.patterns) do
    if events.matches(event, pattern) then
      return self.request.is_span and "entry" or "hook"
    elseif
      self.request.is_span and events.matches(event, exit_of(pattern) --[[@as string]])
    then
      return "exit"
    end
  end
  return nil
end

---@param self hookperf.EmulatedAttachment
local function tell_if_idle(self)
  local found, request = {}, self.request
  for _, event in ipairs(events.all()) do
    local role = self:role_of(event)
    if role then
      found[role] = true
    end
  end
  local lacking = not (found.hook or found.entry) and request.spec
    or request.is_span and not found.exit and exit_of(self.patterns[1])
  if request.is_filter then
    native.notice(
      "only the kernel applies the filter of '%s'; replay gives all that was recorded",
      request.spec
    )
  elseif lacking then
    native.notice(
      "%s does not run: the file has no samples of %s; record them with -e",
      request.call,
      lacking
    )
  end
end

---@param request hookperf.AttachmentRequest
---@param backend hookperf.Backend
---@param on_change fun() called when it starts or stops
---@return hookperf.EmulatedAttachment
function Attachment.open(request, backend, on_change)
  local names = native.string(C.hp_event_names(native.run, request.spec))
    or check.fail("%s: %s", request.call, native.failure())
  local self = setmetatable({ request = request, patterns = {}, under_way = {} }, Attachment)
  self.backend, self.on_change = backend, on_change
  for name in names:gmatch "[^\n]+" do
    self.patterns[#self.patterns + 1] = name
    if request.is_span and not exit_of(name) then
      check.fail(event_names.NO_ENTRY, name)
    end
  end
  if native.info.is_replay and not request.is_recorded then
    tell_if_idle(self)
  end
  return self
end

--- The fields that a file's tracepoints have, or in a strict spec this machine's.
--- A probe has more in the kernel than were recorded.
---@param self hookperf.EmulatedAttachment
---@return table<string, function>?
local function known_fields(self)
  local fields = nil
  if native.info.is_strict then
    for _, pattern in ipairs(self.patterns or {}) do
      local real = C.hp_real_event(native.run, pattern)
      if real == nil then
        return nil
      end
      fields = fields or { retval = self.request.is_span and value.unknown or nil }
      for i = 0, real.field_count - 1 do
        fields[native.string(real.fields[i].name)] = value.unknown
      end
    end
  end
  if native.info.is_replay then
    for _, event in ipairs(events.all()) do
      local role = self:role_of(event)
      if role and role ~= "exit" and (event.name:find "^%a*probe:" or event.name:find "^usdt:") then
        return nil
      end
      if role and role ~= "exit" then
        for _, name in ipairs(event.field_names or {}) do
          fields = fields or { retval = self.request.is_span and value.unknown or nil }
          fields[name] = value.unknown
        end
      end
    end
  end
  if fields and self.request.spec:find "raw_syscalls:" then
    fields.syscall = value.unknown
  end
  return fields
end

local LONGEST_NAME = 64

---@param code hookperf.Code
---@return hookperf.Value
local function any_number(code) return value.integer(code:word(0)) end

--- The programs are only made to see that they can be.
---@param batch hookperf.Batch
---@param unit hookperf.Unit
function Attachment:compile(batch, unit)
  unit.runs = { name = "runs" }
  compiler.hook(batch, unit, {
    label = self.request.spec,
    fields = known_fields(self),
    members = self.request.is_span and { duration = any_number } or {},
    name = function(code)
      return value.string(select(2, code:gather({}, LONGEST_NAME / 8)), code:word(0), LONGEST_NAME)
    end,
    ip = function(code) return code:word(0) end,
    find_type = batch.machine.find_type,
    verdict = 0,
  })
end

function Attachment:start() self.on_change() end

Attachment.stop, Attachment.close = Attachment.start, Attachment.start

return Attachment
