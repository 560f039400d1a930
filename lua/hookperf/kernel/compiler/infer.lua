--- The third pass: follows a function's blocks with the type of each live slot, and writes the
--- operations for each instruction by its operands' types. Calls are inlined.
local Code = require "hookperf.kernel.compiler.code"
local amounts = require "hookperf.kernel.compiler.amounts"
local builtins = require "hookperf.kernel.compiler.builtins"
local complaints = require "hookperf.kernel.common.complaints"
local graph_of = require "hookperf.kernel.compiler.graph"
local lists = require "hookperf.kernel.compiler.lists"
local loops = require "hookperf.kernel.compiler.loops"
local merge = require "hookperf.kernel.compiler.merge"
local numbers = require "hookperf.kernel.compiler.numbers"
local operators = require "hookperf.kernel.compiler.operators"
local origins = require "hookperf.kernel.common.origins"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local registry = require "hookperf.kernel.common.registry"
local sample = require "hookperf.kernel.compiler.sample"
local sending = require "hookperf.kernel.compiler.sending"
local settings = require "hookperf.kernel.compiler.settings"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

--- One inlined call of a function.
---@class hookperf.Activation
---@field code hookperf.Code
---@field fn function
---@field graph hookperf.Graph
---@field caller hookperf.Place?
---@field slots table<integer, hookperf.Value>
---@field rest hookperf.Value[] all the results of the last call, if it left them open
---@field waiting table<hookperf.Block|"return", hookperf.Edge[]>

local CANNOT_CALL = "kernel code cannot call %s. It has %s and your own Lua functions; do the rest "
  .. "in a function from hp.user"

local infer = {}

local inline

---@param code hookperf.Code
---@param callee hookperf.Value
---@param arguments hookperf.Value[]
---@return hookperf.Value[]
local function call(code, callee, arguments)
  callee = callee.method or callee
  if not shapes.allows(callee, T.OBJECT) then
    code:refuse(
      "%s cannot be called: it is %s",
      callee.name and "'" .. callee.name .. "'" or "this",
      callee.tags == T.NIL and "nil" or "no function"
    )
  end
  local fn = operators.object(code, callee, complaints.CALL).object
  if callee.special then
    return { (callee.special.call or code:refuse("%s", callee.misuse))(code, unpack(arguments)) }
  elseif builtins.by_function[fn] then
    local results = { builtins.by_function[fn](code, unpack(arguments)) }
    results[1] = results[1] and amounts.called(code, fn, results[1], unpack(arguments))
    return results
  elseif registry.users[fn] then
    sending.call(code, registry.users[fn], unpack(arguments))
    return {}
  end
  local info = type(fn) == "function" and debug.getinfo(fn, "S")
  if not origins.can_compile(info) then
    code:refuse(CANNOT_CALL, callee.name or "this", builtins.list())
  end
  return inline(code, fn, arguments)
end

--- A table that has a second name can no longer be changed, since only one would see it.
---@param subject hookperf.Value
---@return hookperf.Value subject
local function share(subject)
  if subject.owner then
    subject.owner.is_shared = true
  end
  return subject
end

--- Each gives the value for the instruction's slot, if it has just one. The type checker would
--- take a parameter named `self` for the table, hence `this`.
---@type table<string, fun(this: hookperf.Activation, at: hookperf.Instruction, ...): any>
local STEPS = {}

function STEPS.copy(_, _, source) return share(source) end

function STEPS.clear(this, at)
  for slot = at.to, at.to + at.count - 1 do
    this.slots[slot] = value.NIL
  end
end

STEPS["not"] = function(this, _, x)
  local opposite = value.boolean(this.code, value.is(x, T.FALSY))
  opposite.is_switch = x.is_switch
  return opposite
end

function STEPS.length(this, _, x) return amounts.mark(this.code, operators.length(this.code, x)) end

function STEPS.arithmetic(this, at, a, b)
  return amounts.derived(this.code, pointers.arithmetic(this.code, a, at.how, b), a, b)
