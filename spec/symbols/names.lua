-- What the specs of names share: hooks that print stacks, and ways to read what they print.
local assert = require "luassert"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local names = {}

names.CLOCK = { "-e", "cpu-clock", "-F", "997" }
names.USER_CLOCK = { "-e", "cpu-clock:u", "-F", "997" }

-- One line a sample: "symbol (dso)".
names.LEAVES = {
  "--lua",
  [[hp.on("sample", function(s) print((s.symbol or "?") .. " (" .. (s.dso or "?") .. ")") end)]],
}

local FOLD = [[
  local function fold(frames)
    local symbols = {}
    for i, frame in ipairs(frames) do symbols[i] = frame.symbol or "?" end
    print(table.concat(symbols, ";"))
  end
]]

-- One line a sample: "leaf;caller;...".
names.STACKS = { "--lua", FOLD .. [[hp.on("sample", function(s) fold(s:stack()) end)]] }

-- The same, but printed from stack ids when the recording is over.
names.STACKS_AT_END = {
  "--lua",
  FOLD .. [[
    local ids = {}
    hp.on("sample", function(s) ids[#ids + 1] = s.stack_id end)
    hp.on("record_end", function() for _, id in ipairs(ids) do fold(hp.stack(id)) end end)
  ]],
}

-- One line a sample: "whole" or "partial", or "truncated".
names.ENDS = { "--lua", [[hp.on("sample", function(s)
  print(s.truncated and "truncated" or s.partial and "partial" or "whole")
end)]] }

local function count(text, part)
  local lines, found = shell.lines(text), 0
  for _, line in ipairs(lines) do
    found = found + (line:find(part, 1, true) and 1 or 0)
  end
  return found, #lines
end

-- That a successful run printed `part` on more than half of its lines.
function names.mostly(part, result)
  local text = expect.status(0, result).stdout
  local found, all = count(text, part)
  assert(found > all / 2, ("'%s' is on %d of %d lines:\n%s"):format(part, found, all, text))
  return result
end

function names.never(part, result)
  local text = expect.status(0, result).stdout
  local found, all = count(text, part)
  assert(all > 0 and found == 0, ("'%s' is on %d of %d lines:\n%s"):format(part, found, all, text))
  return result
end

-- Builds spec/workloads/nested.c in the sandbox.
function names.build(box, output, ...)
  needs.program "cc"
  local source = sandbox.root .. "/spec/workloads/nested.c"
  expect.status(0, box:run("cc", "-D_GNU_SOURCE", "-O1", "-o", output, source, ...))
end

-- What stock perf makes of perf.data, in the form of LEAVES.
function names.perf_leaves(box)
  local result = box:run("perf", "script", "-G", "-F", "ip,sym,dso")
  result.stdout = result.stdout:gsub("%f[^\n%z] *%x+ ", ""):gsub("%[unknown%]", "?")
  return result
end

-- The same in the form of STACKS, as a list.
function names.perf_stacks(box)
  local stacks = {}
  for block in box:perf("script", "--no-inline", "-F", "tid,ip,sym"):gmatch "(.-\n)\n" do
    local symbols = {}
    for symbol in block:gmatch "\t *%x+ ([^\n]*)" do
      symbols[#symbols + 1] = symbol == "[unknown]" and "?" or symbol
    end
    stacks[#stacks + 1] = table.concat(symbols, ";")
  end
  return stacks
end

-- The stacks of perf.data as a list, each with the last three hexadecimal digits of its addresses.
-- Those are the same in memory, which hookperf shows, and in the file, which perf does.
local function chains_in(listing)
  local chains = {}
  for block in listing:gmatch "(.-\n)\n" do
    chains[#chains + 1] = ""
    for digits in block:gmatch "\t *%x-(%x%x%x)%f[%s]" do
      chains[#chains] = chains[#chains] .. digits .. ";"
    end
  end
  assert(#chains > 0, "there are no stacks")
  return chains
end

function names.chains(box)
  return chains_in(expect.status(0, box:hookperf "replay").stdout)
end

function names.perf_chains(box)
  return chains_in(box:perf("script", "--no-inline", "--max-stack", 10000, "-F", "tid,ip"))
end

-- The generated functions that the samples were in, each once for as long as it ran.
function names.turns(result)
  local seen = {}
  for _, line in ipairs(shell.lines(expect.status(0, result).stdout)) do
    local name = line:match "^(%u+)%f[%A]"
    seen[#seen + 1] = name ~= seen[#seen] and name or nil
  end
  return table.concat(seen, " ")
end

return names
