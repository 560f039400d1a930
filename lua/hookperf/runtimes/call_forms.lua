--- For each form of this machine's call instructions, whether one ends at an address.
local band, rshift = bit.band, bit.rshift

---@type table<string, fun(process: hookperf.Process, address: hookperf.Int): boolean>
local forms = {}

if jit.arch == "arm64" then -- bl and blr
  function forms.direct(process, address)
    return rshift(process:read(address - 4, 4), 26) == 0x25
  end

  function forms.register(process, address)
    return rshift(process:read(address - 4, 4), 10) == 0x358fc0
  end

  function forms.any(process, address)
    return forms.direct(process, address) or forms.register(process, address)
  end

  return forms
end

function forms.direct(process, address) return process:read(address - 5, 1) == 0xe8 end

function forms.register(process, address)
  return band(process:read(address - 2, 2), 0xf8ff) == 0xd0ff
end

-- An indirect call is 0xff, a byte with 2 in its middle field, and up to five bytes of operand.
function forms.any(process, address)
  for size = 2, 7 do
    if band(process:read(address - size, 2), 0x38ff) == 0x10ff then
      return true
    end
  end
  return forms.direct(process, address)
end

return forms
