--- A program between Lua and a back end. Its methods append operations on words, which
--- backend/operations.lua lists, and work out at once what is constant.
local ffi = require "ffi"
local operations = require "hookperf.kernel.backend.operations"
local shapes = require "hookperf.stores.shape"

local int64, operators, tests = ffi.typeof "int64_t", operations.operators, operations.tests

---@class hookperf.Code
---@field operations hookperf.Operation[]
---@field place hookperf.Place where the compiler is
---@field known table<any, any> what every path to here has worked out already
---@field faults table<integer, hookperf.Operation> labels, by the number of the fault
---@field event hookperf.KernelEvent
---@field unit hookperf.Unit
---@field batch hookperf.Batch
---@field effects hookperf.Effects
---@field done hookperf.Operation where a run of the program ends
---@field instruction hookperf.Instruction? that is being compiled
---@field witness hookperf.Witness? of a function whose runs are saved
---@field is_rehearsal boolean? see rehearsals.lua
---@field reach number? of that: the share of events that get here, if each test halves them
---@field steer hookperf.Steering? of that, except in a loop that it could keep from ending
---@field context hookperf.Variable
---@field time hookperf.Word
---@field turns hookperf.Variable that the run's loops may still make
---@field unrolled integer? how many copies there are of the code that is being written
---@field could_unroll table? the shortest `for` so far that is a real loop, and need not be
---@field on_stack boolean? new cells are on the BPF stack
local Code = {}
Code.__index = Code

---@class hookperf.Refusal
---@field message string
---@field place hookperf.Place?
---@field is_too_large boolean?

-- Stops a loop from being unrolled for minutes, only to be refused as too large.
local MOST_OPERATIONS = 200000

Code.MOST_INSTRUCTIONS, Code.MOST_BRANCHES, Code.MOST_TURNS = 32000, 8000, 65536

---@param members table
---@return hookperf.Code
function Code.new(members)
  members.operations, members.known, members.faults = {}, {}, {}
  members.effects = members.effects or members.batch.machine.effects
  members.context = { cell = { count = 1, on_stack = true }, index = 0 }
  members.turns = { cell = { count = 1, is_opaque = true }, index = 0 }
  setmetatable(members, Code):add { op = "parameter", result = members.context }
  return members
end

---@param word any
---@return boolean
function Code.is_constant(word) return type(word) ~= "table" end
local is_constant = Code.is_constant

---@param problem any that has been raised
---@return hookperf.Refusal?
function Code.refusal_in(problem)
  return type(problem) == "table" and problem.is_refusal and problem or nil
end

--- A refusal as the runtime reports it, with the script's lines. Any other problem stays as it is.
---@param problem any
---@param unit hookperf.Unit
---@return any
function Code.explain(problem, unit)
  local refusal = Code.refusal_in(problem)
  return refusal and unit:thrown(refusal.message, refusal.place) or problem
end

--- Ends the compilation.
---@param format string
---@param ... any
---@return any never it raises, so it can follow an `or`
function Code:refuse(format, ...)
  error({ is_refusal = true, message = format:format(...), place = self.place }, 0)
end

--- Ends the compilation too, which starts over with what the unit has learnt.
---@return any never
function Code:restart()
  self.batch.has_changed = true
  return self:refuse ""
end

--- The same, with these settings as constants.
---@param settings hookperf.Capture[]
---@return any never
function Code:fix(settings)
  for _, capture in ipairs(settings) do
    capture.is_fixed = true
  end
  return self:restart()
end

---@param format string
---@param ... any
function Code:refuse_for_size(format, ...)
  local message = format:format(...)
  error({ is_refusal = true, is_too_large = true, message = message, place = self.place }, 0)
end

local TOO_LARGE = "this function is too large for the kernel, where the limit is %d instructions "
  .. "with %d branches, and calls are inlined; shorten its strings, or split the hook"

--- If that comes from unrolling, the refusal that led to it says more.
function Code:refuse_as_too_large()
  local message = TOO_LARGE:format(Code.MOST_INSTRUCTIONS, Code.MOST_BRANCHES)
  local refusal = self.unit.unrolled_for
    or { is_refusal = true, message = message, place = self.place }
  refusal.is_too_large = true
  error(refusal, 0)
end

