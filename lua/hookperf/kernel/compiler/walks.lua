--- The routine that runs the `walk` of each runtime in the running process. Programs call it from
--- the start, and it is compiled anew when a runtime is first met.
local check = require "hookperf.base.check"
local ffi = require "ffi"
local hashing = require "hookperf.kernel.compiler.hashing"
local int = require "hookperf.base.int"
local numbers = require "hookperf.kernel.compiler.numbers"
local pieces = require "hookperf.kernel.compiler.pieces"
local routines = require "hookperf.kernel.compiler.routines"
local structs = require "hookperf.kernel.compiler.structs"
local thread_locals = require "hookperf.kernel.common.thread_locals"
local user_threads = require "hookperf.kernel.compiler.user_threads"
local value = require "hookperf.kernel.compiler.value"

local C = require("hookperf.runtime.native").C

--- One runtime, as the kernel has it.
---@class hookperf.Walker
---@field unit hookperf.Unit
---@field processes hookperf.MapReference by a process's key: its attachment, and then its constants
---@field slots table<string, integer> where each constant that it reads is among those

--- What the walks of one run have found.
---@class hookperf.Findings
---@field code hookperf.Code
---@field task hookperf.Word
---@field sender hookperf.Sender its token is zero unless they are to be sent
---@field piece hookperf.Cell
---@field filled hookperf.Variable
---@field hash hookperf.Variable zero while there is no frame
---@field count hookperf.Variable of this runtime's frames

local walks = {}

walks.CONSTANTS = 48
local NAME, ROOM, PIECE_WORDS, MOST_FRAMES = "walks", 4096, 128, 1024

--- Those that have been met and have no fault, in the order in which their frames are placed.
---@type hookperf.Walker[]
walks.walkers = {}
--- Writes a call of a script's function. It comes from above, where the compiler of those is.
---@type fun(code: hookperf.Code, fn: function, arguments: hookperf.Value[]): hookperf.Value[]
walks.inline = nil

---@param findings hookperf.Findings
local function flush(findings)
  findings.sender:flush(findings.piece, C.HP_PART_RUNTIMES, findings.filled)
end

---@param findings hookperf.Findings
---@param a hookperf.Word
---@param b hookperf.Word
local function send_pair(findings, a, b)
  local code, done = findings.code, findings.code.label()
  code:jump_if(findings.sender.token, "==", 0, done)
  for i, word in ipairs { a, b } do
    local place = { cell = findings.piece, offset = 8 * (pieces.HEADER + i - 1) }
    place.index, place.at_most = findings.filled, PIECE_WORDS - 2
    code:store(place, word)
  end
  code:move(findings.filled, code:compute(findings.filled, "+", 2))
  code:jump_if(findings.filled, "<", PIECE_WORDS, done)
  flush(findings)
  code:add(done)
end

---@param code hookperf.Code
---@param given hookperf.Value?
---@return hookperf.Word
local function word_of(code, given)
  return given and given.tags ~= value.tags.NIL and numbers.whole(code, given).bits or 0
end

---@param findings hookperf.Findings
---@param offset integer in `struct pt_regs`
---@return hookperf.Value
local function read_register(findings, offset)
  local registers = user_threads.registers(findings.code, findings.task)
  return value.of_width(structs.read_at(findings.code, registers, { offset }), 64)
end

