--- Packs profiles into the page of shelf/flame_page.lua.
local json = require "shelf.json"
local memo = require "shelf.memo"
local page = require "shelf.flame_page"
local profile = require "shelf.profile"
local report = require "hookperf.report"

local flame = {}

--- Numbers each distinct box label from 0, and lists them as JSON.
---@return fun(kind: string, name: string, dso: string?): integer id_of
---@return string[] labels
local function new_labels()
  local labels = {}
  local ids = memo.table(function(kind)
    return memo.table(function(dso)
      return memo.table(function(name)
        labels[#labels + 1] = json.encode { kind, report.escape(name), report.escape(dso) }
        return #labels - 1
      end)
    end)
  end)
  return function(kind, name, dso) return ids[kind][dso or ""][name] end, labels
end

---@param entries shelf.Entry[]
---@param id_of function
---@return { key: string, path: integer[], weight: number, samples: number }[] stacks sorted
local function merge(entries, id_of)
  local stacks, by_key = {}, {}
  for _, entry in ipairs(entries) do
    local path, frames = { id_of("thread", entry.comm) }, profile.frames_of(entry)
    for i = #frames, 1, -1 do
      local kind = frames[i].kernel and "kernel" or "user"
      path[#path + 1] = id_of(kind, profile.name_of(frames[i]), frames[i].dso)
    end
    local key = table.concat(path, ",")
    local stack = by_key[key] or { key = key, path = path, weight = 0, samples = 0 }
    stacks[#stacks + 1] = not by_key[key] and stack or nil
    by_key[key] = stack
    stack.weight, stack.samples = stack.weight + entry.weight, stack.samples + entry.samples
  end
  table.sort(stacks, function(a, b) return a.key < b.key end)
  return stacks
end

--- Each stack is [weight, samples, frames shared with the stack before, the other frames...].
---@param entries shelf.Entry[]
---@param id_of function
---@param file shelf.File
local function write_stacks(entries, id_of, file)
  local previous = {}
  for i, stack in ipairs(merge(entries, id_of)) do
    local path, shared = stack.path, 0
    while shared < #path - 1 and path[shared + 1] == previous[shared + 1] do
      shared = shared + 1
    end
    local head = ("[%.0f,%.0f,%d,"):format(stack.weight, stack.samples, shared)
    file:write(i > 1 and ",\n" or "\n", head, table.concat(path, ",", shared + 1), "]")
    previous = path
  end
end

---@param file shelf.File
---@param about { title: string, counted: string } `counted` is the noun for one of `samples`
---@param profiles shelf.Profile[]
function flame.write(file, about, profiles)
  local before, after = page:match "^(.*)@DATA@(.*)$"
  local id_of, labels = new_labels()
  file:write(before, '{"about":', json.encode(about), ',"profiles":[')
  for i, one in ipairs(profiles) do
    local head = '{"name":%s,"isTime":%s,"stacks":['
    file:write(i > 1 and "," or "", head:format(json.string(one.name), one.is_time))
    write_stacks(one.entries, id_of, file)
    file:write "]}"
  end
  file:write('],"labels":[\n', table.concat(labels, ",\n"), "]}", after)
  file:deliver "open it in a browser"
end

return flame