---@param operation table
---@return any result
function Code:add(operation)
  if #self.operations == MOST_OPERATIONS then
    self:refuse_as_too_large()
  end
  operation.place, operation.inputs = self.place, operation.inputs or {}
  self.operations[#self.operations + 1] = operation
  return operation.result
end

--- Takes back all operations but the first so many.
---@param count integer
function Code:truncate(count)
  for i = #self.operations, count + 1, -1 do
    self.operations[i] = nil
  end
end

---@param count integer
---@return hookperf.Cell cell
---@return hookperf.Word[] words
function Code:cell(count)
  local cell, words = { count = count, on_stack = self.on_stack }, {}
  for i = 1, count do
    words[i] = { cell = cell, index = i - 1 }
  end
  return cell, words
end

---@param initial hookperf.Word?
---@return hookperf.Variable word a new one
function Code:word(initial)
  local word = { cell = { count = 1, on_stack = self.on_stack }, index = 0 }
  return initial and self:move(word, initial) or word
end

--- Appends an operation with a new word for its result, which nothing else will set.
---@param self hookperf.Code
---@param operation table
---@return hookperf.Variable
local function define(self, operation)
  operation.result = self:word()
  operation.result.source = operation
  return self:add(operation)
end

---@param word hookperf.Word
---@param source hookperf.Word
---@return hookperf.Variable word
function Code:move(word, source)
  return self:add { op = "move", result = word, inputs = { source } }
end

--- The address of a cell, or else of the context, as a mere number.
---@param cell hookperf.Cell?
---@return hookperf.Word
function Code:address(cell)
  local word = { cell = { count = 1, is_opaque = true }, index = 0 }
  return self:add {
    op = "move",
    result = word,
    inputs = { cell and { address = cell } or self.context },
  }
end

--- Lays words side by side, for a helper to read or overwrite.
---@param sources hookperf.Word[]
---@param count integer? more than there are, for zeros after them
---@return hookperf.Cell cell
---@return hookperf.Word[] words
function Code:gather(sources, count)
  local cell, words = self:cell(count or #sources)
  for i, word in ipairs(words) do
    self:move(word, sources[i] or 0)
  end
  return cell, words
end

--- The same only to read them, which takes no copy if they lie so already.
---@param words hookperf.Word[]
---@param count integer at least as many as there are. What follows them may be anything
---@return hookperf.Cell
function Code:view(words, count)
  local cell = not is_constant(words[1] or 0) and words[1].cell or nil
  for i, word in ipairs(words) do
    cell = not is_constant(word) and word.cell == cell and word.index == i - 1 and cell or nil
  end
  return cell and cell.count >= count and cell or (self:gather(words, count))
end

---@param a hookperf.Word
---@param how string a key of `operations.operators`
---@param b hookperf.Word
---@return hookperf.Word
function Code:compute(a, how, b)
  local operator = operators[how]
  if is_constant(a) and is_constant(b) then
    return int64(operations.fold(operator, a, b))
  elseif is_constant(a) and operator.commutes then
    a, b = b, a
  end
  if operator.identity and b == operator.identity then
    return a
  elseif b == 0 and (how == "*" or how == "&" or how == "/") then
    return 0
  end
  return define(self, { op = "compute", how = how, inputs = { a, b } })
end

--- The `bits` bits from `shift` up, as a whole word.
---@param word hookperf.Word
---@param bits integer
---@param is_signed boolean?
---@param shift integer?
---@return hookperf.Word
function Code:narrow(word, bits, is_signed, shift)
  local width = not is_constant(word) and (shift or 0) == 0 and word.width or 64
  if width < bits or width == bits and not is_signed then
    return word
  end
  local raised = self:compute(word, "<<", 64 - bits - (shift or 0))
  return self:compute(raised, is_signed and "signed >>" or ">>", 64 - bits)
end

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@return boolean? holds nil if only the running program can tell
function Code.decide(a, test, b)
  if is_constant(a) and is_constant(b) then
    return operations.fold(tests[test], a, b)
  end
  return nil
end

--- The same test on what `a` was made from, which often leaves `a` unused.
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@return hookperf.Word
---@return hookperf.Test
---@return hookperf.Word
local function simplify(a, test, b)
  local source = not is_constant(a) and is_constant(b) and a.source or { inputs = {} }
  local left, right, yes, no = unpack(source.inputs)
  if source.how == "^" and b == 0 and (test == "==" or test == "~=") then
    return simplify(left, test, right)
  elseif source.op == "choose" and is_constant(yes) and is_constant(no) then
    local if_so, if_not = Code.decide(yes, test, b), Code.decide(no, test, b)
    if if_so == if_not then
      return yes, test, b
    end
    return left, if_so and source.test or tests[source.test].opposite, right
  end
  return a, test, b
end

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param yes hookperf.Word
---@param no hookperf.Word
---@return hookperf.Word
function Code:choose(a, test, b, yes, no)
  a, test, b = simplify(a, test, b)
  local holds = Code.decide(a, test, b)
  if holds ~= nil or yes == no then
    return holds and yes or no
  end
  return define(self, { op = "choose", test = test, inputs = { a, b, yes, no } })
end

--- A label to jump forward to. `add` puts it in its place.
---@return hookperf.Operation
function Code.label() return { op = "label", inputs = {} } end

---@param target hookperf.Operation
function Code:jump(target) self:add { op = "jump", target = target } end

---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param target hookperf.Operation
function Code:jump_if(a, test, b, target)
  a, test, b = simplify(a, test, b)
  local holds = Code.decide(a, test, b)
  if holds then
    self:jump(target)
  elseif holds == nil then
    self:add { op = "branch", test = test, inputs = { a, b }, target = target }
  end
end

---@param self hookperf.Code
---@param message string
---@return hookperf.Operation label
local function fault_label(self, message)
  local number = self.unit:number_fault(message, self.place)
  self.faults[number] = self.faults[number] or Code.label()
  return self.faults[number]
end

--- Ends this run of the hook with a fault, if the test holds.
---@param a hookperf.Word
---@param test hookperf.Test
---@param b hookperf.Word
---@param message string
function Code:fault_if(a, test, b, message)
  if Code.decide(a, test, b) ~= false then
    self:jump_if(a, test, b, fault_label(self, message))
  end
end

--- Writes where each of the faults leads: on from here, with its number in the result.
---@return hookperf.Word number
function Code:gather_faults()
  local number, faulted = self:word(), Code.label()
  for _, i in ipairs(shapes.names(self.faults)) do
    self:add(self.faults[i])
    self:move(number, i)
    self:jump(faulted)
  end
  self:add(faulted)
  return number
end

---@param memory hookperf.Memory
---@param result hookperf.Word?
---@return hookperf.Word
function Code:load(memory, result)
  local inputs =
    { memory.base == "context" and self.context or memory.index and { word = memory.index } }
  result = result or self:word()
  result.width = memory.size and 8 * memory.size
  return self:add { op = "load", memory = memory, inputs = inputs, result = result }
end

--- Reads from the running task, or from its saved registers. Only newer kernels allow that.
---@param part "task"|"registers"
---@param offset integer
---@param size integer
---@return hookperf.Word
function Code:load_own(part, offset, size)
  local word = define(self, { op = "load own", part = part, offset = offset, size = size })
  word.width = 8 * size
  return word
end

--- The address of those registers, on the same kernels.
---@return hookperf.Word
function Code:own_registers() return define(self, { op = "load own", part = "registers" }) end

---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:store(memory, word)
  self:add {
    op = "store",
    memory = memory,
    inputs = { word, memory.index and { word = memory.index } },
  }
end

---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:add_atomically(memory, word)
  self:add {
    op = "add",
    memory = memory,
    inputs = { word, memory.index and { word = memory.index } },
  }
end

--- Makes the memory the greater of itself and the word, both without a sign.
---@param memory hookperf.Memory
---@param word hookperf.Word
function Code:raise(memory, word)
  local is_atomic = self.batch.machine.exchanges
  self:add { op = "raise", memory = memory, inputs = { word }, is_atomic = is_atomic }
end

--- Makes a place in a cell the "entry".
---@param cell hookperf.Cell
---@param offset hookperf.Word in bytes
---@param at_most integer? needless for the counter of `Code:count`
function Code:point(cell, offset, at_most)
  self:add { op = "point", reads = cell, inputs = { { word = offset, at_most = at_most } } }
end

--- Counts one loss.
---@param counter hookperf.Global
function Code:lose(counter)
  if not self.is_rehearsal then
    self:add_atomically({ global = counter }, 1)
  end
end

--- Calls a helper for its effect.
---@param helper string
---@param ... any
---@return hookperf.Word
function Code:call(helper, ...)
  return define(self, { op = "call", helper = helper, inputs = { ... } })
end

--- Calls a helper that only returns something, or also fills a cell.
---@param helper string
---@param fills hookperf.Cell?
---@param ... any
---@return hookperf.Word
function Code:ask(helper, fills, ...)
  return define(
    self,
    { op = "call", helper = helper, inputs = { ... }, fills = fills, is_pure = true }
  )
end

---@class hookperf.Read
---@field address hookperf.Word
---@field size hookperf.Word
---@field at_most integer? unless the size is a plain number
---@field is_text boolean? it ends at a NUL, for which the size has room
---@field cell hookperf.Cell that it fills
---@field offset hookperf.Word? there, to which the entry points

--- Reads the memory of the kernel or of the program.
---@param read hookperf.Read
---@return hookperf.Word result negative if it cannot be read; else zero, or the size of a text
function Code:read(read)
  local result = self:ask(
    read.is_text and "probe_read_str" or "probe_read",
    read.cell,
    read.offset and "entry" or { address = read.cell },
    read.at_most and { word = read.size, at_most = read.at_most } or read.size,
    read.address
  )
  self.operations[#self.operations].is_read = true
  if self.witness then
    self.witness:see_read(read, result)
  end
  return result
end

--- What `make` gives. If the run is saved, a replay finds that under this name.
---@param name string
---@param make fun(code: hookperf.Code): hookperf.Value
---@return hookperf.Value
function Code:observe(name, make)
  return self.witness and self.witness:observe(name, make) or make(self)
end

--- A type by its name, as the event's program has it or else the kernel.
---@param name string
---@param is_of_kernel boolean?
---@return hookperf.CType? type
---@return string? problem
function Code:find_type(name, is_of_kernel)
  local event = self.event
  local find = is_of_kernel and (event.find_kernel_type or self.batch.machine.find_type)
  local found, problem = (find or event.find_type)(name)
  if self.witness then
    self.witness:see_type(is_of_kernel and "kernel " .. name or name, found)
  end
  return found, problem
end

--- Copies bytes from one cell to another.
---@param to { address: hookperf.Cell, index: integer? }
---@param size hookperf.Word
---@param at_most integer
---@param from hookperf.Cell
---@param offset hookperf.Word
function Code:copy(to, size, at_most, from, offset)
  local address = self:compute(self:address(from), "+", offset)
  self:ask("copy", to.address, to, { word = size, at_most = at_most }, address)
  self.operations[#self.operations].reads = from
end

--- Goes on in the program at that index of the array, if there is one.
---@param programs hookperf.MapReference
---@param index hookperf.Word
function Code:tail_call(programs, index)
  local inputs = { self.context, { map = programs }, index }
  self:add { op = "call", helper = "tail_call", inputs = inputs }
end

--- Makes the map's value for that key the "entry", or the "frame".
---@param map any
---@param key hookperf.Cell
---@param if_absent hookperf.Operation
---@param base "frame"?
function Code:look_up(map, key, if_absent, base)
  local inputs = { { map = map }, { address = key } }
  self:add { op = "look up", inputs = inputs, target = if_absent, base = base or "entry" }
end

--- A small loop, which the verifier follows turn by turn. `body` may only jump out of it.
---@param first integer
---@param last integer
---@param step integer
---@param body fun(counter: hookperf.Word)
function Code:count(first, last, step, body)
  local counter = { cell = { count = 1, on_stack = true }, index = 0 }
  local head, done = Code.label(), Code.label()
  head.is_head, head.turns = true, math.floor((last - first) / step) + 1
  self:move(counter, first)
  self:add(head)
  body(counter)
  self:add { op = "compute", how = "+", inputs = { counter, step }, result = counter }
  self:jump_if(counter, "above", last, done)
  self:add { op = "again", target = head }
  self:add(done)
end

Code.TOO_MANY_TURNS = ("its loops have made %d turns in one run, which is the limit"):format(
  Code.MOST_TURNS
)

--- Starts a loop with any number of turns.
---@param carried hookperf.Word[] those that one turn sets for the next
---@return hookperf.Operation head
function Code:begin_loop(carried)
  -- When the verifier knows nothing of them, its first turn stands for all.
  for _, word in ipairs(carried) do
    self:add { op = "forget", result = word }
  end
  local head = Code.label()
  head.is_head = true
  head.target = self.batch.machine.has_loops and fault_label(self, Code.TOO_MANY_TURNS) or nil
  self:add(head)
  return head
end

--- Ends a turn.
---@param head hookperf.Operation
function Code:again(head)
  local left = self:compute(self.turns, "-", 1)
  self:move(self.turns, left)
  self:fault_if(left, "<", 0, Code.TOO_MANY_TURNS)
  self:add { op = "again", target = head }
end

return Code
