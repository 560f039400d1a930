--- Pairs the ends of spans where there is no kernel, by the rules of compiler/spans.lua and
--- compiler/arrows.lua.
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local losses = require "hookperf.kernel.common.losses"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"

--- Runs one of the unit's functions; `part` is nil for the hook. False if that has faulted.
---@alias hookperf.Runner fun(unit: hookperf.Unit, occasion: hookperf.Occasion, part: any): any

local spans = {}

-- The second is where the kernel's maps are half full.
local DEEPEST_NESTING, MOST_ARROWS = 10000, 139264

---@param count integer
---@param cause [string, string]
local function lose(count, cause)
  if count > 0 then
    native.C.hp_lose(native.run, count, cause[1], cause[2])
  end
end

--- What the span keeps of its entry; false if that is passed over.
---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param run hookperf.Runner
---@return table|false
local function save(unit, entry, run)
  local part = unit.parts.entry
  if part and (not run(unit, entry, part) or part.result == false) then
    return false
  end
  local saved = occasions.save(entry, unit.attachment.request.keeps_stack)
  saved.entry = part and part.result
  return saved
end

--- The entries of the calls that the thread has under way. A system call cannot be within another.
---@param attachment hookperf.EmulatedAttachment
---@param occasion hookperf.Occasion
---@return (table|false)[] entries
---@return string key
local function entries_of(attachment, occasion)
  local name = occasion.event.name
  -- In a program, that is the call's place on its stack, which an exception does not upset.
  local place = occasion.field "__probe_call"
  local thread = occasion.member(place and "pid" or "tid")
  -- Every CPU has an idle task with the id 0.
  place = place or thread == 0 and occasion.member "cpu"
  local key = ("%s %s %s"):format(thread, int.tostring(place), name:match "probe:(.*)")
  attachment.under_way[key] = attachment.under_way[key] or {}
  return attachment.under_way[key], key
end

---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param run hookperf.Runner
local function enter_call(unit, entry, run)
  local saved = save(unit, entry, run)
  local entries = entries_of(unit.attachment --[[@as hookperf.EmulatedAttachment]], entry)
  entries[(entry.event.name:find "probe:" and #entries % DEEPEST_NESTING or 0) + 1] = saved
end

---@param unit hookperf.Unit
---@param exit hookperf.Occasion
---@param run hookperf.Runner
local function leave_call(unit, exit, run)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local entries, key = entries_of(attachment, exit)
  local saved = table.remove(entries)
  attachment.under_way[key] = #entries > 0 and entries or nil
  local call = exit.event.name:match "^syscalls:sys_exit_([%w_]+)"
  if saved and call == saved.event.name:match "^syscalls:sys_enter_([%w_]+)" then
    run(unit, occasions.span(saved, exit))
  end
end

---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@param run hookperf.Runner
---@return any key nil if it has none
local function key_of(unit, occasion, run)
  local part = unit.parts.key
  if part then
    return run(unit, occasion, part) and part.result and keys.intern(part.result) or nil
  end
  local thread = occasion.member "tid" or 0
  return thread == 0 and -1 - (occasion.member "cpu" or 0) or thread
end

---@param attachment hookperf.EmulatedAttachment
---@param key any
---@return table? saved
local function take(attachment, key)
  local saved = attachment.under_way[key]
  if saved then
    attachment.under_way[key], attachment.arrow_count = nil, attachment.arrow_count - 1
  end
  return saved
end

---@param attachment hookperf.EmulatedAttachment
local function give_up_older_half(attachment)
  local serials, before = {}, attachment.arrow_count
  for _, saved in pairs(attachment.under_way) do
    serials[#serials + 1] = saved.serial
  end
  table.sort(serials)
  for key, saved in pairs(attachment.under_way) do
    if saved.serial <= serials[MOST_ARROWS / 2] then
      take(attachment, key)
    end
  end
  lose(before - attachment.arrow_count, losses.causes.unsaved_arrows)
end

local last_serial = 0

---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param run hookperf.Runner
local function begin_arrow(unit, entry, run)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local key = key_of(unit, entry, run)
  if rawequal(key, nil) then
    return
  end
  lose(take(attachment, key) and 1 or 0, losses.causes.restarted_spans)
  local saved = save(unit, entry, run)
  if saved then
    last_serial = last_serial + 1
    saved.serial, saved.is_arrow = last_serial, true
    attachment.under_way[key], attachment.arrow_count = saved, attachment.arrow_count + 1
  end
  if attachment.arrow_count == MOST_ARROWS then
    give_up_older_half(attachment)
  end
end

---@param unit hookperf.Unit
---@param exit hookperf.Occasion
---@param run hookperf.Runner
local function end_arrow(unit, exit, run)
  local saved = take(unit.attachment --[[@as hookperf.EmulatedAttachment]], key_of(unit, exit, run))
  if saved and unit.hook.live then
    run(unit, occasions.span(saved, exit))
  end
end

--- Takes an event that is an entry, an end, or both.
---@param unit hookperf.Unit
---@param role string
---@param occasion hookperf.Occasion
---@param run hookperf.Runner
function spans.take(unit, role, occasion, run)
  local is_arrow = unit.attachment.request.to
  if role ~= "entry" then
    (is_arrow and end_arrow or leave_call)(unit, occasion, run)
  end
  if role ~= "exit" and unit.hook.live then
    (is_arrow and begin_arrow or enter_call)(unit, occasion, run)
  end
end

--- Takes both ends, as a spec gives them.
---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param exit hookperf.Occasion
---@param run hookperf.Runner
function spans.take_whole(unit, entry, exit, run)
  if unit.attachment.request.to then
    begin_arrow(unit, entry, run)
    return unit.hook.live and end_arrow(unit, exit, run)
  end
  local saved = save(unit, entry, run)
  return saved and run(unit, occasions.span(saved, exit))
end

local AMID_LOST_SAMPLES = { "span", "they were under way when samples were lost" }

--- An entry whose end was lost must not be paired with a later one.
---@param attachment hookperf.EmulatedAttachment
function spans.forget(attachment)
  lose(attachment.arrow_count or 0, AMID_LOST_SAMPLES)
  attachment.under_way, attachment.arrow_count = {}, 0
end

return spans