end

function STEPS.builtin(this, at, ...) return builtins.by_name[at.how](this.code, ...) end

--- A captured variable is a setting, or else a constant.
function STEPS.captured(this, at)
  local capture = this.code.unit:capture(this.fn, at.inputs[1].constant)
  if registry.accessors[capture.value] then
    return inline(this.code, capture.value, { sample.VALUE })[1]
  elseif not capture.is_fixed then
    return settings.read(this.code, capture)
  end
  return value.with(value.constant(capture.value, capture.name), { is_global = capture.is_global })
end

function STEPS.table(this, at)
  local table = value.with(packing.table_of(at.inputs[1].constant), { owner = { site = at } })
  return lists.instead_of(this.code, table) or table
end

function STEPS.get(this, _, subject, key)
  local code = this.code
  local found = operators.get(code, subject, key)
  local is_amount = code.is_rehearsal and key.text and amounts.is_named(code, key.text)
  return is_amount and amounts.mark(code, found) or found
end

function STEPS.set(this, at, subject, key, member)
  local slot = at.inputs[1].slot --[[@as integer]]
  this.slots[slot] = operators.set(this.code, subject, key, member) or subject
end

function STEPS.append(this, at, _, first, ...)
  for i, item in ipairs { ... } do
    STEPS.set(
      this,
      at,
      this.slots[at.inputs[1].slot],
      value.integer(value.key(first) + i - 1),
      item
    )
  end
end

function STEPS.call(this, at, callee, ...)
  this.rest = call(this.code, callee, { ... })
  for i = 1, at.count or 0 do
    this.slots[at.to + i - 1] = this.rest[i] or value.NIL
  end
end

---@param self hookperf.Activation
---@param target hookperf.Block|"return"
---@param slots table<integer, hookperf.Value>
---@return hookperf.Operation label
local function add_edge(self, target, slots)
  local edge = { label = Code.label(), slots = slots, known = value.with(self.code.known, {}) }
  edge.reach = self.code.reach
  self.waiting[target] = self.waiting[target] or {}
  table.insert(self.waiting[target], edge)
  return edge.label
end

---@param self hookperf.Activation
---@param block hookperf.Block?
---@param changes table<integer, hookperf.Value>?
---@return hookperf.Operation label
local function edge_to(self, block, changes)
  ---@cast block hookperf.Block
  local slots = {}
  for slot in pairs(block.live) do
    slots[slot] = changes and changes[slot] or self.slots[slot] or value.NIL
  end
  return add_edge(self, block, slots)
end

--- Goes one way or the other. `edge` gives the label for where the test holds, or does not.
---@param code hookperf.Code
---@param edge fun(holds: boolean): hookperf.Operation
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
local function branch(code, edge, a, test, b)
  local known = Code.decide(a, test, b)
  if known == nil then
    code.reach = code.reach and code.reach / 2
    code:jump_if(a, test, b, edge(true))
  end
  code:jump(edge(known or false))
end

--- Each ends a block.
---@type table<string, fun(this: hookperf.Activation, block: hookperf.Block, ...: hookperf.Value)>
local EXITS = {}

function EXITS.jump(this, block) this.code:jump(edge_to(this, block.taken)) end

EXITS["return"] = function(this, _, ...) this.code:jump(add_edge(this, "return", { ... })) end

EXITS["tail call"] = function(this, block, callee, ...)
  EXITS["return"](this, block, unpack(call(this.code, callee, { ... })))
end

