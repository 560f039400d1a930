--- The names, threads and lines that the page's stacks are made of.
local functions = require "hookperf.profile.functions"
local report = require "hookperf.report"
local source = require "hookperf.profile.source"

local flame_labels = {}

local function new_table()
  return {}
end

--- Numbers from 0 what a stack is made of. A label is [kind, name, binary], and a thread's goes on
--- with its ids. A line of source is [label, line, file], where the file is a label too,
--- and may go on with its text.
---@class flame.Labels
---@field list table[]
---@field function_of fun(frame: hookperf.Frame): profile.Function
---@field by_frame table<hookperf.Frame, integer>
---@field by_kind table<string, table<any, integer>>
---@field lines table<integer, table<string, table<integer, integer>>> by label, file and line
local Labels = {}
Labels.__index = Labels

---@return flame.Labels
function flame_labels.new()
  local self = setmetatable({ list = {}, function_of = functions.new() }, Labels)
  self.by_frame = report.memo(function(frame) return self:of_frame(frame) end, { weak = true })
  self.by_kind = report.memo(new_table)
  self.lines = report.memo(function() return report.memo(new_table) end)
  return self
end

---@param label table
---@return integer
function Labels:add(label)
  self.list[#self.list + 1] = label
  return #self.list - 1
end

---@param kind string
---@param what string|profile.Function
---@return integer
function Labels:named(kind, what)
  local ids = self.by_kind[kind]
  ids[what] = ids[what] or self:add { kind, what }
  return ids[what]
end

---@param entry profile.Entry
---@return integer
function Labels:of_thread(entry)
  local ids = self.by_kind.thread
  local key = entry.tid and ("%s\0%s\0%d"):format(entry.comm, entry.pid, entry.tid) or entry.comm
  ids[key] = ids[key] or self:add { "thread", entry.comm, "", entry.tid and entry.pid, entry.tid }
  return ids[key]
end

---@param frame hookperf.Frame
---@return integer
function Labels:of_frame(frame)
  local kind = frame.kernel and "kernel" or frame.runtime and "runtime"
    or frame.inlined and "inlined" or frame.generated and "generated" or "user"
  local id, file, line = self:named(kind, self.function_of(frame)), frame.file, frame.line
  if not file or not line then
    return id
  end
  local ids = self.lines[id][file]
  ids[line] = ids[line] or self:add { id, line, self:named("file", file) }
  return ids[line]
end

--- Adds the text of the lines that have samples, and of no others.
function Labels:add_source()
  local by_file = report.memo(new_table)
  for _, label in ipairs(self.list) do
    if type(label[1]) == "number" then
      table.insert(by_file[self.list[label[3] + 1][2]], label)
    end
  end
  for path, labels in pairs(by_file) do
    local wanted = {}
    for _, label in ipairs(labels) do
      wanted[label[2]] = true
    end
    local lines = source.lines_of(path, wanted)
    for _, label in ipairs(labels) do
      label[4] = lines[label[2]]
    end
  end
end

---@param file hookperf.Output
function Labels:write(file)
  for i, label in ipairs(self.list) do
    local what = label[2]
    if type(what) ~= "number" then
      local is_function = type(what) == "table"
      label[2] = report.escape(is_function and what.name or what)
      label[3] = report.escape(is_function and what.dso or "")
    end
    file:write(i > 1 and ",\n" or "\n", report.json(label))
  end
end

return flame_labels
