--- The places in the kernel that a hook's spec stands for. Each gets a program of its own.
local arrows = require "hookperf.kernel.compiler.arrows"
local bit = require "bit"
local check = require "hookperf.base.check"
local event_names = require "hookperf.kernel.common.event_names"
local ffi = require "ffi"
local native = require "hookperf.runtime.native"
local probes = require "hookperf.kernel.live.probes"
local syscall_table = require "hookperf.kernel.live.syscall_table"
local syscalls = require "hookperf.kernel.live.syscalls"
local tracepoints = require "hookperf.kernel.live.tracepoints"

local C = native.C

---@class hookperf.Site
---@field event hookperf.KernelEvent
---@field program_type integer
---@field handle any the `struct hp_sites *` that it is from
---@field index integer? among those; nil for system calls
---@field kind integer? likewise
---@field span hookperf.CallSpan?
---@field is_for_everyone boolean?
---@field only_marks boolean? it tells of a loop's turns, and never runs the hook
---@field slot hookperf.Slot? once it has a gate
---@field needs_kprobe boolean? see links.lua
---@field file string? these are of a site that goes on a board: see boards.lua
---@field traps table<integer, integer>? the semaphore for each offset
---@field uses_trampoline boolean?

local KPROBE, TRACEPOINT, PERF_EVENT, RAW_TRACEPOINT = 2, 5, 7, 17

---@type fun(sites: any, index: integer): hookperf.KernelEvent
local function describe_tracepoint(sites, index) return tracepoints.describe(sites.items[index]) end

---@type fun(sites: any, index: integer, verdict: integer): hookperf.KernelEvent
local function describe_samples(sites, index, verdict)
  return tracepoints.event(sites.items[index], { verdict = verdict })
end

--- src/bpf/kernel/carriers.c has how each is attached to.
local KINDS = {
  [C.HP_SITE_TRACEPOINT] = { program_type = TRACEPOINT, describe = describe_tracepoint },
  [C.HP_SITE_KERNEL_PROBE] = { program_type = KPROBE, describe = probes.describe },
  [C.HP_SITE_USER_PROBE] = { program_type = KPROBE, describe = probes.describe },
  [C.HP_SITE_OCCURRENCES] = { program_type = PERF_EVENT, describe = describe_samples },
  [C.HP_SITE_SAMPLES] = { program_type = PERF_EVENT, describe = describe_samples },
}

local ROLES = { "begins", "arrives", "jumps", "ends", "heads_loop", "loops_back", "leaves_loop" }
local SPAN_ROLES = C.HP_ROLE_BEGINS + C.HP_ROLE_ARRIVES + C.HP_ROLE_JUMPS + C.HP_ROLE_ENDS

---@param request hookperf.AttachmentRequest
---@param number integer
---@return hookperf.CallSpan
local function new_span(request, number)
  return {
    number = number,
    entries = {},
    saved = {},
    version = 0,
    keeps_stack = request.keeps_stack,
    is_hidden = not request.is_span,
  }
end

---@param request hookperf.AttachmentRequest
---@param calls hookperf.Syscall[]
---@param list hookperf.Site[]
local function add_syscalls(request, calls, list)
  local type = syscalls.are_raw and RAW_TRACEPOINT or TRACEPOINT
  if not calls[1].is_raw then
    syscall_table.add_32_bit_only(calls, request.spec)
  end
  if not request.is_span then
    table.insert(list, { event = syscalls.describe(calls, request.spec), program_type = type })
    return
  end
  local span, entry, exit = new_span(request, 0), syscalls.describe_span(calls, request.spec)
  entry.roles, exit.roles = { begins = true }, { ends = true }
  span.entries, span.is_one_per_task = { entry }, true
  table.insert(list, { event = entry, program_type = type, span = span })
  table.insert(list, { event = exit, program_type = type, span = span })
end

