--- A sample's stack as a value that can be kept, and that is the same for the same code.
local ffi = require "ffi"
local frames = require "hookperf.runtime.frames"
local hp = require "hookperf"
local native = require "hookperf.runtime.native"

local C, run, stream = native.C, native.run, native.stream

local stacks = {}

---@param table any a `struct stacks *`, or nil for the run's own
---@return integer id zero if even its own address is not in the table, as in a spec
---@return boolean has_stack without one, the id is of the sample's own address
local function intern(table)
  local sample = stream.samples + stream.cursor
  local id = C.hp_sample_stack_id(run, table, sample, C.HP_BY_PATH)
  if id > 0 then
    return id, true
  end
  return C.hp_sample_stack_id(run, table, sample, C.HP_BY_LEAF), false
end

---@param s hookperf.Sample
---@return hookperf.Frame[]
local function given_leaf(s)
  return (select(2, hp.symbolize(s.ip or 0, s.pid or -1, { source = true })))
end

--- The quick way. hookperf keeps each such stack to the end, and names it when it is asked to.
---@param s hookperf.Sample the one that is being delivered
---@return profile.Stack
---@return boolean has_stack
function stacks.numbered(s)
  local id, has_stack = intern(nil)
  return id > 0 and id or given_leaf(s), has_stack
end

---@param list hookperf.Frame[]
---@return boolean
local function awaits_a_map(list)
  for _, frame in ipairs(list) do
    if frame.generated and not frame.symbol then
      return true
    end
  end
  return false
end

local MOST_RECENT = 2000

--- The stacks of the last while, in a table that is dropped when it is full.
---@type { table: any, lists: table<integer, hookperf.Frame[]>, shared: hookperf.Frame[] }?
local recent

--- For a run without end: nothing is left of the stack once it is let go.
---@param s hookperf.Sample
---@return hookperf.Frame[]
---@return boolean has_stack
function stacks.copied(s)
  recent = recent
    or { table = ffi.gc(C.hp_stacks_new(run), C.hp_stacks_free), lists = {}, shared = {} }
  local id, has_stack = intern(recent.table)
  local list = recent.lists[id]
  if id == 0 then
    return given_leaf(s), false
  elseif list then
    return list, has_stack
  end
  frames.shared(C.hp_stack(run, recent.table, id, C.HP_SOURCE), recent.shared, true)
  list = table.move(recent.shared, 1, #recent.shared, 1, {})
  if not awaits_a_map(list) then
    recent.lists[id] = list
  end
  if id >= MOST_RECENT then
    C.hp_stacks_free(ffi.gc(recent.table, nil))
    recent = nil
  end
  return list, has_stack
end

local MOST_NUMBERED = 4000
-- A stack that is named at the end has what debuginfod has sent by then.
local DOWNLOAD_TIME = (os.getenv "DEBUGINFOD_URLS" or "") ~= "" and 300e9 or 0
local has_room = true

--- For a run that may be long, where new stacks never stop coming: numbered at first, then copied.
--- Generated code without a name stays numbered, since some runtimes write their map at exit.
---@param s hookperf.Sample
---@return profile.Stack
---@return boolean has_stack
function stacks.bounded(s)
  if has_room then
    local stack, has_stack = stacks.numbered(s)
    has_room = type(stack) ~= "number" or stack < MOST_NUMBERED or hp.now() < DOWNLOAD_TIME
    return stack, has_stack
  end
  local list, has_stack = stacks.copied(s)
  if awaits_a_map(list) then
    return stacks.numbered(s)
  end
  return list, has_stack
end

return stacks