---@param findings hookperf.Findings
---@param ended hookperf.Operation
---@return table<string, fun(code: hookperf.Code, ...: hookperf.Value): hookperf.Value?>
local function thread_methods(findings, ended)
  local methods = {}
  function methods.read(code, address, size)
    local bytes = size and tonumber(value.key(size)) or not size and 8
    if not bytes or bytes < 1 or bytes > 8 then
      code:refuse "thread:read: the size must be a constant from 1 to 8"
    end
    local cell, words = code:gather { 0 }
    code:ask("probe_read_user", cell, { address = cell }, bytes, word_of(code, address))
    code.operations[#code.operations].reads = cell
    return value.of_width(words[1], 8 * bytes)
  end
  function methods.frame(code, a, b)
    local first, second = word_of(code, a), word_of(code, b)
    -- A process that has scribbled over its frames may have made a circle of them.
    code:jump_if(findings.count, ">=", MOST_FRAMES, ended)
    code:move(findings.count, code:compute(findings.count, "+", 1))
    code:move(findings.hash, code:compute(hashing.mix(code, findings.hash, first, second), "|", 1))
    send_pair(findings, first, second)
  end
  function methods.entered(code, address)
    send_pair(findings, C.HP_WALK_ENTERED, word_of(code, address))
  end
  function methods.register(code, number)
    local offset = C.hp_register_offset(tonumber(value.key(number)) or -1)
    if offset < 0 then
      code:refuse "thread:register: the number must be a constant, and that of a register"
    end
    return read_register(findings, offset)
  end
  return methods
end

---@param findings hookperf.Findings
---@param ended hookperf.Operation
---@return hookperf.Value
local function thread_value(findings, ended)
  local methods, misuse =
    thread_methods(findings, ended), "a walk's thread is no value; pass on its members"
  local thread
  function methods.thread_local(code, variable)
    return walks.inline(code, thread_locals.address, { thread, variable })[1]
  end
  local function get(code, key)
    local name = value.key(key)
    if methods[name] then
      return value.special(
        { call = function(_, _, ...) return methods[name](code, ...) end },
        misuse
      )
    elseif name == "pointer" then
      return value.of_width(user_threads.pointer(code, findings.task), 64)
    elseif name == "pc" or name == "sp" or name == "fp" then
      return read_register(findings, code.batch.machine.unwinder().layout[name])
    end
    return code:refuse(
      "a walk's thread has no member %s; it has: pointer, pc, sp, fp, %s",
      check.describe(name),
      check.names(methods)
    )
  end
  thread = value.special({ get = get }, misuse)
  return thread
end

---@param walker hookperf.Walker
---@param words hookperf.Word[]
---@return hookperf.Value
local function constants_value(walker, words)
  local function get(code, key)
    local name, slots = value.key(key), walker.slots
    if type(name) ~= "string" then
      code:refuse "in a walk, the name of a constant must be fixed"
    elseif not slots[name] and #slots == walks.CONSTANTS then
      code:refuse("a walk can read at most %d constants", walks.CONSTANTS)
    elseif not slots[name] then
      slots[#slots + 1], slots[name] = name, #slots + 1
    end
    return value.of_width(words[1 + slots[name]], 64, true)
  end
  return value.special({ get = get }, "the constants are no value in a walk; pass on their members")
end

---@param findings hookperf.Findings
---@param walker hookperf.Walker
---@param key hookperf.Cell
local function run_walker(findings, walker, key)
  local code, unit, ended = findings.code, walker.unit, findings.code.label()
  code:jump_if(code:load { global = unit.state }, "~=", 0, ended)
  code:look_up(walker.processes, key, ended)
  local cell, words = code:cell(1 + walks.CONSTANTS)
  code:ask("copy", cell, { address = cell }, 8 * cell.count, "entry")
  code:move(findings.count, 0)
  code:move(code.turns, code.MOST_TURNS)
  send_pair(findings, C.HP_WALK_BEGINS, words[1])

  local outer, faults = code.unit, code.faults
  code.unit, code.faults, code.known, code.batch.unit = unit, {}, {}, unit
  unit:begin_round()
  walks.inline(code, unit.fn, { thread_value(findings, ended), constants_value(walker, words) })
  code:jump(ended)
  for number, fault in ipairs(unit.faults) do
    if code.faults[number] then
      code:add(code.faults[number])
      -- The process decides how long its lists are, so that is no fault of the module's.
      if fault.message ~= code.TOO_MANY_TURNS then
        code:store({ global = unit.state }, number)
      end
      code:jump(ended)
    end
  end
  code.unit, code.faults, code.known, code.place = outer, faults, {}, nil
  code:add(ended)
end

---@param code hookperf.Code
---@param token hookperf.Word
---@param walkers hookperf.Walker[]? in place of those that have been met
---@return hookperf.Word
local function write(code, token, walkers)
  walkers = walkers or walks.walkers
  if not walkers[1] then
    return 0
  end
  local failed, done, task = code.label(), code.label(), code:ask "get_current_task"
  local findings =
    { code = code, task = task, filled = code:word(0), hash = code:word(0), count = code:word(0) }
  findings.sender = pieces.sender(code, code.batch.machine.losses.unsent_stacks, failed, token)
  findings.piece = pieces.new(code, PIECE_WORDS)
  local key, result = code:gather { user_threads.process_key(code, task) }, code:word(-1)
  for _, walker in ipairs(walkers) do
    run_walker(findings, walker, key)
  end
  flush(findings)
  code:move(result, code:choose(token, "==", 0, findings.hash, findings.sender.count))
  code:jump(done)
  code:add(failed)
  code:add(done)
  return result
end

--- With a token of zero, gives a hash of the frames, which is zero if there are none. With a
--- sender's, it sends them, and gives the number of pieces, or -1.
---@param code hookperf.Code
---@param token hookperf.Word
---@return hookperf.Word
function walks.call(code, token)
  return routines.call(code, { name = NAME, write = write, room = ROOM }, token)
end

--- Only to learn what it reads, and whether it is refused.
---@param machine hookperf.Machine
---@param walker hookperf.Walker
function walks.compile_alone(machine, walker)
  local function write_one(code, token) return write(code, token, { walker }) end
  routines.compile(machine, { name = NAME, write = write_one, room = ROOM }, {})
end

--- A process's entry in the walker's map.
---@param walker hookperf.Walker
---@param number integer of its attachment
---@param constants table
---@return any words
function walks.entry_of(walker, number, constants)
  local words = ffi.new("int64_t[?]", 1 + walks.CONSTANTS) ---@type any
  words[0] = number
  for slot, name in ipairs(walker.slots) do
    words[slot] = int.normalize(constants[name])
      or check.fail(
        "the walk reads the constant '%s', which is %s and no integer",
        name,
        check.describe(constants[name])
      )
  end
  return words
end

--- After a change to `walkers`.
---@return table<hookperf.Program, true> routines that have changed
function walks.renew() return routines.renew(NAME) end

return walks
