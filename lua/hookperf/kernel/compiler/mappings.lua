--- Where the running process has a file's code. The kernel's own list of mappings tells that. The
--- loader's list would not: the way to it lies in pages that a forked child has yet to fault in.
local areas = require "hookperf.kernel.compiler.areas"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local structs = require "hookperf.kernel.compiler.structs"
local tiers = require "hookperf.kernel.compiler.tiers"

--- The search for one file in one process.
---@class hookperf.MappingSearch
---@field code hookperf.Code
---@field file any a `struct hp_global`
---@field memory hookperf.Word the address of the `struct mm_struct`
---@field start hookperf.Variable the result
---@field left hookperf.Variable how many more turns it may take
---@field ended hookperf.Operation where to go with or without a result
---@field too_long hookperf.Operation

local mappings = {}

local member_of, offset_of = structs.member_of, structs.offset_of

-- The other half of a run's turns is left to the hook.
local MOST_TURNS = 32768

---@param code hookperf.Code
---@param address hookperf.Word
---@param struct string
---@param name string
---@param size integer?
---@return hookperf.Word word zero if it cannot be read
local function read(code, address, struct, name, size)
  return (pointers.peek(code, code:compute(address, "+", offset_of(code, struct, name)), size or 8))
end

--- An overlay shows a device of its own, and may change the high bits of the inode number.
---@param search hookperf.MappingSearch
---@param file hookperf.Word a `struct file *`
---@param otherwise hookperf.Operation
local function unless_same_file(search, file, otherwise)
  local code = search.code
  code:jump_if(file, "==", 0, otherwise)
  local inode = read(code, file, "file", "f_inode")
  code:jump_if(read(code, inode, "inode", "i_ino", 4), "~=", search.file.inode % 2 ^ 32, otherwise)
  code:jump_if(read(code, inode, "inode", "i_size"), "~=", search.file.file_size, otherwise)
end

--- Ends the search if the area has some of the file's first executable segment.
---@param search hookperf.MappingSearch
---@param area hookperf.Word a `struct vm_area_struct *`
local function try_area(search, area)
  local code, file, other = search.code, search.file, search.code.label()
  local function own(name) return read(code, area, "vm_area_struct", name) end
  code:jump_if(area, "==", 0, other)
  code:jump_if(own "vm_flags", "none", areas.EXECUTABLE, other)
  unless_same_file(search, own "vm_file", other)
  local offset, start = code:compute(own "vm_pgoff", "*", file.page_size), own "vm_start"
  local distance = code:compute(file.code_offset, "-", offset)
  code:jump_if(code:compute(distance, "+", file.code_size), "<=", 0, other)
  code:jump_if(distance, ">=", code:compute(own "vm_end", "-", start), other)
  code:move(search.start, code:compute(start, "+", distance))
  code:jump(search.ended)
  code:add(other)
end

---@param search hookperf.MappingSearch
---@param carried hookperf.Variable[]
---@return hookperf.Operation head
local function begin_turn(search, carried)
  local code = search.code
  local head = code:begin_loop { search.left, unpack(carried) }
  code:move(search.left, code:compute(search.left, "-", 1))
  code:jump_if(search.left, "<", 0, search.too_long)
  return head
end

--- Before Linux 6.1. The highest area is the rightmost of a tree, and a list leads down from it.
---@param search hookperf.MappingSearch
local function walk_list(search)
  local code, is_highest = search.code, search.code.label()
  local node = code:word(read(code, search.memory, "mm_struct", "mm_rb"))
  local head = begin_turn(search, { node })
  local right = read(code, node, "rb_node", "rb_right")
  code:jump_if(right, "==", 0, is_highest)
  code:move(node, right)
  code:again(head)
  code:add(is_highest)

  local area = code:word(code:compute(node, "-", offset_of(code, "vm_area_struct", "vm_rb")))
  head = begin_turn(search, { area })
  try_area(search, area)
  code:move(area, read(code, area, "vm_area_struct", "vm_prev"))
  code:jump_if(area, "==", 0, search.ended)
  code:again(head)
end

-- The low byte of a node's pointer to its parent has its slot there.
local NODE, TYPE_BITS, LEAF = areas.NODE, areas.TYPE_BITS, areas.LEAF
local SLOT_SHIFT, IS_ROOT, LAST_LEAF_SLOT = 3, 1, 15

