--- Takes a spec's samples and calls to the script's kernel hooks.
local check = require "hookperf.base.check"
local copy_of = require "hookperf.base.copy_of"
local emulator = require "hookperf.kernel.emulator"
local fed = require "hookperf.kernel.emulator.fed"
local hooks = require "hookperf.runtime.hooks"
local members = require "hookperf.testing.members"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"
local replay = require "hookperf.kernel.emulator.replay"
local samples = require "hookperf.testing.stage.samples"
local scripts = require "hookperf.runtime.scripts"

local kernel = {}

--- Parts what only kernel code can see from what a recording could hold.
---@param given any
---@return table recordable with its address in place of each pointer
---@return table own the members and fields as kernel code gets them
function kernel.split(given)
  local recordable = copy_of(given == nil and {} or check.type(given, "table", "the sample"))
  local own = {}
  for name in pairs(members.KERNEL) do
    own[name], recordable[name] = recordable[name], nil
  end
  own = members.checked(own, members.KERNEL, "sample")
  if type(recordable.fields) == "table" then
    own.fields, recordable.fields = recordable.fields, copy_of(recordable.fields)
    for name, value in pairs(own.fields) do
      if type(value) == "boolean" then
        recordable.fields[name] = value and 1 or 0
      elseif type(value) == "table" and not fed.is_array(value) then
        recordable.fields[name] = fed.address_of(value)
      end
    end
  end
  return recordable, own
end

--- The event of the first kernel hook, for a sample that names none.
---@param is_span boolean?
---@return string?
function kernel.default_event(is_span)
  for _, hook in ipairs(hooks.all()) do
    local attachment = hook.unit and hook.unit.attachment --[[@as hookperf.EmulatedAttachment?]]
    if attachment and attachment.request.is_span == is_span then
      local name = attachment.patterns[1]
      return not name:gsub("^usdt:%*:", ""):find "[*?]" and name
        or check.fail("the hook is for %s; give it an `event`", attachment.request.spec)
    end
  end
  return nil
end

--- The kernel always knows these.
local DEFAULTS =
  { pid = 0, tid = 0, cpu = 0, uid = 0, gid = 0, cgroup = 0, ppid = 0, ip = 0, comm = "" }

---@param event hookperf.EventInfo
---@param sample table
---@param own table
---@return hookperf.Occasion
local function occasion_of(event, sample, own)
  return occasions.given(event, copy_of(own, copy_of(sample, copy_of(DEFAULTS))))
end

---@param event hookperf.EventInfo
---@param sample table
---@param own table
---@param is_made_up boolean
---@return boolean goes_on whether the recording has it too
function kernel.take(event, sample, own, is_made_up)
  local is_recorded = #emulator.route(event) == 0 or (scripts.all[1].events or {})[event.index]
  return emulator.take(occasion_of(event, sample, own), is_made_up) and is_recorded or false
end

--- The name of the event at which the span ends, if it has an arrow.
---@param unit hookperf.Unit
---@return string?
local function end_of(unit)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  return attachment.request.to and attachment.exit_patterns[1]
end

--- Those of the script's arrows from the event.
---@param event hookperf.EventInfo
---@return string[]
function kernel.ends_of(event)
  local names = {}
  for _, unit in ipairs(emulator.spans_from(event)) do
    names[#names + 1] = end_of(unit)
  end
  return names
end

---@param event hookperf.EventInfo
---@param sample table of the end
---@param own table
---@param duration integer
function kernel.take_span(event, sample, own, duration)
  local units = emulator.spans_from(event)
  if not units[1] then
    check.fail("the script has no span on %s", event.name)
  end
  own.fields = copy_of(own.fields or {}, { retval = 0 })
  local entry = copy_of({ time = sample.time - duration }, copy_of(sample))
  for _, unit in ipairs(units) do
    local last = end_of(unit) and samples.event(end_of(unit)) or event
    emulator.take_span(unit, occasion_of(event, entry, own), occasion_of(last, sample, own))
  end
end

kernel.forget_saved_hooks = replay.start_over

--- For each kind of entry from saved_events.lua.
kernel.feeders = {}

function kernel.feeders.notes(entry)
  native.C.hp_save_notes(native.run, entry.text, #entry.text)
  for _, hook in ipairs(hooks.kernel_point.hooks) do
    pcall(replay.prepare, hook.unit) -- what this refuses is a fault at the first event
  end
end

function kernel.feeders.names(entry)
  local frames = members.frames(entry.frames)
  if entry.stack_id then
    local number = samples.add_stack(frames)
    native.C.hp_fed_add_hook_stack(native.run, entry.stack_id, entry.final_id, number)
  else
    samples.add_frames(frames, 0)
  end
end

function kernel.feeders.saved(entry)
  if entry.cgroup_path then
    samples.add_cgroup(entry.cgroup_path, entry.cgroup)
  end
  replay.take(entry.record, entry.time)
end

return kernel
