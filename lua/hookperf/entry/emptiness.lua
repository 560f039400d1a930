--- A tool that ends with nothing to show says what it watched, and guesses at no cause.
local events = require "hookperf.runtime.events"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local native = require "hookperf.runtime.native"

local MOST_NAMED = 3

---@class hookperf.Watched
---@field names string[]
---@field fired integer
---@field has_spans boolean?
---@field is_everywhere boolean? some hook runs for every task

---@param watched hookperf.Watched
---@param name string
local function add_name(watched, name)
  if not watched.names[name] then
    watched.names[name] = name
    table.insert(watched.names, name)
  end
end

---@param watched hookperf.Watched
local function add_kernel_hooks(watched)
  for _, hook in ipairs(hooks.all()) do
    local request = hook.count_calls and hook.unit.attachment.request
    if request and not request.is_filter then
      watched.fired = watched.fired + hook.count_calls()
      watched.has_spans = watched.has_spans or request.is_span
      watched.is_everywhere = watched.is_everywhere or request.is_for_everyone
      if not request.is_optional then
        add_name(watched, request.spec)
      end
    end
  end
end

---@param names string[]
---@return string
local function subject_of(names)
  if #names == 1 then
    return names[1] .. (names[1]:find "," and " were" or " was")
  end
  local named = math.min(#names - 1, MOST_NAMED)
  local last = #names == named + 1 and names[#names] or #names - named .. " more"
  return ("%s and %s were"):format(table.concat(names, ", ", 1, named), last)
end

---@param has_shown boolean whether anything was printed or written since the start
return function(has_shown)
  local counts, points = native.info.counts, hooks.points
  local samples = tonumber(counts.samples + counts.dropped) --[[@as integer]]
  local watched = { names = {}, fired = samples } ---@type hookperf.Watched
  add_kernel_hooks(watched)
  -- hookperf picks an event by itself, of which a tool may take no notice.
  if watched.names[1] or points.sample.hooks[1] or points.filter.hooks[1] then
    for _, name in ipairs(events.names()) do
      add_name(watched, name)
    end
  end
  for _, hook in ipairs(points.switch.hooks) do
    watched.fired = watched.fired + hook.calls
    add_name(watched, "the context switch")
  end
  for _, hook in ipairs(points.blocked.hooks) do
    if hook.calls > 0 and has_shown then -- threads that were stuck all along, and fired nothing
      return
    end
  end
  if not watched.names[1] or counts.lost > 0 or native.shared.faulted then
    return
  end

  local where = watched.is_everywhere and "all processes" or ffi.string(native.info.target_text)
  local text = ("%s watched in %s"):format(subject_of(watched.names), where)
  if watched.fired == 0 then
    local note = watched.has_spans and " (a span fires when a call that began in the run ends)"
    native.notice("%s, and never fired%s", text, note or "")
  elseif not has_shown then
    local times = watched.fired == 1 and "once" or watched.fired .. " times"
    native.notice("%s and fired %s, but there is nothing to show", text, times)
  end
end
