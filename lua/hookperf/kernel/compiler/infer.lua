--- The third pass: follows the graph with what is known of each slot, and writes the code for
--- each instruction by its operands' types. Calls are inlined and loops unrolled, so the code only
--- ever jumps forward.
local Code = require "hookperf.kernel.compiler.code"
local complaints = require "hookperf.kernel.common.complaints"
local graph_of = require "hookperf.kernel.compiler.graph"
local merge = require "hookperf.kernel.compiler.merge"
local numbers = require "hookperf.kernel.compiler.numbers"
local operators = require "hookperf.kernel.compiler.operators"
local packing = require "hookperf.kernel.compiler.packing"
local pointers = require "hookperf.kernel.compiler.pointers"
local registry = require "hookperf.kernel.common.registry"
local sample = require "hookperf.kernel.compiler.sample"
local sending = require "hookperf.kernel.compiler.sending"
local shapes = require "hookperf.stores.shape"
local strings = require "hookperf.kernel.compiler.strings"
local origins = require "hookperf.kernel.common.origins"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

--- One inlined call of a function.
---@class hookperf.Activation
---@field code hookperf.Code
---@field fn function
---@field slots table<integer, hookperf.Value>
---@field rest hookperf.Value[] all the results of the last call, if it left them open
---@field waiting table<hookperf.Block, hookperf.Edge[]>
---@field returns hookperf.Edge[]
---@field cursor integer the block to look at next

---@type table<string, hookperf.Builtin>
local BUILTINS = { print = function(code, ...) sending.call(code, nil, ...) end }
for _, module in ipairs { numbers, strings, pointers, sample } do
  BUILTINS = value.with(module.builtins, BUILTINS)
end

local CANNOT_CALL =
  "kernel code cannot call %s. It has math.floor, min, max and abs, bit.*, print, "
  .. "hp.str, hp.bytes, hp.cast, hp.is_target and your own Lua functions; do the rest in a "
  .. "function from hp.user"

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
  elseif registry.builtins[fn] then
    return { BUILTINS[registry.builtins[fn]](code, unpack(arguments)) }
  elseif registry.users[fn] then
    sending.call(code, registry.users[fn], unpack(arguments))
    return {}
  end
  local info = type(fn) == "function" and debug.getinfo(fn, "S")
  if not origins.can_compile(info) then
    code:refuse(CANNOT_CALL, callee.name or "this")
  end
  return inline(code, fn, arguments)
end

--- A captured variable: a setting that the program reads as it runs, or else a constant.
---@param code hookperf.Code
---@param capture hookperf.Capture
---@return hookperf.Value
local function captured(code, capture)
  if registry.accessors[capture.value] then
    return inline(code, capture.value, { sample.VALUE })[1]
  elseif capture.is_fixed then
    return value.with(value.constant(capture.value, capture.name),
      { is_global = capture.is_global })
  end
  return sample.once(code, capture, function()
    -- There are two copies, so that the kernel never sees half of a change.
    local copy = code:load { global = capture.global }
    local function part(offset)
      return code:load { global = capture.global, offset = offset, index = copy, at_most = 2 }
    end
    if type(capture.value) == "boolean" then
      return value.boolean(code, part(8), "~=", 0)
    end
    return value.with(value.integer(part(8), value.PLAIN, part(16)), { settings = { capture } })
  end)
end

--- A table that has a second name can no longer be filled in, since only one would see it.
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

STEPS["not"] = function(this, _, x) return value.boolean(this.code, value.is(x, T.FALSY)) end

function STEPS.length(this, _, x) return operators.length(this.code, x) end

function STEPS.arithmetic(this, at, a, b)
  local lenient = this.code.unit.lenient
  local is_minus_huge = at.how == "-" and value.key(a) == 0 and b.fraction == value.ONE
  lenient[at] = lenient[at] or a.is_unknown or b.is_unknown or is_minus_huge
  if is_minus_huge then
    return value.constant(-math.huge)
  end
  return pointers.arithmetic(this.code, a, at.how, b)
end

function STEPS.captured(this, at)
  return captured(this.code, this.code.unit:capture(this.fn, at.inputs[1].constant))
end

function STEPS.table(_, at)
  return value.with(packing.table_of(at.inputs[1].constant), { owner = {} })
end

function STEPS.get(this, at, subject, key)
  local result, is_lenient = operators.get(this.code, subject, key)
  this.code.unit.lenient[at] = this.code.unit.lenient[at] or is_lenient
  return result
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
  for slot in pairs(this.slots) do
    this.slots[slot] = slot < at.to and this.slots[slot] or nil
  end
  for i = 1, at.count or 0 do
    this.slots[at.to + i - 1] = this.rest[i] or value.NIL
  end
end

