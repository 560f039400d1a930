--- What all of a run's programs share in the kernel, and the linker that points them to it.
local check = require "hookperf.base.check"
local claims = require "hookperf.kernel.compiler.claims"
local codec = require "hookperf.stores.codec"
local effects = require "hookperf.kernel.compiler.effects"
local ffi = require "ffi"
local link = require "hookperf.kernel.backend.link"
local losses = require "hookperf.kernel.common.losses"
local named_types = require "hookperf.kernel.common.named_types"
local mappings = require "hookperf.kernel.compiler.mappings"
local native = require "hookperf.runtime.native"
local shapes = require "hookperf.stores.shape"
local users = require "hookperf.kernel.common.users"

local C = native.C

--- A few words that programs and hookperf both reach directly. They are placed on first use.
---@class hookperf.Global
---@field name string
---@field index integer? of the first
---@field lease any gives them back when it is collected

--- A map, which is made when a program that uses it is first loaded.
---@class hookperf.MapReference
---@field name string
---@field open (fun(self: hookperf.MapReference): integer)? gives its descriptor
---@field map any? the `struct hp_map *`, once there is one

---@class hookperf.Machine
---@field namespace integer? the inode of hookperf's PID namespace, unless that is the first
---@field task table<"pid"|"tgid"|"comm", integer>? offsets, if programs can use `Code:load_own`
---@field find_type fun(name: string): hookperf.CType?, string?
---@field target { kind: string, scope: table, tasks: table, group: table }
---@field frames fun(is_preemptible: boolean?): hookperf.Frames
---@field unwinder (fun(): hookperf.Unwinder)?
---@field losses table<string, hookperf.Global> counts, by cause
---@field allocates boolean? see src/bpf/base/features.h, for this and the next three
---@field exchanges boolean?
---@field has_loops boolean?
---@field mixes_calls boolean?
---@field effects hookperf.Effects
---@field index fun(code: hookperf.Code, address: any, key: any): hookperf.Value of what has no type
---@field was_fed (fun(name: string): boolean)? whether a spec has given a member of that name
---@field spill_taker fun(unit: hookperf.Unit, store: hookperf.Store): hookperf.UserHook?
---@field constants fun(unit: hookperf.Unit, table: table, key: any, value: hookperf.Shape): table
---@field [string] any

-- `live.machine` loads this module only when there is one.
local shared = C.hp_machine(native.run)

local machine = {
  shared = shared,
  registers = shared.registers,
  task = shared.reads_task and shared.task or nil,
  compat_offset = shared.task.compat,
  compat_flag = shared.compat_flag,
  allocates = shared.allocates,
  exchanges = shared.exchanges,
  has_loops = shared.has_loops,
  mixes_calls = shared.mixes_calls,
  effects = effects,
  preempts_syscalls = shared.preempts_syscalls,
  losses = losses.counters,
  spill_taker = users.spill_taker,
  namespace = shared.pid_namespace ~= 0 and shared.pid_namespace or nil,
  ring_size = shared.ring_size,
}

machine.HASH, machine.ARRAY, machine.PROGRAMS, machine.HASH_PER_CPU = 1, 2, 3, 5
machine.ARRAY_PER_CPU, machine.LRU_HASH = 6, 9
machine.NOT_PREALLOCATED = 1
local MMAPABLE = 1024

---@param result integer
---@return integer
local function checked(result)
  return result >= 0 and result or check.fail("%s", native.failure())
end

-- Each global has a cache line to itself. The first says whether hooks run, and zeros follow it.
local WORDS_PER_GLOBAL, ZERO_WORDS = 8, 8192
local words = ffi.cast("int64_t *", C.hp_map_memory(shared.globals)) --[[@as any]]
local free_indexes, next_index = {}, WORDS_PER_GLOBAL + ZERO_WORDS

machine.running = { name = "running", index = 0 }
machine.zeros = { name = "zeros", index = WORDS_PER_GLOBAL }
machine.origin, machine.crowd_size = { name = "origin" }, { name = "crowd_size" }

