--- The tables that the prompt's commands print about a run.
local aggregation = require "hookperf.stores.aggregation"
local check = require "hookperf.base.check"
local events = require "hookperf.runtime.events"
local hooks = require "hookperf.runtime.hooks"
local hp = require "hookperf"
local native = require "hookperf.runtime.native"
local report = require "hookperf.report"
local stores = require "hookperf.stores"

local listings = {}

--- The BPF objects of the run, with those that -e has loaded.
---@return table[]
function listings.objects()
  local objects = require "hookperf.bpf.object"
  objects.find_filters()
  return objects.open
end

--- The aggregation of that name, or the named ones of that script; with "", all the named ones.
---@param name string
---@return (fun(): string)? text nil if there are none
function listings.aggregations(name)
  local chosen = {}
  for _, store in ipairs(aggregation.named()) do
    local script = store.owner.script
    local is_meant = name == "" or name == store.name or script and name == script.path
    chosen[#chosen + 1] = is_meant and store or nil
  end
  return chosen[1] and function()
    local texts = {}
    for i, store in ipairs(chosen) do
      texts[i] = aggregation.text(store)
    end
    return table.concat(texts, "\n\n")
  end
end

function listings.events()
  local rows = {}
  for _, event in ipairs(events.all()) do
    rows[#rows + 1] = not event.is_hidden
      and { event.name, "sampled", table.concat(event.field_names, " ") } or nil
  end
  for _, hook in ipairs(hooks.all()) do
    if hook.unit then
      rows[#rows + 1] = { hook.unit.attachment.request.spec, "hook " .. hook.id }
    end
  end
  print(#rows > 0 and report.table(rows, { "event", "use", "fields" }) or "there are no events")
end

function listings.hooks()
  local rows = {}
  for i, hook in ipairs(hooks.all()) do
    local state = hook.live and "live" or "disabled"
    local count = hook.count_calls and hook.count_calls() or hook.calls
    rows[i] = { hook.id, hook.point.name, hook.name, hook.place, state, count, hook.last_fault }
  end
  local header = { "#", "point", "name", "defined at", "state", "calls", "last fault" }
  print(#rows > 0 and report.table(rows, header) or "there are no hooks")
end

function listings.maps()
  local rows = {}
  for _, object in ipairs(listings.objects()) do
    for name in check.names(object.maps):gmatch "[^, ]+" do
      local facts = object.maps[name] and require("hookperf.bpf.map").describe(object.maps[name])
      rows[#rows + 1] = facts and { name, facts.type, facts.max_entries, object.state.name }
    end
  end
  for _, store in ipairs(stores.all()) do
    local size = store.size or store.backing and store.backing.size
    local path = store.owner.script.path
    rows[#rows + 1] = { store.name or store.label, "hp." .. store.kind, size, path }
  end
  print(
    #rows > 0 and report.table(rows, { "map", "type", "size", "object" }) or "there are no maps"
  )
end

---@param client hookperf.Client
function listings.stats(client)
  local now, before = hp.stats(), client.stats or { duration = 0 }
  local elapsed, rows = now.duration - before.duration, {}
  for i, name in ipairs { "samples", "dropped", "lost", "skipped" } do
    local rate = elapsed > 0 and (now[name] - (before[name] or 0)) / elapsed * 1e9 or 0
    rows[i] = { name, now[name], math.floor(rate + 0.5) }
  end
  client.stats = now
  print(report.table(rows, { "", "total", "per second" }))
  print(
    ("time %s, rates over the last %s, backlog %s, Lua heap %s"):format(
      report.duration(now.duration),
      report.duration(elapsed),
      report.bytes(native.info.backlog),
      report.bytes(collectgarbage "count" * 1024)
    )
  )
end

return listings
