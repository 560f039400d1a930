--- `hp.path`: the walk from a file to the root, across mounts, as the kernel's d_path makes it.
local pointers = require "hookperf.kernel.compiler.pointers"
local strings = require "hookperf.kernel.compiler.strings"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

---@class hookperf
---@field path fun(file: any, max: integer?): string? in kernel code: a file's whole path

-- That leaves a key room for a few more parts.
local USUAL_CAPACITY = 448
local LONGEST_NAME, SLASH, DOT, CUT = 255, 47, 46, #"..."

--- A path that is written from its end.
---@class hookperf.PathBuffer
---@field cell hookperf.Cell
---@field capacity integer
---@field start hookperf.Variable

---@param code hookperf.Code
---@param buffer hookperf.PathBuffer
---@param byte integer
local function prepend_byte(code, buffer, byte)
  code:move(buffer.start, code:compute(buffer.start, "-", 1))
  code:point(buffer.cell, buffer.start, buffer.capacity)
  code:store({ base = "entry", cell = buffer.cell, size = 1 }, byte)
end

---@param code hookperf.Code
---@param buffer hookperf.PathBuffer
---@param name hookperf.Value a pointer to a `struct qstr`
---@param if_full hookperf.Operation
local function prepend_name(code, buffer, name, if_full)
  local length, text =
    pointers.member(code, name, "len").bits, pointers.member(code, name, "name").bits
  local start = code:compute(buffer.start, "-", length)
  code:jump_if(start, "<=", CUT, if_full)
  code:move(buffer.start, start)
  code:point(buffer.cell, start, buffer.capacity)
  code:read {
    address = text,
    size = length,
    at_most = LONGEST_NAME,
    cell = buffer.cell,
    offset = start,
  }
  prepend_byte(code, buffer, SLASH)
end

---@param code hookperf.Code
---@param name string
---@return hookperf.CType
local function kernel_type(code, name)
  local found, problem = code:find_type(name, true)
  return found or code:refuse("hp.path: %s", problem)
end

--- Jumps to `done` at the root, and to `failed` for what has no path, as a pipe has none.
---@param code hookperf.Code
---@param buffer hookperf.PathBuffer
---@param path hookperf.Value a pointer to a `struct path`
---@param labels { done: hookperf.Operation, full: hookperf.Operation, failed: hookperf.Operation }
local function walk(code, buffer, path, labels)
  local mount_type, first = kernel_type(code, "struct mount"), pointers.member(code, path, "dentry")
  local offset = mount_type.members.mnt.bit_offset / 8
  local dentry_at = code:word(first.bits)
  local mount_at = code:word(code:compute(pointers.member(code, path, "mnt").bits, "-", offset))
  local head, is_at_root = code:begin_loop { dentry_at, mount_at, buffer.start }, code.label()
  local dentry, mount =
    pointers.new(code, dentry_at, first.pointee), pointers.new(code, mount_at, mount_type)

  code:jump_if(dentry_at, "==", 0, labels.failed)
  local root = pointers.member(code, pointers.member(code, mount, "mnt"), "mnt_root").bits
  code:jump_if(dentry_at, "==", root, is_at_root)
  local parent = pointers.member(code, dentry, "d_parent").bits
  code:jump_if(dentry_at, "==", parent, labels.failed)
  prepend_name(code, buffer, pointers.member(code, dentry, "d_name"), labels.full)
  code:move(dentry_at, parent)
  code:again(head)

  code:add(is_at_root)
  local above = pointers.member(code, mount, "mnt_parent").bits
  code:jump_if(above, "==", mount_at, labels.done)
  code:move(dentry_at, pointers.member(code, mount, "mnt_mountpoint").bits)
  code:move(mount_at, above)
  code:again(head)
end

---@param code hookperf.Code
---@param path hookperf.Value
---@param capacity integer
---@return hookperf.Value
local function read_path(code, path, capacity)
  local buffer = { capacity = capacity, start = code:word(capacity) }
  buffer.cell = code:cell(math.ceil((capacity + LONGEST_NAME + 1) / 8))
  code:move({ cell = buffer.cell, index = 0 }, 0) -- so that it lives through the loop
  local labels, ended =
    { done = code.label(), full = code.label(), failed = code.label() }, code.label()
  walk(code, buffer, path, labels)

  code:add(labels.failed)
  code:move(buffer.start, capacity)
  code:jump(ended)
  code:add(labels.full)
  for _ = 1, CUT do
    prepend_byte(code, buffer, DOT)
  end
  code:add(labels.done)
  code:jump_if(buffer.start, "~=", capacity, ended)
  prepend_byte(code, buffer, SLASH)
  code:add(ended)

  local length = code:compute(capacity, "-", buffer.start)
  local cell, words = code:gather({}, math.floor(capacity / 8) + 1)
  code:copy({ address = cell }, length, capacity, buffer.cell, buffer.start)
  return value.if_so(code, value.string(words, length, capacity), length, "~=", 0)
end

---@type table<string, hookperf.Builtin>
local builtins = {}

builtins["hp.path"] = function(code, file, max)
  local capacity = math.max(strings.capacity(code, "hp.path", max, USUAL_CAPACITY), CUT)
  file = file or value.NIL
  local struct = file.pointee
  if file.tags == value.tags.NIL then
    return value.NIL
  elseif file.is_loose or struct and struct.lacks_members then
    return strings.read_text(code, strings.address_of(code, file), capacity)
  elseif not (struct and (struct.name == "file" or struct.name == "path")) then
    code:refuse(
      "hp.path takes a pointer to a struct file or a struct path, not %s; give it that type "
        .. "with hp.cast",
      struct and "one to " .. types.describe(struct) or "this"
    )
  end
  local is_file = file.pointee.name == "file"
  return read_path(code, is_file and pointers.member(code, file, "f_path") or file, capacity)
end

return { builtins = builtins }