function EXITS.test(this, block, x, y)
  local code, at = this.code, block.exit
  local a, test, b, tags ---@type any, any, any, integer? the types of x for which the test holds
  if at.how == "truth" then
    tags = -1 - T.FALSY
    a, test, b = value.is(x, tags)
  elseif at.how == "==" then
    tags = y.tags == T.NIL and T.NIL + T.NULL or nil
    a, test, b = operators.equality(code, x, y)
  else
    a, test, b = operators.order(code, x, at.how, y)
  end

  if code.steer then
    a, test, b = code.steer(at, x, y, a, test, b)
  end
  branch(code, function(holds)
    local narrowed, changes = tags and value.narrow(x, holds and tags or -1 - tags) or x, {}
    for slot, held in pairs(this.slots) do
      changes[slot] = held == x and narrowed or nil
    end
    if at.to and holds == at.holds then
      changes[at.to] = share(narrowed)
    end
    return edge_to(this, holds == at.holds and block.taken or block.next, changes)
  end, a, test, b)
end

--- Enters the body of a `for` with this value of its variable, or else leaves it.
---@param self hookperf.Activation
---@param base integer
---@param bounds hookperf.Value[] the value, the limit and the step
---@param body hookperf.Block?
---@param after hookperf.Block?
local function turn(self, base, bounds, body, after)
  local code, at, limit, step = self.code, unpack(bounds)
  local function holds(a, b)
    local left, test, right = numbers.order(code, a, "<=", b)
    return code:choose(left, test, right, 1, 0)
  end
  local goes_on = code:choose(numbers.sign(code, step), "==", 0, holds(at, limit), holds(limit, at))
  local changes = { [base] = at, [base + 1] = limit, [base + 2] = step, [base + 3] = at }
  branch(
    code,
    function(does) return edge_to(self, does and body or after, changes) end,
    goes_on,
    "~=",
    0
  )
end

EXITS["for"] = function(this, block, first, limit, step)
  local code = this.code
  local bounds = {
    numbers.whole(code, first, complaints.FOR),
    numbers.any(code, limit, complaints.FOR),
    numbers.whole(code, step, complaints.FOR),
  }
  turn(this, block.exit.to, bounds, block.next, block.taken)
end

---@param code hookperf.Code
---@param at hookperf.Value
---@param step hookperf.Value
---@return hookperf.Value
local function advance(code, at, step)
  if at.unsigned ~= 0 then
    return numbers.arithmetic(code, at, "+", step) -- it may come to be negative
  end
  local bits = code:compute(at.bits, "+", step.bits)
  local most = Code.is_constant(bits) and bits >= 0 and tonumber(bits) or nil
  return value.integer(bits, { form = at.form, forms = at.forms, most = most })
end

function EXITS.next(this, block, at, limit, step)
  turn(this, block.exit.to, { advance(this.code, at, step), limit, step }, block.taken, block.next)
end

