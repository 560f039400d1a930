--- Kernel hooks: `hp.kernel`, `hp.span` and kernel filters. docs/kernel.md is their manual.
---
--- A hook has two lasting parts. Its *attachment* is its place on the events, which a reload hands
--- on to the next version. Its *unit* is its function, compiled. With a kernel these come from
--- live/, and otherwise from emulator/.
local Unit = require "hookperf.kernel.common.unit"
local check = require "hookperf.base.check"
local compile = require "hookperf.kernel.batch"
local event_names = require "hookperf.kernel.common.event_names"
local hooks = require "hookperf.runtime.hooks"
local interpreted = require "hookperf.kernel.common.interpreted"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local origins = require "hookperf.kernel.common.origins"
local scripts = require "hookperf.runtime.scripts"

---@class hookperf.AttachmentRequest
---@field call string such as "hp.span"
---@field spec string
---@field kind ("hook"|"span"|"filter")?
---@field is_span boolean?
---@field from string? of a span that has an arrow or a key: the spec of its entries
---@field to string? and of its ends
---@field has_key boolean?
---@field has_entry boolean? so that a reload which adds or drops `entry` gets a new attachment
---@field is_filter boolean?
---@field is_for_everyone boolean?
---@field keeps_stack boolean?
---@field is_optional boolean?
---@field first_file integer? it is only for the target's files from that one on
---@field is_recorded boolean? it may as well run on its events' samples
---@field is_saved boolean? its events go into the run's files

---@class hookperf.Attachment
---@field request hookperf.AttachmentRequest
---@field unit hookperf.Unit? the last that was started on it
---@field backend hookperf.Backend
---@field is_closed boolean?
---@field lacks_events boolean? the file that is being replayed has none for it
---@field obstacle string? why it runs on samples, though there is a kernel
---@field may_miss_calls boolean? where tail calls lead back to their own function
---@field gates integer[]? of a filter: the descriptors of the programs for its events
---@field compile fun(self: any, batch: hookperf.Batch, unit: hookperf.Unit)
---@field start fun(self: any, unit: hookperf.Unit) in place of whichever ran before
---@field stop fun(self: any)
---@field close fun(self: any)
---@field forget_abandoned_calls (fun(self: any))? only if it is live
---@field extensions hookperf.Attachment[]? its places in files that the target mapped later
---@field open_in_new_files (fun(self: any): hookperf.Attachment?)? only if it is live
---@field is_in_file (fun(self: any): boolean)? only if it is emulated
---@field role_of (fun(self: any, event: hookperf.EventInfo): string?)? only if it is emulated

---@class hookperf.Backend
---@field attach fun(request: hookperf.AttachmentRequest): hookperf.Attachment
---@field machine fun(): hookperf.Machine
---@field load fun(batch: hookperf.Batch, units: hookperf.Unit[]): boolean? readies compiled
---  units; true if they have to be compiled again

local kernel = {}

---@param attachment hookperf.Attachment
local function close(attachment)
  if not attachment.is_closed then
    attachment.is_closed = true
    attachment:close()
    for _, extension in ipairs(attachment.extensions or {}) do
      close(extension)
    end
  end
end

---@param unit hookperf.Unit
local function follow(unit)
  local hook, attachment = unit.hook, unit.attachment
  if not unit.is_compiled or attachment.is_closed then
    return
  elseif hook.live then
    attachment:start(unit)
    attachment.unit = unit
  elseif attachment.unit == unit and (hook.later or unit.is_filter) then
    attachment:stop()
  elseif attachment.unit == unit then
    close(attachment)
  end
end

---@param units hookperf.Unit[]
local function load_all(units)
  local by_backend = {}
  for _, unit in ipairs(units) do
    local backend = unit.attachment.backend
    by_backend[backend] = by_backend[backend] or {}
    table.insert(by_backend[backend], unit)
  end
  for backend, own in pairs(by_backend) do
    repeat
      local needs_another_try = backend.load(compile(backend.machine(), own), own)
    until not needs_another_try
  end
end

---@param units hookperf.Unit[]
local function start(units)
  interpreted(load_all, units)
  for _, unit in ipairs(units) do
    unit.is_compiled = true
    interpreted(follow, unit)
  end
end

---@param unit hookperf.Unit
---@param problem string|hookperf.Thrown
local function tell_of_new_file(unit, problem)
  local why = type(problem) == "table" and problem.message or problem
  native.notice("%s does not run in a file that the target has mapped: %s", unit.hook.label, why)
end

