--- Loops. The body of a real one is written again and again, with ever wider types at its head,
--- until those hold all that a turn can bring back. A short `for` is unrolled instead.
local merge = require "hookperf.kernel.compiler.merge"
local settings = require "hookperf.kernel.compiler.settings"
local value = require "hookperf.kernel.compiler.value"

--- A loop that is about to be written.
---@class hookperf.Loop
---@field code hookperf.Code
---@field slots table<integer, hookperf.Value> at its entry
---@field site hookperf.Block
---@field counter integer? the first slot of a `for`
---@field follow fun(slots: table<integer, hookperf.Value>): hookperf.Edge[] writes one turn, and
---  gives the edges that lead back
---@field checkpoint fun(): fun() gives what forgets the edges that have left it since

local loops = {}

-- So many copies of a body are written at most, unless it needs a constant variable.
local MOST_COPIES, MOST_UNROLLED = 8, 4096

-- The members of a value that its code depends on, apart from those that hold more values.
local DESCRIPTIONS = "tags tag bits unsigned most form forms fraction enum is_bool pointee misread "
  .. "settings formula number update length capacity is_binary text owner home is_home choice "
  .. "special misuse method getter is_loose is_unknown had_name"

--- Whether what was written for one value is right for the other.
---@param a hookperf.Value?
---@param b hookperf.Value?
---@return boolean
local function are_alike(a, b)
  if a == b or not (a and b) then
    return a == b
  end
  for name in DESCRIPTIONS:gmatch "%S+" do
    if a[name] ~= b[name] then
      return false
    end
  end
  for i, word in ipairs(b.words or {}) do
    if word ~= a.words[i] then
      return false
    end
  end
  for name, member in pairs(b.members or {}) do
    if not are_alike(a.members[name], member) then
      return false
    end
  end
  return rawequal(a.object, b.object)
    and #(a.choices or {}) == #(b.choices or {})
    and are_alike(a.array, b.array)
end

--- A value that has changed in a turn, for the next try. It will change again, so its bound goes,
--- and so does what it knew of the words of that turn.
---@param before hookperf.Value?
---@param after hookperf.Value
---@return hookperf.Value
local function widen(before, after)
  if are_alike(before, after) then
    return before --[[@as hookperf.Value]]
  end
  local wider = value.with(after, {})
  if after.most and before and before.most and after.most > before.most then
    wider.most = after.unsigned == 1 and 2 ^ 64 or nil
  end
  wider.update = before and before.update == after.update and after.update or nil
  if after.home and not (before and before.home == after.home) then
    wider.home, wider.is_home, wider.owner = nil, nil, nil
  end
  wider.array = after.array and widen(before and before.array, after.array)
  wider.members = after.members and {}
  for name, member in pairs(after.members or {}) do
    wider.members[name] = widen(before and before.members and before.members[name], member)
  end
  return wider
end

--- Sets a turn's words on one path, each from what the others held before.
---@param code hookperf.Code
---@param joins hookperf.Join[]
---@param path integer
---@param is_carried table<hookperf.Word, true>
local function carry(code, joins, path, is_carried)
  local sources = {}
  for i, join in ipairs(joins) do
    local source = join.sources[path]
    sources[i] = is_carried[source] and source ~= join.word and code:word(source) or source
  end
  for i, join in ipairs(joins) do
    if sources[i] ~= join.word then
      code:move(join.word, sources[i])
    end
  end
end

--- What a loop's head is taken to have.
---@class hookperf.Head
---@field slots table<integer, hookperf.Value>
---@field known table
---@field is_carried table<hookperf.Word, true> the words that each turn sets

