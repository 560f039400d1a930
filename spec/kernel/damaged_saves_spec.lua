-- A file of saved hooks is untrusted input. `make fuzz-saved` runs many more rounds of this.
local expect = require "spec.support.expect"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

local SEED = tonumber(os.getenv "HOOKPERF_SEED") or 1
local ROUNDS = tonumber(os.getenv "HOOKPERF_ROUNDS") or 30

local SCRIPT = [[
  local hp, report = require "hookperf", require "hookperf.report"
  local kinds, least = hp.sum "kinds", hp.option("least", 0)
  local tell = hp.user(function(stack, ...) print(report.stack(hp.stack(stack or 0)), ...) end)
  local function entry(s)
    return { bytes = hp.bytes(s.fields.label, 3), at = s.fields.request.at }
  end
  hp.span("uprobe:%s:handle", function(s)
    local request = s.fields.request
    kinds:by(request.kind, s.comm):add()
    if s.duration > least then
      tell(s.stack_id, request.delta, request.client.name, hp.str(s.fields.label, 100))
      print(s.entry.bytes, s.entry.at.x, hp.is_target(s.tid), hp.cast("struct point", request).z)
    end
  end, { entry = entry })
  hp.kernel("syscalls:sys_enter_exit_group", function(s) print(s.fields.error_code, s.cgroup) end)
]]

local DIGITS = { "0", "1", "2", "7", "8", "9", "-" }
local BYTES = { "\0", "\1", "\3", "\8", "\127", "\255", "\255\255", ("\255"):rep(8), ("\0"):rep(8) }
local WORDS = {
  { '"integer"', '"pointer"', '"struct" ', '"opaque" ' },
  { '"bool"', '"enum"', '"void"' },
  { '"size"', '"type"', '"tags"', '"bits"', '"form"', '"name"', '"text"' },
  { '"target"', '"within"', '"fields"' },
}

local function any(list) return list[math.random(#list)] end

-- Each of these keeps the length, so that the damage gets past the reader.
local function overwrite(bytes, at, new)
  return bytes:sub(1, at - 1) .. new .. bytes:sub(at + #new)
end

local function places(bytes, pattern)
  local found = {}
  for at in bytes:gmatch("()" .. pattern) do
    found[#found + 1] = at
  end
  return found
end

local MUTATIONS = {
  function(bytes) return overwrite(bytes, any(places(bytes, '":%d')) + 2, any(DIGITS)) end,
  function(bytes)
    local words = any(WORDS)
    local found = places(bytes, any(words))
    return found[1] and overwrite(bytes, any(found), any(words)) or bytes
  end,
  -- An event or a stack, past its header and its time.
  function(bytes)
    local at = any(places(bytes, "A%z%z%z[\2\3]H"))
    local size = bytes:byte(at + 6) + 256 * bytes:byte(at + 7)
    return overwrite(bytes, at + math.random(16, size - 8), any(BYTES))
  end,
}

describe("a damaged file of saved hooks", function()
  local box = sandbox.each(before_each, after_each)

  it("gives a fault or an error at worst", function()
    support.needs_kernel()
    local program = sandbox.workload "probed"
    box:write("script.lua", SCRIPT:format(program))
    expect.status(0, box:hookperf("./script.lua", "--save", "whole", "--", program, "call", "call"))
    local whole = box:read "whole"
    for round = SEED, SEED + ROUNDS - 1 do
      math.randomseed(round)
      local bytes = whole
      for _ = 1, math.random(4) do
        bytes = any(MUTATIONS)(bytes)
      end
      box:write("damaged", bytes)
      local result = box:hookperf("./script.lua", "-i", "damaged", "--save", "copy")
      local place = ("HOOKPERF_SEED=%d: status %d\n%s"):format(round, result.status, result.stderr)
      assert(result.status == 0 or result.status == 123 or result.status == 125, place)
      assert(not result.stderr:find "scripting ended", place)
      box.processes = {}
    end
  end)
end)
