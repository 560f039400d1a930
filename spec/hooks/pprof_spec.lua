local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

-- The values of each field of a protocol-buffer message, by number.
local function parse(bytes)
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

describe("pprof", function()
  local function profile_of(samples)
    local packed = support.feed("pprof", { output = "-" }, samples)
    local profile = parse(shell.output({ "gzip", "-d" }, { stdin = packed }))
    return profile, function(message, field)
      return profile[6][parse(message)[field][1] + 1]
    end
  end

  it("has samples, locations, functions and mappings", function()
    local leaf = { symbol = "vfs_read", addr = 0xffffffff81000001ULL, dso = "[kernel.kallsyms]" }
    local main = { symbol = "main", addr = 0x7fffffff1234, dso = "/bin/cat" }
    local sample = { comm = "cat", stack = { leaf, main }, period = 50 }
    local profile, text = profile_of { sample, sample }
    assert.same({ "cpu", "nanoseconds" }, { text(profile[1][2], 1), text(profile[1][2], 2) })
    local only = parse(profile[2][1])
    assert.same({ "\1\2", "\2\100", "cat" }, { only[1][1], only[2][1], text(only[3][1], 2) })
    assert.is_true(parse(profile[4][1])[3][1] == leaf.addr)
    assert.same({ "vfs_read", "main" }, { text(profile[5][1], 2), text(profile[5][2], 2) })
    assert.equal(main.addr, parse(profile[4][2])[3][1])
    assert.same({ main.dso, leaf.dso }, { text(profile[3][1], 5), text(profile[3][2], 5) })
  end)

  it("makes a sample type of each event", function()
    local profile, text = profile_of { { event = "a", period = 3 }, { event = "b", period = 4 } }
    assert.same({ "a", "b" }, { text(profile[1][2], 1), text(profile[1][3], 1) })
    assert.same({ "\1\3\0", "\1\0\4" }, { parse(profile[2][1])[2][1], parse(profile[2][2])[2][1] })
  end)
end)