--- Writes the loop for this head, and makes that wider if it is too narrow.
---@param loop hookperf.Loop
---@param head hookperf.Head
---@return boolean is_done
local function try(loop, head)
  local code, entering, carried, joins = loop.code, {}, {}, {}
  merge.slots(code, merge.joiner(code, entering, head.is_carried), { head, loop })
  for i, join in ipairs(entering) do
    carried[i] = code:move(join.word, join.sources[2])
  end
  local label, place = code:begin_loop(carried), code.place
  code.known = value.with(head.known, {})
  local edges = { head, unpack(loop.follow(value.with(head.slots, {}))) }

  local slots = merge.slots(code, merge.joiner(code, joins, head.is_carried), edges)
  local known, is_done = merge.known(edges), true
  for slot, before in pairs(head.slots) do
    head.slots[slot] = slots[slot] and widen(before, slots[slot])
    is_done = is_done and head.slots[slot] == before
  end
  for name in pairs(head.known) do
    head.known[name], is_done = known[name], is_done and known[name] ~= nil
  end
  for _, join in ipairs(joins) do
    head.is_carried[join.word] = true
  end

  code.place = place
  for path = 2, is_done and #edges or 0 do
    code:add(edges[path].label)
    carry(code, joins, path, head.is_carried)
    code:again(label)
  end
  return is_done
end

---@param loop hookperf.Loop
local function write_real(loop)
  local code, forget_edges = loop.code, loop.checkpoint()
  local count, place = #code.operations, code.place
  local head = { slots = value.with(loop.slots, {}), known = value.with(code.known, {}) }
  head.is_carried = {}
  -- No `for` turns often enough to leave the range of a signed integer.
  for _, slot in ipairs(loop.counter and { loop.counter, loop.counter + 3 } or {}) do
    local first = head.slots[slot]
    if first and first.unsigned == 0 then
      head.slots[slot] = value.integer(first.bits, { form = first.form, forms = first.forms })
    end
  end
  while not try(loop, head) do
    code:truncate(count)
    forget_edges()
    code.place = place
  end
end

---@param loop hookperf.Loop
---@param turns integer
local function unroll(loop, turns)
  local code, outer = loop.code, loop.code.unrolled
  code.unrolled = (outer or 1) * turns
  local edges = loop.follow(loop.slots)
  while edges[1] do
    edges = loop.follow(merge.edges(code, edges))
  end
  code.unrolled = outer
end

--- How often a `for` turns, if that is known when compiling.
---@param loop hookperf.Loop
---@return integer?
local function count_turns(loop)
  local bounds = {}
  for i = 1, 3 do
    local bound = loop.slots[loop.counter + i - 1]
    if not bound then
      return 1 -- no path leads to the next turn
    end
    bounds[i] = value.key(bound) or bound.number
    if not bounds[i] then
      return nil
    end
  end
  local turns = math.floor((bounds[2] - bounds[1]) / bounds[3]) + 1
  return turns <= MOST_UNROLLED and turns or nil
end

--- Writes a loop.
---@param loop hookperf.Loop
function loops.write(loop)
  local code, turns = loop.code, loop.counter and count_turns(loop)
  local is_short = turns and turns * (code.unrolled or 1) <= MOST_COPIES
  if turns and (is_short or code.unit.unrolls[loop.site]) then
    return unroll(loop, turns)
  end
  local sources = loop.counter
    and settings.sources(unpack(loop.slots, loop.counter, loop.counter + 2))
  local rival = code.could_unroll
  if (turns or sources) and not (rival and rival.turns <= (turns or 0)) then
    code.could_unroll = { site = loop.site, turns = turns or 0, sources = sources or {} }
  end
  write_real(loop)
end

--- What has been refused may need a loop's variable to be constant, as a choice among the script's
--- functions does. So compiling starts over, with the shortest `for` unrolled that can be.
---@param code hookperf.Code
---@param refusal hookperf.Refusal
function loops.unroll_one(code, refusal)
  local loop = code.could_unroll
  if loop and not (code.batch.has_changed or refusal.is_too_large) then
    code.unit.unrolls[loop.site], code.unit.unrolled_for, code.batch.lists = true, refusal, {}
    code:fix(loop.sources)
  end
end

return loops
