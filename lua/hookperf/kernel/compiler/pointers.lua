--- Typed pointers: their members, their elements and their arithmetic.
local check = require "hookperf.base.check"
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local strings = require "hookperf.kernel.compiler.strings"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local pointers = {}

local LONGEST_ARRAY = 1024

--- A pointer that is null if its address is 0.
---@param code hookperf.Code
---@param address hookperf.Word
---@param pointee hookperf.CType? nil if that is not known
---@return hookperf.Value
function pointers.new(code, address, pointee)
  local pointer = value.of_width(address, 64)
  pointer.tags, pointer.tag = T.NUMBER, code:choose(address, "==", 0, T.NULL, T.INTEGER)
  pointer.pointee, pointer.is_loose = pointee, not pointee or nil
  return pointer
end

--- An integer, a bool, an enum or a pointer, from a word whose low bits hold it.
---@param code hookperf.Code
---@param word hookperf.Word
---@param ctype hookperf.CType|{ size: integer, is_signed: boolean? }
---@param bits integer? of a bit-field
---@return hookperf.Value
function pointers.scalar(code, word, ctype, bits)
  if ctype.kind == "pointer" then
    return pointers.new(code, word, ctype.target)
  end
  bits = bits or ctype.size * 8
  word = code:narrow(word, bits, ctype.is_signed)
  if ctype.kind == "bool" then
    return value.with(value.boolean(code, word, "~=", 0), { is_bool = true })
  end
  local number = value.of_width(word, bits, ctype.is_signed)
  number.enum = ctype.kind == "enum" and ctype or nil
  return number
end

local CAN_LOAD = { [1] = true, [2] = true, [4] = true, [8] = true }