--- Gives a hook's unit a companion for each extension of its attachment: the same function,
--- compiled for what is there. After a reload the extensions are older than the unit.
---@param unit hookperf.Unit
local function accompany(unit)
  unit.companions = unit.companions or {}
  for i = #unit.companions + 1, #(unit.attachment.extensions or {}) do
    local extension = unit.attachment.extensions[i]
    local companion = Unit.new(unit.fn, { attachment = extension, ctx = unit.ctx })
    companion.hook, companion.runs = unit.hook, unit.runs
    companion.key, companion.entry = unit.key, unit.entry
    companion.identity, companion.saving = unit.identity, unit.saving and "all"
    companion.is_for_everyone, unit.companions[i] = unit.is_for_everyone, companion
    local ok, problem = pcall(start, { not extension.is_closed and companion or nil })
    if not ok then
      close(extension)
      tell_of_new_file(unit, problem --[[@as string|hookperf.Thrown]])
    end
  end
end

function hooks.kernel_point.on_change(hook)
  local unit = hook.unit --[[@as hookperf.Unit]]
  follow(unit)
  for _, companion in ipairs(unit.companions or {}) do
    follow(companion)
  end
end

--- Takes the hooks into the files that the target has mapped since the last call.
function kernel.follow_files()
  for _, hook in ipairs(hooks.all()) do
    local unit = hook.unit --[[@as hookperf.Unit]]
    local attachment = unit and unit.is_compiled and unit.attachment
    if attachment and attachment.open_in_new_files and not attachment.is_closed then
      local ok, extension = pcall(interpreted, attachment.open_in_new_files, attachment)
      if not ok then
        tell_of_new_file(unit, extension)
      elseif extension then
        attachment.extensions = attachment.extensions or {}
        table.insert(attachment.extensions, extension)
      end
      accompany(unit)
    end
  end
end

--- The units of each top level that is still running.
---@type table<hookperf.Script, hookperf.Unit[]>
local waiting = setmetatable({}, { __mode = "k" })

--- A top level may go on to define helpers and fill tables, so its hooks are compiled at its end.
---@param unit hookperf.Unit
local function start_in_time(unit)
  local script = unit.hook.script
  if script.is_loading then
    waiting[script] = waiting[script] or {}
    table.insert(waiting[script], unit)
    function script.after_top_level()
      local units = waiting[script]
      waiting[script] = nil
      start(units)
      for _, started in ipairs(units) do
        accompany(started)
      end
    end
    return
  end
  local ok, problem = pcall(start, { unit })
  if not ok then
    hooks.remove(unit.hook)
    close(unit.attachment)
    error(problem, 0)
  end
end

---@param request hookperf.AttachmentRequest
---@return hookperf.Attachment
local function attach(request)
  local info = native.info
  if not native.has_kernel then
    return require("hookperf.kernel.emulator").attach(request)
  end
  request.is_saved = info.saves_hooks or request.is_recorded and info.wants_file or nil
  local live = require "hookperf.kernel.live"
  if not request.is_recorded then
    return live.attach(request)
  end
  local ok, result = pcall(live.attach, request)
  if ok and not result.may_miss_calls then
    return result
  elseif ok then
    close(result)
  end
  local attachment = require("hookperf.kernel.emulator").attach(request)
  attachment.obstacle = ok and "the function ends in tail calls; leave out `record`"
    or tostring(result):gsub("^.-:%d+: ", "")
  return attachment
end

---@param request hookperf.AttachmentRequest
---@param add_event function
local function record_events(request, add_event)
  local entries = request.from or request.spec
  local exits = request.to or request.is_span and event_names.exit_of(entries)
  -- Where two probes are at one instruction, the kernel serves the later one first.
  local is_probe = exits and exits:find "retprobe:"
  for _, spec in ipairs(is_probe and { exits, entries } or { entries, exits or nil }) do
    local opts = native.C.hp_event_needs_period(spec) and { period = 1 } or nil
    add_event(spec, opts)
  end
end

---@param fn any
---@param what string
local function check_function(fn, what)
  if not origins.can_compile(debug.getinfo(check.type(fn, "function", what), "S")) then
    check.fail("%s must be a Lua function of your own; call this one from it", what)
  end
end

--- Gives the request its `from` and `to`, if it is for more than the calls of one thread.
---@param request hookperf.AttachmentRequest
local function find_ends(request)
  local from, to = event_names.split(request.spec)
  if from and not request.is_span then
    check.fail('%s: "A -> B" is for hp.span', request.call)
  elseif from and to and (from == "" or to == "" or event_names.split(to)) then
    check.fail('hp.span: write one event or list on each side of one arrow, as in "A -> B"')
  elseif not from and request.has_key then
    from = request.spec
    to = event_names.exit_of(from) or check.fail(event_names.NO_ENTRY, from)
  end
  request.from, request.to = from, to
