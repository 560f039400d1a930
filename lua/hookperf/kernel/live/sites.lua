--- The places in the kernel that a hook's spec stands for. Each gets a program of its own.
local bit = require "bit"
local check = require "hookperf.base.check"
local event_names = require "hookperf.kernel.event_names"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local probes = require "hookperf.kernel.live.probes"
local syscalls = require "hookperf.kernel.live.syscalls"
local tracepoints = require "hookperf.kernel.live.tracepoints"

local C = native.C

---@class hookperf.Site
---@field event hookperf.KernelEvent
---@field program_type integer
---@field index integer? among the C sites; nil for a raw tracepoint
---@field span hookperf.Span?
---@field slot hookperf.MapReference? holds the program that its gate passes on to

local KPROBE, TRACEPOINT, PERF_EVENT, RAW_TRACEPOINT = 2, 5, 7, 17

---@param request hookperf.AttachmentRequest
---@return hookperf.Span
local function new_span(request)
  return {
    entries = {},
    saved = {},
    keeps_stack = request.keeps_stack,
    is_hidden = not request.is_span,
  }
end

---@param request hookperf.AttachmentRequest
---@param calls hookperf.Syscall[]
---@param list hookperf.Site[]
local function add_syscalls(request, calls, list)
  local event = syscalls.describe(calls, request.spec)
  local site = { event = event, program_type = RAW_TRACEPOINT }
  list[#list + 1] = site
  if request.is_span then
    local exit = syscalls.describe_exit(calls, request.spec)
    syscalls.skip_endless(event)
    site.span, event.roles, exit.roles = new_span(request), { begins = true }, { ends = true }
    site.span.entries, site.span.is_one_per_task = { event }, true
    list[#list + 1] = { event = exit, program_type = RAW_TRACEPOINT, span = site.span }
  end
end

---@param request hookperf.AttachmentRequest
---@param sites any
---@param index integer
---@param spans table<integer, hookperf.Span> by event
---@return hookperf.Site
local function describe(request, sites, index, spans)
  local found, verdict = sites.items[index], request.is_filter and 1 or 0
  local site = { index = index, program_type = KPROBE }
  if found.kind == C.HP_SITE_TRACEPOINT then
    site.event, site.program_type = tracepoints.describe(found), TRACEPOINT
  elseif found.kind == C.HP_SITE_SAMPLES then
    site.event, site.program_type = tracepoints.event(found, { verdict = verdict }), PERF_EVENT
  else
    site.event = probes.describe(sites, index, verdict)
  end
  if found.roles ~= 0 then
    site.span, site.event.roles = spans[found.event] or new_span(request), {}
    site.span.may_be_abandoned = found.kind == C.HP_SITE_USER_PROBE
    spans[found.event] = site.span
    for _, role in ipairs { "begins", "arrives", "jumps", "ends" } do
      site.event.roles[role] = bit.band(found.roles, C["HP_ROLE_" .. role:upper()]) ~= 0
    end
    site.span.has_jumps = site.span.has_jumps or site.event.roles.jumps
    table.insert(site.span.entries, site.event.roles.begins and site.event or nil)
  end
  return site
end

---@param request hookperf.AttachmentRequest
---@param sites any a `struct hp_sites *`
---@return hookperf.Site[]
return function(request, sites)
  local list, spans, groups, all_fields = {}, {}, {}, {}
  for index = 0, sites.count - 1 do
    local found = sites.items[index]
    local call = not request.is_filter and syscalls.find(found)
    if request.is_span and found.roles == 0 and not (call and not call.is_exit) then
      check.fail(event_names.NO_ENTRY, ffi.string(found.name))
    elseif call then
      local key = (call.is_exit and 1 or 2) + (call.number and 0 or 2)
      groups[key] = groups[key] or {}
      table.insert(groups[key], call)
    else
      list[#list + 1] = describe(request, sites, index, spans)
    end
  end
  for key = 1, 4 do
    if groups[key] then
      add_syscalls(request, groups[key], list)
    end
  end
  for _, site in ipairs(list) do
    site.event.all_fields = all_fields
    for name in pairs(site.event.fields) do
      all_fields[name] = true
    end
  end
  return list
end