---@param self hookperf.Activation
---@param slots table<integer, hookperf.Value>
---@param edges hookperf.Edge[]
---@return hookperf.Operation label
local function add_edge(self, slots, edges)
  edges[#edges + 1] =
    { label = Code.label(), slots = slots, known = value.with(self.code.known, {}) }
  return edges[#edges].label
end

---@param self hookperf.Activation
---@param block hookperf.Block?
---@param changes table<integer, hookperf.Value>?
---@return hookperf.Operation label
local function edge_to(self, block, changes)
  ---@cast block hookperf.Block
  self.waiting[block] = self.waiting[block] or {}
  return add_edge(self, value.with(self.slots, changes or {}), self.waiting[block])
end

--- Each ends a block.
---@type table<string, fun(this: hookperf.Activation, block: hookperf.Block, ...: hookperf.Value)>
local EXITS = {}

function EXITS.jump(this, block) this.code:jump(edge_to(this, block.taken)) end

EXITS["return"] = function(this, _, ...) this.code:jump(add_edge(this, { ... }, this.returns)) end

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
    a, test, b = numbers.order(code, x, at.how, y)
  end

  local known = Code.decide(a, test, b)
  for _, holds in ipairs(known == nil and { true, false } or { known }) do
    local narrowed, changes = tags and value.narrow(x, holds and tags or -1 - tags) or x, {}
    for slot, held in pairs(this.slots) do
      changes[slot] = held == x and narrowed or nil
    end
    if at.to and holds == at.holds then
      changes[at.to] = share(narrowed)
    end
    local label = edge_to(this, holds == at.holds and block.taken or block.next, changes)
    if holds and known == nil then
      code:jump_if(a, test, b, label)
    else
      code:jump(label)
    end
  end
end

--- Enters the loop's body with this value of its variable, or else leaves the loop.
---@param self hookperf.Activation
---@param base integer
---@param bounds integer[] the value, the limit and the step
---@param body hookperf.Block?
---@param after hookperf.Block?
local function turn(self, base, bounds, body, after)
  local at, limit, step = unpack(bounds)
  if step >= 0 and at > limit or step < 0 and at < limit then
    return self.code:jump(edge_to(self, after))
  end
  local variable = value.integer(at)
  self.code:jump(edge_to(self, body, { [base] = variable, [base + 3] = variable }))
  ---@cast body -?
  self.cursor = body.index
end

EXITS["for"] = function(this, block, ...)
  local bounds = {}
  for i, bound in ipairs { ... } do
    bounds[i] = value.fixed(
      this.code,
      bound,
      "in kernel code the start, limit and step of a for "
        .. "must be constant; write for i = 1, 16 do if i > n then break end ... end"
    )
  end
  turn(this, block.exit.to, bounds, block.next, block.taken)
end

function EXITS.next(this, block, at, limit, step)
  local bounds = { value.key(at) + value.key(step), value.key(limit), value.key(step) }
  turn(this, block.exit.to, bounds, block.taken, block.next)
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
  if at.has_rest then
    for _, result in ipairs(self.rest or {}) do
      inputs[#inputs + 1] = result
    end
  end
  return unpack(inputs)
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
  return merge(code, returns)
end

--- Writes the code of a call.
---@param code hookperf.Code
---@param fn function
---@param arguments hookperf.Value[]
---@return hookperf.Value[] results
function inline(code, fn, arguments)
  local graph, caller = graph_of(fn), code.place
  local function move_to(line)
    local is_there = code.place ~= caller
      and code.place.line == line
      and code.place.caller == caller
    code.place = is_there and code.place or { info = graph.info, line = line, caller = caller }
  end
  local outer = caller
  while outer do
    if outer.info == graph.info then
      code:refuse "kernel code cannot call itself; write a numeric for with a constant limit"
    end
    outer = outer.caller
  end
  if graph.refused then
    move_to(graph.refused.line)
    code:refuse("%s", graph.refused.refusal)
  end

  local self =
    { code = code, fn = fn, slots = {}, rest = {}, waiting = {}, returns = {}, cursor = 1 }
  for slot = 0, graph.info.nparams - 1 do
    self.slots[slot] = share(arguments[slot + 1] or value.NIL)
  end
  local function follow(block)
    for _, at in ipairs(block.instructions) do
      move_to(at.line)
      local result = STEPS[at.op](self, at, inputs_of(self, at))
      self.slots[at.to or -1] = result or self.slots[at.to or -1]
    end
    move_to(block.exit.line)
    EXITS[block.exit.op](self, block, inputs_of(self, block.exit))
  end
  code:jump(edge_to(self, graph.blocks[1]))
  while graph.blocks[self.cursor] do
    local block = graph.blocks[self.cursor]
    local edges = self.waiting[block]
    self.cursor, self.waiting[block] = self.cursor + 1, nil
    if edges then
      self.slots = merge(code, edges)
      local ok, problem = pcall(follow, block)
      if not ok and problem ~= value.DEAD_END then
        error(problem, 0)
      end
    end
  end
  code.place = caller
  return self.returns[1] and merge_results(code, self.returns) or error(value.DEAD_END)
end

return inline