---@param lease any
local function give_back(lease) free_indexes[#free_indexes + 1] = lease[0] end

---@param global hookperf.Global
---@return any words an `int64_t *`
function machine.words(global)
  if not global.index then
    if #free_indexes == 0 and next_index == C.HP_GLOBAL_WORDS then
      collectgarbage()
    end
    local index = table.remove(free_indexes)
      or next_index < C.HP_GLOBAL_WORDS and next_index
      or check.fail "there are too many kernel hooks, settings and maps; remove some"
    next_index = math.max(next_index, index + WORDS_PER_GLOBAL)
    global.index, global.lease = index, ffi.gc(ffi.new("int[1]", index), give_back)
    ffi.fill(words + index, 8 * WORDS_PER_GLOBAL)
  end
  return words + global.index
end

---@param name string
---@param request { type: integer, key_size: integer, value_size: integer, max_entries: integer }
---@return any map a `struct hp_map *`
function machine.create(name, request)
  local own = ffi.new("struct hp_map_request", request) --[[@as any]]
  local short = ("hp_" .. name:gsub("^hp%.", ""):gsub("%W+", "_")):sub(1, 15)
  own.name = short
  local map = C.hp_map_create(own)
  if map == nil then
    check.fail("%s: %s", name, native.failure())
  end
  return ffi.gc(map --[[@as ffi.cdata*]], C.hp_map_close)
end

---@param name string
---@param type integer
---@param key_size integer
---@param value_size integer
---@param max_entries integer
---@param flags integer?
---@return hookperf.MapReference
function machine.map(name, type, key_size, value_size, max_entries, flags)
  local request = { type = type, key_size = key_size, value_size = value_size, flags = flags }
  request.max_entries = max_entries
  return {
    name = name,
    open = function(self)
      self.map = self.map or machine.create(name, request)
      return C.hp_map_fd(self.map)
    end,
  }
end

--- A reference to a map that belongs to C.
---@param name string
---@param fd integer
---@return hookperf.MapReference
function machine.borrow(name, fd)
  return { name = name, open = function() return fd end }
end

local MOST_GROWTH, MOST_GROWN_BYTES, ENTRY_OVERHEAD = 2 ^ 18, 2 ^ 27, 64

--- How many keys a map's second tier is to take. Each costs 16 bytes from the start.
---@param key_size integer
---@param value_size integer
---@return integer
function machine.growth(key_size, value_size)
  local fitting = math.floor(MOST_GROWN_BYTES / (key_size + value_size + ENTRY_OVERHEAD))
  return math.min(MOST_GROWTH, fitting)
end

--- Where a map cannot grow, it starts so many times larger.
machine.INSTEAD_OF_GROWTH = 4

--- A hash map that has room for `size` keys, and grows by up to `growth` more.
---@param name string
---@param key_size integer
---@param value_size integer
---@param size integer
---@param growth integer
---@return hookperf.Tiers
function machine.tiers(name, key_size, value_size, size, growth)
  local function tier(count, flags)
    return machine.map(name, machine.HASH, key_size, value_size, count, flags)
  end
  if not machine.allocates then
    return { first = tier(size * machine.INSTEAD_OF_GROWTH) }
  end
  local second = tier(growth, machine.NOT_PREALLOCATED)
  return { first = tier(size), second = second, has_grown = { name = "has_grown" } }
end

machine.no_programs = machine.map("no_programs", machine.PROGRAMS, 4, 4, 1) -- for claims.lua
machine.verdict = machine.borrow("verdict", shared.verdict_fd)

local is_ring_settled = false
machine.ring = { name = "calls" }

function machine.ring.open()
  is_ring_settled = true
  return checked(C.hp_machine_ring(shared))
end

--- Saved events get as much room again as calls have.
function machine.widen_ring()
  if not is_ring_settled and shared.ring_size < 2 ^ 31 then
    shared.ring_size = 2 * shared.ring_size
    is_ring_settled, machine.ring_size = true, shared.ring_size
  end
end

machine.code_starts = machine.map("code_starts", machine.LRU_HASH, mappings.KEY_SIZE, 8, 16384)

local sent_stacks, unwinder = machine.map("sent_stacks", machine.LRU_HASH, 8, 8, 16384), nil

function machine.unwinder()
  local own = not unwinder and C.hp_machine_unwinder(shared)
  unwinder = unwinder
    or {
      layout = own ~= nil and own or check.fail("%s", native.failure()),
      files = machine.borrow("code_files", own.files_fd),
      rules = machine.borrow("rules", own.rules_fd),
      sent = sent_stacks,
      last_copy = { name = "last_copy" },
    }
  return unwinder
end

machine.target = { kind = ({ [0] = "tasks", "cgroup", "all" })[shared.target_kind] }
for _, name in ipairs { "scope", "tasks", "group" } do
  machine.target[name] = machine.borrow(name, shared[name .. "_fd"])
end

local FRAME_SIZES, LARGEST_CROWD = { 512, 4096, 16384, 32768, 65536 }, 16384

--- Each has a map for each size. Preempted programs have frames apart, or they could hold them all.
---@type table<"steady"|"preemptible"|"crowd", hookperf.MapReference[]>
local pools = { steady = {}, preemptible = {}, crowd = {} }
for i, size in ipairs(FRAME_SIZES) do
  local count = shared.cpu_count * claims.FRAMES_PER_CPU
  pools.steady[i] = machine.map("frames", machine.ARRAY, 4, size, count, MMAPABLE)
  pools.preemptible[i] = machine.map("frames", machine.ARRAY, 4, size, count, MMAPABLE)
  pools.crowd[i] =
    machine.map("crowd", machine.HASH, 8, size, LARGEST_CROWD, machine.NOT_PREALLOCATED)
end

function machine.frames(is_preemptible)
  local frames = { name = "frames" }
  local function open(pool)
    local class = 1
    while FRAME_SIZES[class] < frames.size do
      class = class + 1
    end
    return pool[class]:open()
  end
  function frames.open() return open(is_preemptible and pools.preemptible or pools.steady) end
  if is_preemptible and machine.allocates then
    frames.crowd = { name = "crowd", open = function() return open(pools.crowd) end }
  end
  return frames
end

--- Waits for the runs of hooks that are under way.
function machine.settle()
  local have_ended = true
  for _, pool in ipairs { pools.steady, pools.preemptible } do
    for _, frames in ipairs(pool) do
      have_ended = have_ended and (not frames.map or C.hp_frames_settle(frames.map))
    end
  end
  if not have_ended or machine.words(machine.crowd_size)[0] ~= 0 then
    C.hp_programs_quiesce()
  end
end

--- A value as the words of a shape. A map has no empty keys or values, so there is at least one.
---@param shape hookperf.Shape
---@param value any
---@return any words
function machine.encode(shape, value)
  local encoded = ffi.new("int64_t[?]", shapes.words(shape) + 1)
  codec.write(shape, value, encoded)
  return encoded
end

---@param shape hookperf.Shape
---@return integer
function machine.size_of(shape) return 8 * math.max(shapes.words(shape), 1) end

---@param constants table
---@param key hookperf.Shape|integer for an array, its length
---@param value hookperf.Shape
---@return any map
local function fill_constants(constants, key, value)
  local entries = {}
  if type(key) == "number" then
    for index = 0, key - 1 do
      entries[ffi.new("uint32_t[1]", index)] = { constants[index] }
    end
  end
  if type(key) == "table" then
    for name, member in pairs(constants) do
      if shapes.of(name, true) then
        entries[machine.encode(key, name)] = { member }
      end
    end
  end
  local is_array, count = type(key) == "number", 0
  for _ in pairs(entries) do
    count = count + 1
  end
  local map = machine.create("constants", {
    type = is_array and machine.ARRAY or machine.HASH,
    key_size = is_array and 4 or machine.size_of(key --[[@as table]]),
    value_size = machine.size_of(value),
    max_entries = count,
  })
  for encoded, member in pairs(entries) do
    checked(C.hp_map_set(map, encoded, machine.encode(value, member[1]), C.HP_MAP_ANY))
  end
  return map
end

function machine.constants(unit, constants, key, value)
  local identity = ("%p %s %s"):format(
    constants,
    type(key) == "number" and key or shapes.spell(key),
    shapes.spell(value)
  )
  unit.constants = unit.constants or {}
  unit.constants[identity] = unit.constants[identity]
    or {
      name = "constants",
      open = function(self)
        self.map = self.map or fill_constants(constants, key, value)
        return C.hp_map_fd(self.map)
      end,
    }
  return unit.constants[identity]
end

--- The compiler asks for the same few again and again, and each search reads all the kernel's BTF.
local found_types = {}

function machine.find_type(name)
  return named_types.find(name, function(text)
    local found = found_types[text] or C.hp_find_type(native.run, text, nil)
    found_types[text] = found ~= nil and found or nil
    return found
  end)
end

local Instruction = ffi.typeof "struct { uint8_t code, registers; int16_t off; int32_t imm; }"
local Instructions = ffi.typeof("$[?]", Instruction)
local MAP_FD, MAP_VALUE = 1, 2

---@param program hookperf.LinkedProgram
---@param type integer
---@param name string
---@return any loading a `struct hp_loading *`
local function start_loading(program, type, name)
  local list = Instructions(#program.instructions) --[[@as any]]
  for i, at in ipairs(program.instructions) do
    local source = at.map and MAP_FD or at.global and MAP_VALUE or at.src
    list[i - 1].code, list[i - 1].registers = at.code, at.dst + 16 * source
    list[i - 1].off, list[i - 1].imm = at.off, list[i - 1].imm + at.imm
    if at.map then
      list[i - 1].imm = at.map:open()
    elseif at.global then
      list[i - 1].imm = C.hp_map_fd(shared.globals)
      list[i].imm = 8 * tonumber(machine.words(at.global) - words)
    end
  end
  local functions = ffi.new("struct hp_function[?]", #program.functions, program.functions)
  local loading =
    C.hp_loading_start(type, name, list, #program.instructions, functions, #program.functions)
  return loading ~= nil and ffi.gc(loading --[[@as ffi.cdata*]], C.hp_loading_free) or nil
end

--- Links a program, and hands it to the kernel.
---@param program hookperf.Program
---@param type integer
---@param name string
---@return fun(): integer take waits for its descriptor, which the caller closes
function machine.submit(program, type, name)
  local loading = start_loading(link(program), type, name)
  return function()
    local fd = loading and C.hp_loading_take(loading) or -1
    if loading then
      C.hp_loading_free(ffi.gc(loading, nil))
    end
    if fd < 0 and program.plainer then
      return machine.load(program.plainer(), type, name)
    end
    return checked(fd)
  end
end

--- The same, and waits.
---@param program hookperf.Program
---@param type integer
---@param name string
---@return integer fd
function machine.load(program, type, name) return machine.submit(program, type, name)() end

return machine