---@param code hookperf.Code
---@param address hookperf.Word
---@param size integer up to 8, or 9 for a packed bit-field
---@param shift integer? how many low bits to drop
---@return hookperf.Word word zero if it cannot be read
---@return hookperf.Word failure zero if it could
function pointers.peek(code, address, size, shift)
  local cell, words = code:cell(math.ceil(size / 8))
  if not CAN_LOAD[size] then
    code:move(words[#words], 0)
  end
  local failure = code:read { address = address, size = size, cell = cell }
  local word = CAN_LOAD[size] and size < 8 and code:load { cell = cell, size = size } or words[1]
  if shift and shift > 0 then
    word = code:narrow(word, 64 - shift, false, shift)
  end
  if size > 8 then
    word = code:compute(word, "|", code:compute(words[2], "<<", 64 - shift))
  end
  return word, failure
end

---@param code hookperf.Code
---@param address hookperf.Word
---@param pointee hookperf.CType
---@return hookperf.Value pointer nil at the address 0
local function inner_pointer(code, address, pointee)
  local pointer = value.with(value.of_width(address, 64), { pointee = pointee })
  return value.if_so(code, pointer, address, "~=", 0)
end

--- What lies at an address. A struct or an array stands for its address, except that an array of
--- bytes is a string.
---@param code hookperf.Code
---@param address hookperf.Word 0 behind a bad pointer
---@param ctype hookperf.CType
---@param bits integer? of a bit-field
---@param shift integer?
---@return hookperf.Value
function pointers.read(code, address, ctype, bits, shift)
  local kind, size = ctype.kind, bits and math.ceil((bits + shift) / 8) or ctype.size
  if kind == "struct" then
    return inner_pointer(code, address, ctype)
  elseif kind == "array" then
    local array = inner_pointer(code, address, ctype.target)
    local holds_bytes = ctype.target.size == 1 and types.is_word(ctype.target)
    if not holds_bytes or size == 0 or size > LONGEST_ARRAY then
      return array
    end
    local string = ctype.target.is_char and strings.read_text(code, address, size)
      or strings.read_bytes(code, address, size, size)
    return value.with(string, { array = array })
  elseif not types.is_word(ctype) then
    code:refuse(
      "kernel code cannot read %s; it reads integers, pointers, structs and arrays, so "
        .. "give the address such a type with hp.cast",
      types.describe(ctype)
    )
  end
  local word, failure = pointers.peek(code, address, size, shift)
  return value.if_so(code, pointers.scalar(code, word, ctype, bits), failure, "==", 0)
end

---@param code hookperf.Code
---@param address hookperf.Word 0 for a pointer that is nil or null
---@param offset hookperf.Word
---@return hookperf.Word address likewise
function pointers.displace(code, address, offset)
  return offset == 0 and address
    or code:choose(address, "~=", 0, code:compute(address, "+", offset), 0)
end
local displace = pointers.displace

-- Nothing is mapped below this, so a read there fails as one at the address 0 does.
local FIRST_PAGE = 4096

--- Only the object's vtable says where a virtual base is.
---@param code hookperf.Code
---@param object hookperf.Word its address
---@param member hookperf.CMember
---@return hookperf.Word address 0 behind a bad pointer
local function address_of(code, object, member)
  local offset = math.floor(member.bit_offset / 8)
  if types.is_word(member.type) and not member.within and offset < FIRST_PAGE then
    return code:compute(object, "+", offset)
  end
  local start = member.within and address_of(code, object, member.within) or object
  local address = displace(code, start, offset)
  if not member.vtable_offset then
    return address
  end
  local vtable = pointers.peek(code, address, 8)
  local distance, failure = pointers.peek(code, code:compute(vtable, "+", member.vtable_offset), 8)
  return code:choose(failure, "==", 0, code:compute(address, "+", distance), 0)
end

--- Refuses a name that the struct does not have.
---@param code hookperf.Code
---@param struct hookperf.CType
---@param name string
---@return hookperf.CMember
function pointers.find_member(code, struct, name)
  if struct.kind ~= "struct" then
    code:refuse(
      "this points to %s, which has no member '%s'; read an element with [0], or give "
        .. 'it another type, as in hp.cast("struct sock", p)',
      types.describe(struct),
      name
    )
  end
  if code.witness then
    code.witness.types:use(struct)
  end
  local member = struct.members[name]
  if struct.is_ambiguous then
    code:refuse(
      "this source file only declares %s, and others define it in different ways; probe a "
        .. "function in the file that defines it",
      types.describe(struct)
    )
  elseif not member then
    code:refuse(
      "%s has no member '%s'%s; its members are: %s",
      types.describe(struct),
      name,
      check.suggest(name, struct.members),
      check.names(struct.members)
    )
  end
  return member
end

--- A member or an element of what has no C type, as a spec may have fed it.
---@param code hookperf.Code
---@param pointer hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
function pointers.index_loosely(code, pointer, key)
  if not (value.text(key) or key.is_unknown) then
    key = numbers.whole(code, key, complaints.POSITION)
  end
  return code.batch.machine.index(code, (pointer.array or pointer).bits or 0, key)
end

---@param code hookperf.Code
---@param pointer hookperf.Value
---@param name string
---@return hookperf.Value
function pointers.member(code, pointer, name)
  local was_fed = code.batch.machine.was_fed
  if pointer.is_loose or pointer.pointee.lacks_members or was_fed and was_fed(name) then
    return pointers.index_loosely(code, pointer, value.constant(name))
  end
  local member = pointers.find_member(code, pointer.pointee, name)
  local address = address_of(code, pointer.bits, member)
  return pointers.read(
    code,
    address,
    member.type,
    member.bits,
    member.bits and member.bit_offset % 8
  )
end

---@param code hookperf.Code
---@param pointer hookperf.Value
---@param count hookperf.Value
---@param complaint string?
---@return hookperf.Word
local function bytes_in(code, pointer, count, complaint)
  local size = math.max(pointer.pointee.size, 1)
  return code:compute(numbers.whole(code, count, complaint).bits, "*", size)
end

---@param code hookperf.Code
---@param pointer hookperf.Value
---@param key hookperf.Value
---@return hookperf.Value
function pointers.index(code, pointer, key)
  if key.tags == T.STRING then
    return pointers.member(
      code,
      pointer,
      key.text or code:refuse "the name of a struct's member must be constant in kernel code"
    )
  end
  local address = displace(code, pointer.bits, bytes_in(code, pointer, key, complaints.POSITION))
  return pointers.read(code, address, pointer.pointee)
end

--- As in C, `+` and `-` count elements. Other arithmetic is on the address.
---@param code hookperf.Code
---@param a hookperf.Value
---@param how string
---@param b hookperf.Value
---@return hookperf.Value
function pointers.arithmetic(code, a, how, b)
  a, b = a.array or a, b.array or b
  if how == "+" and b.pointee and not a.pointee then
    a, b = b, a
  end
  if not a.pointee or (how ~= "+" and how ~= "-") then
    return numbers.arithmetic(code, a, how, b)
  end
  local address = value.expect(code, a, T.NUMBER, complaints.ARITHMETIC).bits
  if b.pointee then
    local other = value.expect(code, b, T.NUMBER, complaints.ARITHMETIC).bits
    local distance = value.of_width(code:compute(address, how, other), 64, true)
    local size = value.integer(math.max(a.pointee.size, 1))
    local quotient = numbers.arithmetic(code, distance, "/", size)
    return numbers.builtins["math.floor"](code, quotient) --[[@as hookperf.Value]]
  end
  local moved = pointers.new(code, code:compute(address, how, bytes_in(code, a, b)), a.pointee)
  moved.misread = a.misread
  return moved
end

return pointers
