--- What the running process has mapped at an address. The kernel's own tree tells that, so the
--- answer is right at once after a fork, an exec, a dlopen or a dlclose.
local hashing = require "hookperf.kernel.compiler.hashing"
local structs = require "hookperf.kernel.compiler.structs"

--- Its members are zero if nothing is mapped there.
---@class hookperf.Area
---@field start hookperf.Word
---@field finish hookperf.Word
---@field flags hookperf.Word
---@field page hookperf.Word of the file, at which it starts
---@field file hookperf.Word a `struct file *`

local areas = {}

areas.EXECUTABLE = 4

local read, offset_of = structs.read, structs.offset_of

-- No tree is as deep, but one that another thread is changing may lead anywhere.
local MOST_LEVELS = 40

---@param code hookperf.Code
---@param node hookperf.Variable
---@param done hookperf.Operation
---@return hookperf.Operation head
local function begin_descent(code, node, done)
  local left = code:word(MOST_LEVELS)
  local head = code:begin_loop { node, left }
  code:move(left, code:compute(left, "-", 1))
  code:jump_if(left, "<", 0, done)
  code:jump_if(node, "==", 0, done)
  return head
end

--- Before Linux 6.1.
---@param code hookperf.Code
---@param memory hookperf.Word
---@param address hookperf.Word
---@return hookperf.Word
local function search_red_black_tree(code, memory, address)
  local node, area, done =
    code:word(read(code, memory, "mm_struct", "mm_rb")), code:word(0), code.label()
  local links = offset_of(code, "vm_area_struct", "vm_rb")
  local head = begin_descent(code, node, done)
  code:move(area, code:compute(node, "-", links))
  local start, finish, left, right = structs.read_at(code, area, {
    offset_of(code, "vm_area_struct", "vm_start"),
    offset_of(code, "vm_area_struct", "vm_end"),
    links + offset_of(code, "rb_node", "rb_left"),
    links + offset_of(code, "rb_node", "rb_right"),
  })
  code:jump_if(code:compute(address, "-", start), "below", code:compute(finish, "-", start), done)
  code:move(node, code:choose(address, "below", start, left, right))
  code:again(head)
  code:add(done)
  return area
end

-- As in the kernel's maple_tree.h: the low byte of a pointer to a node has the node's type.
areas.NODE, areas.TYPE_BITS, areas.LEAF = -256, 0x78, 8
local NODE_WORDS, LEAF_SLOTS, BRANCH_SLOTS = 32, 16, 10

--- Sets `child` to the slot whose range has the address. Each pivot is the end of a slot's range.
---@param code hookperf.Code
---@param words hookperf.Word[] of the node
---@param struct string
---@param slots integer
---@param address hookperf.Word
---@param child hookperf.Variable
local function choose_slot(code, words, struct, slots, address, child)
  local pivot, slot = offset_of(code, struct, "pivot") / 8, offset_of(code, struct, "slot") / 8
  local chosen = code.label()
  for i = 1, slots do
    code:move(child, words[slot + i])
    if i < slots then
      code:jump_if(words[pivot + i], "not below", address, chosen)
    end
  end
  code:add(chosen)
end

---@param code hookperf.Code
---@param memory hookperf.Word
---@param address hookperf.Word
---@return hookperf.Word
local function search_maple_tree(code, memory, address)
  local tree = code:compute(memory, "+", offset_of(code, "mm_struct", "mm_mt"))
  local node, area = code:word(read(code, tree, "maple_tree", "ma_root")), code:word(0)
  local done, in_leaf, cell, words = code.label(), code.label(), code:cell(NODE_WORDS)
  local head = begin_descent(code, node, done)
  code:ask(
    "probe_read",
    cell,
    { address = cell },
    8 * NODE_WORDS,
    code:compute(node, "&", areas.NODE)
  )
  code:jump_if(code:compute(node, "&", areas.TYPE_BITS), "==", areas.LEAF, in_leaf)
  choose_slot(code, words, "maple_arange_64", BRANCH_SLOTS, address, node)
  code:again(head)
  code:add(in_leaf)
  choose_slot(code, words, "maple_range_64", LEAF_SLOTS, address, area)
  code:add(done)
  return area
end

---@param code hookperf.Code
---@param memory hookperf.Word the address of the `struct mm_struct`
---@param address hookperf.Word
---@param otherwise hookperf.Operation
---@return hookperf.Area
function areas.find(code, memory, address, otherwise)
  local search = structs.member_of(code, "mm_struct", "mm_mt") and search_maple_tree
    or search_red_black_tree
  local found, area = search(code, memory, address), {}
  area.start, area.finish, area.flags, area.page, area.file =
    read(code, found, "vm_area_struct", "vm_start", "vm_end", "vm_flags", "vm_pgoff", "vm_file")
  code:jump_if(address, "below", area.start, otherwise)
  code:jump_if(address, "not below", area.finish, otherwise)
  return area
end

--- The words of an inode's last change, which later kernels have renamed and then split.
---@param code hookperf.Code
---@return integer seconds
---@return integer nanoseconds
local function change_offsets(code)
  if structs.member_of(code, "inode", "i_ctime_sec") then
    return offset_of(code, "inode", "i_ctime_sec"), offset_of(code, "inode", "i_ctime_nsec")
  end
  local name = structs.member_of(code, "inode", "i_ctime") and "i_ctime" or "__i_ctime"
  return offset_of(code, "inode", name), offset_of(code, "inode", name) + 8
end

--- A word that is the same wherever that version of the area's file is mapped. Without a file, it
--- is the area's own.
---@param code hookperf.Code
---@param area hookperf.Area
---@param process hookperf.Word
---@return hookperf.Word
function areas.key(code, area, process)
  local key, done = code:word(hashing.mix(code, 1, process, area.start)), code.label()
  code:jump_if(area.file, "==", 0, done)
  local seconds_at, nanoseconds_at = change_offsets(code)
  local inode = read(code, area.file, "file", "f_inode")
  local system, number, size, seconds = structs.read_at(code, inode, {
    offset_of(code, "inode", "i_sb"),
    offset_of(code, "inode", "i_ino"),
    offset_of(code, "inode", "i_size"),
    seconds_at,
  })
  -- The top bit of those says only that someone has looked.
  local nanoseconds = code:narrow(structs.read_at(code, inode, { nanoseconds_at }), 31)
  code:move(key, hashing.mix(code, 1, system, number, size, seconds, nanoseconds))
  code:add(done)
  return key
end

return areas