---@param self hookperf.Activation
---@param at hookperf.Instruction
---@return hookperf.Value ...
local function inputs_of(self, at)
  local inputs = {}
  for i, input in ipairs(at.inputs) do
    inputs[i] = input.slot and (self.slots[input.slot] or value.NIL)
      or value.constant(input.constant)
  end
  for _, result in ipairs(at.has_rest and self.rest or {}) do
    inputs[#inputs + 1] = result
  end
  return unpack(inputs)
end

---@param self hookperf.Activation
---@param line integer
local function move_to(self, line)
  local place = self.code.place
  if place == self.caller or place.line ~= line or place.caller ~= self.caller then
    self.code.place = { info = self.graph.info, line = line, caller = self.caller }
  end
end

---@param self hookperf.Activation
---@param block hookperf.Block
local function follow_instructions(self, block)
  for _, at in ipairs(block.instructions) do
    move_to(self, at.line)
    self.code.instruction = at
    local result = STEPS[at.op](self, at, inputs_of(self, at))
    if result then
      self.slots[at.to] = result
    end
  end
  move_to(self, block.exit.line)
  self.code.instruction = block.exit
  EXITS[block.exit.op](self, block, inputs_of(self, block.exit))
end

---@param self hookperf.Activation
---@param block hookperf.Block
---@param slots table<integer, hookperf.Value>
local function follow_block(self, block, slots)
  self.slots = slots
  local ok, problem = pcall(follow_instructions, self, block)
  if not ok and problem ~= value.DEAD_END then
    error(problem, 0)
  end
end

---@param self hookperf.Activation
---@param target hookperf.Block|"return"
---@return hookperf.Edge[]
local function take_edges(self, target)
  local edges = self.waiting[target] or {}
  self.waiting[target] = nil
  return edges
end

---@param waiting table<any, hookperf.Edge[]>
---@return table<any, hookperf.Edge[]>
local function copy_edges(waiting)
  local copy = {}
  for target, edges in pairs(waiting) do
    copy[target] = value.with(edges, {})
  end
  return copy
end

local follow_blocks

---@param self hookperf.Activation
---@param head hookperf.Block
---@param slots table<integer, hookperf.Value>
local function follow_loop(self, head, slots)
  move_to(self, (head.instructions[1] or head.exit).line)
  local steer = self.code.steer
  self.code.steer = head.counter and steer
  loops.write {
    code = self.code,
    site = head,
    slots = slots,
    counter = head.counter,
    follow = function(at_head)
      follow_block(self, head, at_head)
      follow_blocks(self, head.index + 1, head.last)
      return take_edges(self, head)
    end,
    checkpoint = function()
      local waiting = copy_edges(self.waiting)
      return function() self.waiting = copy_edges(waiting) end
    end,
  }
  self.code.steer = steer
end

---@param self hookperf.Activation
---@param first integer
---@param last integer
function follow_blocks(self, first, last)
  while first <= last do
    local block = self.graph.blocks[first]
    local edges = take_edges(self, block)
    if edges[1] then
      (block.last and follow_loop or follow_block)(self, block, merge.edges(self.code, edges))
    end
    first = (block.last or first) + 1
  end
end

---@param code hookperf.Code
---@param returns hookperf.Edge[]
---@return hookperf.Value[]
local function merge_results(code, returns)
  local most = 0
  for _, edge in ipairs(returns) do
    most = math.max(most, #edge.slots)
  end
  for _, edge in ipairs(returns) do
    for i = 1, most do
      edge.slots[i] = edge.slots[i] or value.NIL
    end
  end
  return merge.edges(code, returns)
end

--- Writes the code of a call.
---@param code hookperf.Code
---@param fn function
---@param arguments hookperf.Value[]
---@return hookperf.Value[] results
function inline(code, fn, arguments)
  local graph, outer = graph_of(fn), code.place
  local self = { code = code, fn = fn, graph = graph, caller = outer, slots = {}, waiting = {} }
  while outer do
    if outer.info == graph.info then
      code:refuse "kernel code cannot call itself; write a loop"
    end
    outer = outer.caller
  end
  if graph.refused then
    move_to(self, graph.refused.line)
    code:refuse("%s", graph.refused.refusal)
  end

  for slot = 0, graph.info.nparams - 1 do
    self.slots[slot] = share(arguments[slot + 1] or value.NIL)
  end
  code:jump(edge_to(self, graph.blocks[1]))
  follow_blocks(self, 1, #graph.blocks)
  code.place = self.caller
  local returns = take_edges(self, "return")
  return returns[1] and merge_results(code, returns) or error(value.DEAD_END)
end

--- Writes a call of a function that hookperf was given, and leaves the place at its start.
---@param code hookperf.Code
---@param fn function
---@param arguments hookperf.Value[]
---@return hookperf.Value[] results
function infer.call(code, fn, arguments)
  local ok, results = pcall(inline, code, fn, arguments)
  if not ok and results ~= value.DEAD_END then
    local refusal = Code.refusal_in(results)
    if refusal and not code.is_rehearsal then
      loops.unroll_one(code, refusal)
    end
    error(results, 0)
  end
  local info = debug.getinfo(fn, "S")
  code.place = { info = info, line = info.linedefined }
  return ok and results or {}
end

--- The same for a hook's function, or one of its span's.
---@param code hookperf.Code
---@param fn function
---@return hookperf.Value[] results
function infer.hook(code, fn)
  return infer.call(code, fn, { sample.VALUE, value.constant(code.unit.ctx) })
end

return infer