---@param request hookperf.AttachmentRequest
---@param sites any
---@param index integer
---@param spans table<integer, hookperf.CallSpan> by event
---@return hookperf.Site
local function describe(request, sites, index, spans)
  local found, verdict = sites.items[index], request.is_filter and 1 or 0
  local kind = KINDS[found.kind]
  local site = { index = index, kind = found.kind, program_type = kind.program_type }
  site.event = kind.describe(sites, index, verdict)
  if found.trap_count > 0 and not request.is_filter then
    site.file, site.traps = ("%x:%x"):format(found.device, found.inode), {}
    site.uses_trampoline = found.uses_trampoline
    for i = 0, found.trap_count - 1 do
      site.traps[tonumber(found.traps[i].offset)] = tonumber(found.traps[i].semaphore)
    end
  end
  if found.roles == 0 then
    return site
  end

  local roles = {}
  for _, role in ipairs(ROLES) do
    roles[role] = bit.band(found.roles, C["HP_ROLE_" .. role:upper()]) ~= 0
  end
  site.event.roles = roles
  if bit.band(found.roles, SPAN_ROLES) == 0 then
    site.only_marks = not roles.heads_loop
    return site
  end
  site.span = spans[found.event] or new_span(request, found.event)
  site.span.has_jumps = site.span.has_jumps or roles.jumps
  site.span.has_trampolines = site.span.has_trampolines or found.uses_trampoline
  spans[found.event] = site.span
  if roles.begins then
    table.insert(site.span.entries, site.event)
  end
  return site
end

---@param request hookperf.AttachmentRequest
---@param sites any a `struct hp_sites *`
---@return hookperf.Site[]
local function describe_all(request, sites)
  local list, spans, groups, all_fields = {}, {}, {}, {}
  for index = 0, sites.count - 1 do
    local found = sites.items[index]
    local call = not request.is_filter and syscall_table.find(sites, index)
    if request.is_span and found.roles == 0 and not (call and not call.is_exit) then
      check.fail(event_names.NO_ENTRY, ffi.string(found.name))
    elseif call then
      local key = (call.is_exit and 1 or 2) + (call.is_raw and 2 or 0)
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
    site.handle, site.is_for_everyone = sites, request.is_for_everyone
    site.event.all_fields = all_fields
    for name in pairs(site.event.fields) do
      all_fields[name] = true
    end
  end
  return list
end

--- Where the kernel finishes a task's work, some other task may be running.
local ENDS_ANYWHERE = { [C.HP_SITE_TRACEPOINT] = true, [C.HP_SITE_KERNEL_PROBE] = true }

--- Each hook on such an event has a timer or a counter of its own, so they see different samples.
---@param entry hookperf.Site
---@param exits hookperf.Site[]
local function refuse_same_samples(entry, exits)
  for _, exit in ipairs(entry.kind == C.HP_SITE_SAMPLES and exits or {}) do
    if exit.event.label == entry.event.label then
      check.fail("hp.span: %s is sampled, so it cannot be at both ends", entry.event.label)
    end
  end
end

---@param request hookperf.AttachmentRequest
---@param resolve fun(spec: string, use: integer): any
---@return hookperf.Site[]
local function describe_arrow(request, resolve)
  local function side(spec)
    local own = { spec = spec, is_for_everyone = request.is_for_everyone }
    return describe_all(own --[[@as hookperf.AttachmentRequest]], resolve(spec, C.HP_USE_HOOK))
  end
  local list, exits = side(request.from), side(request.to)
  if not (list[1] and exits[1]) then
    -- Its ends are compiled together, so they can wait for a file only together.
    local is_alone = (list[1] or exits[1]) and not request.is_optional
    return is_alone and check.fail "hp.span: only one of its ends is in the files at hand" or {}
  end
  local arrow = arrows.new(request)
  for _, site in ipairs(list) do
    refuse_same_samples(site, exits)
    site.event.begins = arrow
    if not site.only_marks and (not site.span or site.event.roles.ends) then
      table.insert(arrow.entries, site.event)
    end
  end
  for _, site in ipairs(exits) do
    site.event.ends = arrow
    site.is_for_everyone = site.is_for_everyone or request.has_key and ENDS_ANYWHERE[site.kind]
    table.insert(list, site)
  end
  for _, site in ipairs(list) do
    for name in pairs(site.event.fields) do
      arrow.all_fields[name] = true
    end
  end
  return list
end

--- Entries come before their ends.
---@param request hookperf.AttachmentRequest
---@param resolve fun(spec: string, use: integer): any gives a `struct hp_sites *`
---@return hookperf.Site[]
return function(request, resolve)
  if request.to then
    return describe_arrow(request, resolve)
  end
  local use = request.is_filter and C.HP_USE_FILTER or request.is_span and C.HP_USE_SPAN
  return describe_all(request, resolve(request.spec, use or C.HP_USE_HOOK))
end