--- From Linux 6.1, a maple tree. Each turn takes one slot, from the last. Where another thread has
--- replaced a node meanwhile, parent and child disagree, and the walk starts again.
---@param search hookperf.MappingSearch
local function walk_tree(search)
  local code = search.code
  local root = code:compute(search.memory, "+", offset_of(code, "mm_struct", "mm_mt"))
  local node, slot, is_leaf, child = code:word(0), code:word(0), code:word(0), code:word()
  local at_root, go_up, in_branch, enter, restart =
    code.label(), code.label(), code.label(), code.label(), code.label()
  local function parent_of(of) return read(code, of, "maple_range_64", "parent") end
  local function take_slot(struct)
    local place = code:compute(node, "+", code:compute(slot, "*", 8))
    code:move(slot, code:compute(slot, "-", 1))
    return read(code, place, struct, "slot")
  end

  local head = begin_turn(search, { node, slot, is_leaf })
  code:jump_if(node, "==", 0, at_root)
  code:jump_if(slot, "<", 0, go_up)
  code:jump_if(is_leaf, "==", 0, in_branch)
  try_area(search, take_slot "maple_range_64")
  code:again(head)

  code:add(go_up)
  local parent = parent_of(node)
  code:jump_if(parent, "any", IS_ROOT, search.ended)
  code:jump_if(code:compute(parent, "&", NODE), "==", node, restart)
  code:move(node, code:compute(parent, "&", NODE))
  code:move(slot, code:compute(code:narrow(parent, 8 - SLOT_SHIFT, false, SLOT_SHIFT), "-", 1))
  code:move(is_leaf, 0)
  code:again(head)

  code:add(at_root)
  code:move(child, read(code, root, "maple_tree", "ma_root"))
  code:jump_if(child, "any", NODE, enter)
  code:jump(search.ended)

  code:add(in_branch)
  code:move(child, take_slot "maple_arange_64")
  local claimed = parent_of(code:compute(child, "&", NODE))
  code:jump_if(code:compute(claimed, "&", NODE), "~=", node, restart)
  code:add(enter)
  code:move(node, code:compute(child, "&", NODE))
  code:move(is_leaf, code:choose(code:compute(child, "&", TYPE_BITS), "==", LEAF, 1, 0))
  local last = read(code, node, "maple_arange_64", "meta", 1)
  code:move(slot, code:choose(is_leaf, "==", 0, last, LAST_LEAF_SLOT))
  code:again(head)

  code:add(restart)
  code:move(node, 0)
  code:again(head)
end

local MILLISECOND_SHIFT = 20

--- The same for as long as the process's mappings are. The kernel counts changes from Linux 6.4,
--- and removals before 6.1. Between those, it lasts for a millisecond or until the size changes.
---@param search hookperf.MappingSearch
---@param task hookperf.Word
---@return hookperf.Cell
local function key_of(search, task)
  local code, memory = search.code, search.memory
  local counter = member_of(code, "mm_struct", "mm_lock_seq")
    or member_of(code, "mm_struct", "vmacache_seqnum")
  return (code:gather {
    search.file.inode,
    search.file.file_size,
    memory,
    read(code, task, "task_struct", "tgid", 4),
    read(code, task, "task_struct", "self_exec_id", 4),
    read(code, memory, "mm_struct", "exec_vm"),
    read(code, memory, "mm_struct", counter and counter.name or "total_vm", 4),
    counter and 0 or code:compute(code:ask "ktime_get_ns", ">>", MILLISECOND_SHIFT),
  })
end

mappings.KEY_SIZE = 8 * 8

---@param code hookperf.Code
---@param file any
---@return hookperf.Word
local function search_for(code, file)
  local machine, task = code.batch.machine, code:ask "get_current_task"
  local done, is_library, is_new = code.label(), code.label(), code.label()
  local search = { code = code, file = file, start = code:word(0), left = code:word(MOST_TURNS) }
  search.memory = read(code, task, "task_struct", "mm")
  search.ended, search.too_long = code.label(), code.label()
  code:jump_if(search.memory, "==", 0, done)
  unless_same_file(search, read(code, search.memory, "mm_struct", "exe_file"), is_library)
  code:move(search.start, read(code, search.memory, "mm_struct", "start_code"))
  code:jump(done)

  code:add(is_library)
  local key = key_of(search, task)
  code:look_up(machine.code_starts, key, is_new)
  code:load({ base = "entry" }, search.start)
  code:jump(done)

  -- Libraries lie high, so both go down from the top.
  code:add(is_new)
  if member_of(code, "mm_struct", "mm_mt") then
    walk_tree(search)
  else
    walk_list(search)
  end
  code:add(search.too_long)
  code:lose(machine.losses.unfound_globals)
  code:jump(done)
  code:add(search.ended)
  tiers.put(code, { first = machine.code_starts }, key, code:gather { search.start }, tiers.ANY)
  code:add(done)
  return search.start
end

--- The address of the file's first executable segment; zero if the process does not map it.
---@param code hookperf.Code
---@param file any a `struct hp_global`
---@return hookperf.Word
function mappings.code_start(code, file)
  local name = ("code of %s %s"):format(file.inode, file.file_size)
  return sample.once(code, name, function() return search_for(code, file) end)
end

return mappings
