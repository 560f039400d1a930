--- Pairs the ends of spans where there is no kernel, by the rules of compiler/spans.lua and
--- compiler/arrows.lua.
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local losses = require "hookperf.kernel.common.losses"
local native = require "hookperf.runtime.native"
local occasions = require "hookperf.kernel.emulator.occasions"
local run = require "hookperf.kernel.emulator.run"

local spans = {}

--- So many make the kernel's maps half full.
spans.MOST_UNDER_WAY = 139264

local DEEPEST_NESTING = 10000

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
---@return table|false
local function save(unit, entry)
  local part = unit.parts.entry
  if part and (not run.once(unit, entry, part) or part.result == false) then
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
local function enter_call(unit, entry)
  local saved = save(unit, entry)
  local entries = entries_of(unit.attachment --[[@as hookperf.EmulatedAttachment]], entry)
  entries[(entry.event.name:find "probe:" and #entries % DEEPEST_NESTING or 0) + 1] = saved
end

---@param unit hookperf.Unit
---@param exit hookperf.Occasion
local function leave_call(unit, exit)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local entries, key = entries_of(attachment, exit)
  local saved = table.remove(entries)
  attachment.under_way[key] = #entries > 0 and entries or nil
  local call = exit.event.name:match "^syscalls:sys_exit_([%w_]+)"
  if saved and call == saved.event.name:match "^syscalls:sys_enter_([%w_]+)" then
    run.once(unit, occasions.span(saved, exit))
  end
end

---@param unit hookperf.Unit
---@param occasion hookperf.Occasion
---@return any key nil if it has none
local function key_of(unit, occasion)
  local part = unit.parts.key
  if part then
    return run.once(unit, occasion, part) and part.result and keys.intern(part.result) or nil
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
    if saved.serial <= serials[spans.MOST_UNDER_WAY / 2] then
      take(attachment, key)
    end
  end
  lose(before - attachment.arrow_count, losses.causes.unsaved_arrows)
end

local last_serial = 0

---@param unit hookperf.Unit
---@param entry hookperf.Occasion
local function begin_arrow(unit, entry)
  local attachment = unit.attachment --[[@as hookperf.EmulatedAttachment]]
  local key = key_of(unit, entry)
  if rawequal(key, nil) then
    return
  end
  lose(take(attachment, key) and 1 or 0, losses.causes.restarted_spans)
  local saved = save(unit, entry)
  if saved then
    last_serial = last_serial + 1
    saved.serial, saved.is_arrow = last_serial, true
    attachment.under_way[key], attachment.arrow_count = saved, attachment.arrow_count + 1
  end
  if attachment.arrow_count == spans.MOST_UNDER_WAY then
    give_up_older_half(attachment)
  end
end

---@param unit hookperf.Unit
---@param exit hookperf.Occasion
local function end_arrow(unit, exit)
  local saved = take(unit.attachment --[[@as hookperf.EmulatedAttachment]], key_of(unit, exit))
  if saved and unit.hook.live then
    run.once(unit, occasions.span(saved, exit))
  end
end

--- Takes an event that is an entry, an end, or both.
---@param unit hookperf.Unit
---@param role string
---@param occasion hookperf.Occasion
function spans.take(unit, role, occasion)
  local is_arrow = unit.attachment.request.to
  if role ~= "entry" then
    (is_arrow and end_arrow or leave_call)(unit, occasion)
  end
  if role ~= "exit" and unit.hook.live then
    (is_arrow and begin_arrow or enter_call)(unit, occasion)
  end
end

--- Takes both ends, as a spec gives them.
---@param unit hookperf.Unit
---@param entry hookperf.Occasion
---@param exit hookperf.Occasion
function spans.take_whole(unit, entry, exit)
  if unit.attachment.request.to then
    begin_arrow(unit, entry)
    return unit.hook.live and end_arrow(unit, exit)
  end
  local saved = save(unit, entry)
  return saved and run.once(unit, occasions.span(saved, exit))
end

local AMID_LOST_SAMPLES = { "span", "they were under way when samples were lost" }

--- An entry whose end was lost must not be paired with a later one.
---@param attachment hookperf.EmulatedAttachment
function spans.forget(attachment)
  lose(attachment.arrow_count or 0, AMID_LOST_SAMPLES)
  attachment.under_way, attachment.arrow_count = {}, 0
end

return spans
