-- What the specs of replay share.
local assert = require "luassert"
local expect = require "spec.support.expect"
local shell = require "spec.support.shell"

local support = {}

-- Runs `code` over perf.data, or what the further words name.
function support.replay(box, code, ...)
  return box:hookperf("replay", "--lua", code, ...)
end

-- A script that prints the values of `expression` for each sample `s`.
function support.each(expression)
  return ('hp.on("sample", function(s) print(%s) end) '):format(expression)
end

-- A script that prints the values of `expression` for the final `rec`.
function support.at_end(expression)
  return ('hp.on("record_end", function(rec) print(%s) end) '):format(expression)
end

support.COUNT = support.at_end "rec.samples"

function support.count(box, ...)
  return tonumber(expect.status(0, support.replay(box, support.COUNT, ...)).stdout)
end

local AS_PERF_SCRIPT = [[
  local origin
  hp.on("record_start", function(rec) origin = 0ULL + rec.origin end)
  hp.on("sample", function(s)
    local time = origin + s.time
    print(("%s %d %d.%09d: %d %s"):format(s.comm or ":" .. s.tid, s.tid, tonumber(time / 1e9),
      tonumber(time % 1e9), s.period, require("bit").tohex(0ULL + s.ip):match "^0*(.+)"))
  end)
]]

local function normalized(text)
  return shell.lines((text:gsub(" +", " "):gsub("\n ", "\n"):gsub("^ ", ""):gsub(" \n", "\n")))
end

-- Asserts that the comm, tid, time, period and ip of each sample are those that stock perf shows.
-- With `is_group_read`, perf shows a line for each counter, of which the first is compared.
function support.agrees_with_perf(box, path, is_group_read)
  local fields = { "-F", "comm,tid,time,period,ip", "--ns", "-G", "--no-itrace" }
  local theirs, previous = {}, nil
  for _, line in ipairs(normalized(box:perf("script", "-f", "-i", path, fields))) do
    local moment = is_group_read and line:match "^.*:"
    if not moment or moment ~= previous then
      theirs[#theirs + 1] = line
    end
    previous = moment
  end
  local ours = normalized(expect.status(0, support.replay(box, AS_PERF_SCRIPT, "-i", path)).stdout)
  assert.is_true(#ours > 0)
  for i = 1, math.max(#theirs, #ours) do
    assert.equal(theirs[i], ours[i], "sample " .. i)
  end
end

return support
