--- The one table of what the compiler makes of Lua: operations on 64-bit words, and their effects.
--- Each back end has a writer for each kind, and takes its operators and tests from here.
local bit = require "bit"
local ffi = require "ffi"

--- Words that lie side by side. allocate.lua gives each cell a register or a place.
---@class hookperf.Cell
---@field count integer
---@field on_stack boolean? the verifier knows what it holds, and it needs no frame
---@field is_opaque boolean? the verifier must not know, so it is never in a register
---@field is_spill boolean? see compiler/ring.lua
---@field register integer?
---@field at integer?

---@class hookperf.Variable
---@field cell hookperf.Cell
---@field index integer
---@field width integer? it has only zeros above that many bits
---@field source hookperf.Operation? that sets it, if no other does

---@alias hookperf.Word hookperf.Variable|integer|ffi.cdata*
---@alias hookperf.Test string a key of `operations.tests`

--- A line of Lua, and the calls that were inlined to get there.
---@class hookperf.Place
---@field info debuginfo
---@field line integer
---@field caller hookperf.Place?

--- Memory that a program may touch by itself: its "context", its "frame", one of the run's
--- `global` words, a `cell`, or the "entry" that it has found last. A call ends an entry.
---@class hookperf.Memory
---@field base "context"|"entry"|"frame"|nil
---@field global { index: integer }?
---@field cell hookperf.Cell? with a base, the one that the entry points into
---@field offset integer? in bytes
---@field size integer? 8 by default
---@field index hookperf.Word? so many words further,
---@field at_most integer? but no more than this

--- `inputs` are words. A call also takes "entry", { map }, { global }, { address, index } of a cell
--- and { word, at_most }.
---@class hookperf.Operation
---@field op string a key of `operations.kinds`
---@field inputs any[]
---@field place hookperf.Place?
---@field result any? the word that it sets
---@field memory hookperf.Memory?
---@field fills hookperf.Cell? that it writes to
---@field reads hookperf.Cell? though no input names it
---@field is_pure boolean? as its kind may be
---@field is_read boolean? it follows a pointer
---@field target hookperf.Operation? a label
---@field [string] any

---@class hookperf.OperationKind
---@field is_pure boolean? it can go if nothing reads what it sets
---@field ends boolean? the next operation is not reached from it
---@field clobbers boolean? the registers that a call does not keep
---@field joins boolean? paths meet there
---@field tests integer? the verifier learns something of so many of its inputs

local operations = {}

---@type table<string, hookperf.OperationKind>
operations.kinds = {
  parameter = { is_pure = true },
  move = { is_pure = true, tests = 1 },
  compute = { is_pure = true },
  choose = { is_pure = true, joins = true, tests = 2 },
  load = { is_pure = true },
  ["load own"] = { is_pure = true, clobbers = true },
  store = {},
  add = {}, -- atomically
  raise = { clobbers = true, joins = true },
  point = {}, -- makes a place in a cell the entry
  forget = { is_pure = true }, -- hides from the verifier what its result holds
  call = { clobbers = true },
  ["look up"] = { clobbers = true },
  routine = { clobbers = true }, -- see compiler/routines.lua
  ["take frame"] = {}, -- how one starts
  host = { clobbers = true }, -- calls a Lua function, where there is no kernel
  label = { joins = true },
  jump = { ends = true },
  branch = { tests = 2 },
  again = { ends = true }, -- the only jump backward
  exit = { ends = true },
}

--- "/" has no sign, and a shift is by 0 to 63.
---@type table<string, { bpf: integer?, lua: string, identity: integer?, commutes: boolean? }>
operations.operators = {
  ["+"] = { bpf = 0x00, lua = "%s + %s", identity = 0, commutes = true },
  ["-"] = { bpf = 0x10, lua = "%s - %s", identity = 0 },
  ["*"] = { bpf = 0x20, lua = "%s * %s", identity = 1, commutes = true },
  ["/"] = { bpf = 0x30, lua = "cast(unsigned, %s) / %s", identity = 1 },
  ["|"] = { bpf = 0x40, lua = "bit.bor(%s, %s)", identity = 0, commutes = true },
  ["&"] = { bpf = 0x50, lua = "bit.band(%s, %s)", identity = -1, commutes = true },
  ["<<"] = { bpf = 0x60, lua = "bit.lshift(%s, %s)", identity = 0 },
  [">>"] = { bpf = 0x70, lua = "bit.rshift(%s, %s)", identity = 0 },
  ["^"] = { bpf = 0xa0, lua = "bit.bxor(%s, %s)", identity = 0, commutes = true },
  ["signed >>"] = { bpf = 0xc0, lua = "bit.arshift(%s, %s)", identity = 0 },
  swap = { lua = "bit.bswap(%s)" },
}

