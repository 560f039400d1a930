--- Typed pointers: their members, their elements and their arithmetic.
local check = require "hookperf.base.check"
local complaints = require "hookperf.kernel.common.complaints"
local numbers = require "hookperf.kernel.compiler.numbers"
local scalars = require "hookperf.kernel.common.scalars"
local strings = require "hookperf.kernel.compiler.strings"
local types = require "hookperf.types"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local pointers = {}

local LONGEST_ARRAY = 1024

--- A pointer that is null if its address is 0.
---@param code hookperf.Code
---@param address hookperf.Word
---@param pointee hookperf.CType
---@return hookperf.Value
function pointers.new(code, address, pointee)
  local tag = code:choose(address, "==", 0, T.NULL, T.INTEGER)
  return value.with(value.of_bits(code, address, 64), {
    tags = T.NUMBER,
    tag = tag,
    pointee = pointee,
  })
end

--- An integer or a pointer, from a word that holds it.
---@param code hookperf.Code
---@param word hookperf.Word
---@param ctype hookperf.CType
---@param bits integer? of a bit-field
---@return hookperf.Value
local function scalar(code, word, ctype, bits)
  if ctype.kind == "pointer" then
    return pointers.new(code, word, ctype.target)
  end
  bits = bits or ctype.size * 8
  return value.of_bits(code, code:narrow(word, bits, ctype.is_signed), bits, ctype.is_signed)
end

---@param code hookperf.Code
---@param address hookperf.Word
---@param size integer up to 8, or 9 for a packed bit-field
---@param shift integer? how many low bits to drop
---@return hookperf.Word word zero if it cannot be read
---@return hookperf.Word failure zero if it could
function pointers.peek(code, address, size, shift)
  local cell, words = code:gather(size > 8 and { 0, 0 } or { 0 })
  local word, failure = words[1], code:ask("probe_read", cell, { address = cell }, size, address)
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
  local pointer = value.with(value.of_bits(code, address, 64), { pointee = pointee })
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
  return value.if_so(code, scalar(code, word, ctype, bits), failure, "==", 0)
end

---@param code hookperf.Code
---@param address hookperf.Word 0 for a pointer that is nil or null
---@param offset hookperf.Word
---@return hookperf.Word address likewise
local function displace(code, address, offset)
  return code:choose(address, "~=", 0, code:compute(address, "+", offset), 0)
end

--- Only the object's vtable says where a virtual base is.
---@param code hookperf.Code
---@param object hookperf.Word its address
---@param member hookperf.CMember
---@return hookperf.Word address 0 behind a bad pointer
local function address_of(code, object, member)
  local start = member.within and address_of(code, object, member.within) or object
  local address = displace(code, start, math.floor(member.bit_offset / 8))
  if not member.vtable_offset then
    return address
  end
  local vtable = pointers.peek(code, address, 8)
  local distance, failure = pointers.peek(code, code:compute(vtable, "+", member.vtable_offset), 8)
  return code:choose(failure, "==", 0, code:compute(address, "+", distance), 0)
end

---@param code hookperf.Code
---@param pointer hookperf.Value
---@param name string
---@return hookperf.Value
function pointers.member(code, pointer, name)
  local struct = pointer.pointee --[[@as hookperf.CType]]
  if struct.kind ~= "struct" then
    code:refuse(
      "this points to %s, which has no member '%s'; read an element with [0], or give "
        .. 'it another type, as in hp.cast("struct sock", p)',
      types.describe(struct),
      name
    )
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
  if (a.is_unknown or b.is_unknown) and (how == "+" or how == "-") then
    return numbers.arithmetic(code, a, how, b) and value.unknown(code)
  elseif not a.pointee or (how ~= "+" and how ~= "-") then
    return numbers.arithmetic(code, a, how, b)
  elseif b.pointee then
    local distance = value.integer(numbers.arithmetic(code, a, how, b).bits)
    local size = value.integer(math.max(a.pointee.size, 1))
    return numbers.arithmetic(code, distance, "/", size).special.floor
  end
  local address = numbers.whole(code, a).bits --[[@as hookperf.Word]]
  return pointers.new(code, code:compute(address, how, bytes_in(code, a, b)), a.pointee)
end

---@type table<string, hookperf.Builtin>
pointers.builtins = {}

pointers.builtins["hp.cast"] = function(code, name, pointer)
  if not (name and name.tags == T.STRING and name.text) then
    code:refuse 'hp.cast takes a constant type and an address, as in hp.cast("struct sock", p)'
  end
  local address = strings.address_of(code, pointer)
  local text = name.text --[[@as string]]
  local pointee, problem = code.event.find_type(scalars.pointee(text) or text)
  if problem then
    return code:refuse("hp.cast: %s", problem)
  elseif not pointee then
    return value.unknown(code)
  end
  pointer = pointer.array or pointer
  return value.if_so(code, pointers.new(code, address, pointee), value.is(pointer, T.NUMBER))
end

return pointers
