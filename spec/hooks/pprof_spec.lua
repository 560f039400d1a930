local parse = require "spec.hooks.protobuf"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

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

  it("labels each sample with its cgroup, where it has one", function()
    local profile, text = profile_of { { cgroup = "/a\n" }, { cgroup = "/b" }, {} }
    local labels = {}
    for i, sample in ipairs(profile[2]) do
      local label = parse(sample)[3][2]
      labels[i] = label and text(label, 1) .. "=" .. text(label, 2) or "none"
    end
    assert.same({ "cgroup=/a\\x0a", "cgroup=/b", "none" }, labels)
  end)

  it("makes a sample type of each event", function()
    local profile, text = profile_of { { event = "a", period = 3 }, { event = "b", period = 4 } }
    assert.same({ "a", "b" }, { text(profile[1][2], 1), text(profile[1][3], 1) })
    assert.same({ "\1\3\0", "\1\0\4" }, { parse(profile[2][1])[2][1], parse(profile[2][2])[2][1] })
  end)

  it("has lines and build ids, and one location for one place in a file", function()
    local function sample(base)
      local function frame(symbol, line, inlined)
        return {
          symbol = symbol, file = "/src/a.c", line = line, inlined = inlined, dso = "/bin/a",
          addr = base + 0x234, file_offset = 0x1234, build_id = "c0ffee",
          map_start = base, map_end = base + 0x5000, map_offset = 0x1000,
        }
      end
      return { stack = { frame("inner", 3, true), frame("outer", 9) } }
    end
    local profile, text = profile_of { sample(0x10000), sample(0x70000) }
    assert.same({ 1, 1 }, { #profile[3], #profile[4] })
    local mapping, location = parse(profile[3][1]), parse(profile[4][1])
    assert.same({ 0x10000, 0x15000, 0x1000 }, { mapping[2][1], mapping[3][1], mapping[4][1] })
    assert.same({ "c0ffee", 0x10234 }, { text(profile[3][1], 6), location[3][1] })
    local lines = { parse(location[4][1]), parse(location[4][2]) }
    assert.same({ { { 1 }, { 3 } }, { { 2 }, { 9 } } }, lines)
    assert.same({ "inner", "/src/a.c" }, { text(profile[5][1], 2), text(profile[5][1], 4) })
  end)
end)