end

--- A script that is being reloaded takes the place of its predecessor, whose hooks are still there.
---@param request hookperf.AttachmentRequest
---@return hookperf.HookIdentity
local function identify(request)
  local identity = { spec = request.spec, kind = request.kind, ordinal = 1 }
  for _, hook in ipairs(hooks.all()) do
    local other = hook.unit and hook.script ~= scripts.current().predecessor and hook.unit.identity
    if other and other.spec == request.spec and other.kind == request.kind then
      identity.ordinal = math.max(identity.ordinal, other.ordinal + 1)
    end
  end
  return identity
end

---@param request hookperf.AttachmentRequest
---@param fn function
---@param given table the options
---@return hookperf.HookHandle
---@return hookperf.Attachment
local function add(request, fn, given)
  check.text(request.spec, request.call .. ": the event")
  request.kind = request.is_span and "span" or request.is_filter and "filter" or "hook"
  find_ends(request)
  options.need_event_flags()
  check_function(fn, request.call .. ": the hook")
  local attachment = scripts.hold(
    { request, given.identity },
    function() return interpreted(attach, request) end,
    function(held) return not held.is_closed end,
    close
  )

  local is_saved = attachment.request.is_saved and not attachment.role_of
  if request.is_recorded and (is_saved or attachment.role_of and not attachment:is_in_file()) then
    record_events(request, given.add_event)
  end

  local unit = Unit.new(fn, { attachment = attachment, ctx = given.ctx })
  unit.key, unit.entry, unit.identity = given.key, given.entry, identify(request)
  if is_saved or not native.has_kernel then
    unit.traits = require("hookperf.kernel.compiler.traits").of(unit)
  end
  if is_saved then
    unit.saving = "all"
    require("hookperf.runtime.notes").add { hook = unit.identity, traits = unit.traits }
  end
  unit.is_filter, unit.is_for_everyone = request.is_filter, request.is_for_everyone
  unit.hook = { point = hooks.kernel_point, script = scripts.current(), fn = fn, unit = unit }
  unit.hook.name = given.name
  local handle = hooks.add(unit.hook)
  start_in_time(unit)
  return handle, attachment
end

---@param call "hp.kernel"|"hp.span"
---@param spec string
---@param fn function
---@param opts hookperf.SpanOptions|hookperf.KernelOptions?
---@param add_event function `hp.event`, for a hook that runs on samples
---@return hookperf.HookHandle
function kernel.add(call, spec, fn, opts, add_event)
  local is_span = call == "hp.span" or nil
  local known = { everyone = "boolean", name = "string", ctx = "any", record = "boolean" }
  known.optional = "boolean"
  if is_span then
    known.stack, known.key, known.entry = "boolean", "function", "function"
  end
  local given = check.options(opts, known, call)
  if given.record and (given.everyone or given.stack) then
    check.fail("%s: 'record' goes with neither 'everyone' nor 'stack'", call)
  elseif given.record and given.optional then
    check.fail("%s: 'record' does not go with 'optional'", call)
  elseif given.record and given.key then
    check.fail("%s: 'record' cannot go with 'key', whose ends may lie outside the target", call)
  end
  for _, name in ipairs { "key", "entry" } do
    if given[name] then
      check_function(given[name], ("%s: option '%s'"):format(call, name))
    end
  end
  given.add_event = add_event
  return (
    add({
      call = call,
      spec = spec,
      is_span = is_span,
      has_key = given.key and true,
      has_entry = given.entry and true,
      is_for_everyone = given.everyone or nil,
      keeps_stack = given.stack or nil,
      is_recorded = given.record or nil,
      is_optional = given.optional or nil,
    }, fn, given)
  )
end

---@param spec string
---@param fn function
---@param identity table the other options of the event
---@return hookperf.Attachment
function kernel.add_filter(spec, fn, identity)
  local request = { call = "hp.event", spec = spec, is_filter = true }
  return (select(2, add(request, fn, { identity = identity })))
end

--- Says which of the script's changes its kernel hooks do not see.
function kernel.warn_of_changes()
  for _, hook in ipairs(hooks.kernel_point.hooks) do
    for _, name in ipairs(hook.unit:unseen_changes()) do
      native.C.hp_log(
        true,
        (
          "'%s' has changed, but the %s keeps what it was compiled with; only "
          .. "numbers, booleans and maps can change, unless they are a limit or a size"
        ):format(name, hook.label)
      )
    end
  end
end

return kernel
