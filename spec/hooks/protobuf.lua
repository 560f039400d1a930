-- The values of each field of a protocol-buffer message, by number.
return function(bytes)
  local fields, at = {}, 1
  local function varint()
    local value, scale = 0ULL, 1ULL
    repeat
      local byte = bytes:byte(at)
      value, scale, at = value + byte % 128 * scale, scale * 128, at + 1
    until byte < 128
    return value < 2 ^ 53 and tonumber(value) or value
  end
  while at <= #bytes do
    local tag, value = varint(), varint()
    if tag % 8 == 2 then
      value, at = bytes:sub(at, at + value - 1), at + value
    end
    local number = math.floor(tag / 8)
    fields[number] = fields[number] or {}
    table.insert(fields[number], value)
  end
  return fields
end
