--- The kernel's structs, for code that the compiler writes by itself.
local structs = {}

---@param code hookperf.Code
---@param struct string
---@return hookperf.CType
function structs.find(code, struct)
  local found, problem = code.batch.machine.find_type("struct " .. struct)
  return found or code:refuse("%s", problem)
end

---@param code hookperf.Code
---@param struct string
---@param name string
---@return hookperf.CMember?
function structs.member_of(code, struct, name) return structs.find(code, struct).members[name] end

---@param code hookperf.Code
---@param struct string
---@param name string
---@return integer
function structs.offset_of(code, struct, name)
  local member = structs.member_of(code, struct, name)
    or code:refuse("this kernel has no %s.%s, which hookperf needs", struct, name)
  return member.bit_offset / 8
end

--- Reads some members with one call of a helper. They are zero if that fails.
---@param code hookperf.Code
---@param address hookperf.Word
---@param offsets integer[] of words, which lie near each other
---@return hookperf.Word ...
function structs.read_at(code, address, offsets)
  local first = math.min(unpack(offsets))
  local size, words = math.max(unpack(offsets)) + 8 - first, {}
  local cell = code:cell(math.ceil(size / 8))
  code:ask("probe_read", cell, { address = cell }, size, code:compute(address, "+", first))
  for i, offset in ipairs(offsets) do
    words[i] = code:load { cell = cell, offset = offset - first }
  end
  return unpack(words)
end

--- The same by their names.
---@param code hookperf.Code
---@param address hookperf.Word
---@param struct string
---@param ... string
---@return hookperf.Word ...
function structs.read(code, address, struct, ...)
  local offsets = {}
  for i, name in ipairs { ... } do
    offsets[i] = structs.offset_of(code, struct, name)
  end
  return structs.read_at(code, address, offsets)
end

return structs