---@type table<string, { bpf: integer?, lua: string, opposite: string }>
operations.tests = {
  ["=="] = { bpf = 0x10, lua = "%s == %s", opposite = "~=" },
  ["~="] = { bpf = 0x50, lua = "%s ~= %s", opposite = "==" },
  ["<"] = { bpf = 0xc0, lua = "%s < %s", opposite = ">=" },
  [">="] = { bpf = 0x70, lua = "%s >= %s", opposite = "<" },
  ["<="] = { bpf = 0xd0, lua = "%s <= %s", opposite = ">" },
  [">"] = { bpf = 0x60, lua = "%s > %s", opposite = "<=" },
  below = { bpf = 0xa0, lua = "cast(unsigned, %s) < %s", opposite = "not below" },
  ["not below"] = { bpf = 0x30, lua = "cast(unsigned, %s) >= %s", opposite = "below" },
  above = { bpf = 0x20, lua = "cast(unsigned, %s) > %s", opposite = "not above" },
  ["not above"] = { bpf = 0xb0, lua = "cast(unsigned, %s) <= %s", opposite = "above" },
  any = { bpf = 0x40, lua = "bit.band(%s, %s) ~= 0", opposite = "none" },
  none = { lua = "bit.band(%s, %s) == 0", opposite = "any" },
}

--- The kernel's helpers, by their numbers.
operations.helpers = {
  map_lookup_elem = 1,
  map_update_elem = 2,
  map_delete_elem = 3,
  probe_read = 4,
  copy = 4, -- the same, within the frame
  ktime_get_ns = 5,
  get_smp_processor_id = 8,
  tail_call = 12,
  get_current_pid_tgid = 14,
  get_current_uid_gid = 15,
  get_current_comm = 16,
  get_current_task = 35,
  current_task_under_cgroup = 37,
  probe_read_str = 45,
  get_stack = 67,
  get_current_cgroup_id = 80,
  probe_read_user = 112,
  ringbuf_output = 130,
  ringbuf_query = 134,
  get_current_task_btf = 158,
  get_attach_cookie = 174,
  task_pt_regs = 175,
}

--- Runs a chunk that has the texts above in it.
---@param source string
---@param ... any its arguments, after the three that those texts need
---@return any
function operations.load(source, ...)
  local chunk = loadstring("local bit, cast, unsigned = ...; " .. source, "=[hookperf.kernel]")
  return assert(chunk)(bit, ffi.cast, ffi.typeof "uint64_t", ...)
end

local folds = {}

--- An operator's or a test's result for constants.
---@param entry { lua: string }
---@param a any
---@param b any
---@return any
function operations.fold(entry, a, b)
  folds[entry] = folds[entry]
    or operations.load(("return function(a, b) return %s end"):format(entry.lua:format("a", "b")))
  return folds[entry](ffi.cast("int64_t", a), ffi.cast("int64_t", b))
end

--- The cells that an operation reads, and then those that it writes.
---@param operation hookperf.Operation
---@param visit fun(cell: hookperf.Cell, is_read: boolean, is_addressed: boolean?)
function operations.each_cell(operation, visit)
  for _, input in ipairs(operation.inputs) do
    input = type(input) == "table" and (input.word or input)
    if type(input) == "table" and input.cell then
      visit(input.cell, true)
    elseif type(input) == "table" and input.address and input.address ~= operation.fills then
      visit(input.address, true, true)
    end
  end
  local addressed = operation.reads or operation.memory and operation.memory.cell
  if addressed then
    visit(addressed, true, true)
  end
  if operation.fills then
    visit(operation.fills, false, true)
  end
  if operation.result then
    visit(operation.result.cell, false)
  end
end

return operations
