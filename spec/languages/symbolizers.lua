-- Puts the same addresses to hookperf and to llvm-symbolizer, and compares the answers.
local assert = require "luassert"
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local shell = require "spec.support.shell"

local symbolizers = {}

-- One line for each place in the program that a stack passes through: its offset and its frames.
local PLACES = [[
  local program, seen = hp.option("program", "", "its path"), {}
  hp.on("sample", function(s)
    local parts, is_exact = {}, true
    for _, frame in ipairs(s:stack { source = true }) do
      local position = (frame.file or "??") .. ":" .. (frame.line or 0)
      parts[#parts + 1] = (frame.symbol or "??") .. " " .. position
      if not frame.inlined then
        -- No call has left the address of a signal's frame, nor that of what it interrupted.
        local is_signal = (frame.symbol or ""):find "sigreturn" ~= nil
        local back = (is_exact or is_signal) and 0 or 1
        local offset = frame.dso == program and frame.file_offset - back
        if offset and not seen[offset] then
          seen[offset] = print(offset, table.concat(parts, "\t")) or true
        end
        parts, is_exact = {}, is_signal
      end
    end
  end)
]]

function symbolizers.record(box, program)
  needs.perf_events()
  local sampling = { "-e", "cpu-clock:u", "-F", "20000", "--call-graph", "auto" }
  expect.status(0, box:record(sampling, "--", "./" .. program))
end

-- What hookperf says of perf.data: the frames as text, by offset.
function symbolizers.ours(box, program, ...)
  local script = { "--lua", PLACES, "--set", "program=" .. box:path(program) }
  local places = {}
  local text = expect.status(0, box:hookperf("replay", script, ...)).stdout
  for _, line in ipairs(shell.lines(text)) do
    local offset, frames = line:match "^(%d+)\t(.*)"
    places[tonumber(offset)] = frames
  end
  return places
end

local function linked_addresses(path, offsets)
  local headers = shell.output { "readelf", "--segments", "--wide", path }
  local start, address = headers:match "LOAD +0x(%x+) 0x(%x+)[^\n]* R E "
  local lines = {}
  for i, offset in ipairs(offsets) do
    lines[i] = ("0x%x\n"):format(offset - tonumber(start, 16) + tonumber(address, 16))
  end
  return table.concat(lines)
end

-- What llvm-symbolizer says of the same places, in the same form. The names go through binutils'
-- demangler, since LLVM's words them otherwise.
function symbolizers.theirs(path, places)
  needs.program "llvm-symbolizer"
  local offsets, answers = {}, {}
  for offset in pairs(places) do
    offsets[#offsets + 1] = offset
  end
  local words = { "llvm-symbolizer", "--no-demangle", "--output-style=GNU", "-a", "-e", path }
  local text = shell.output(words, { stdin = linked_addresses(path, offsets) })
  text = shell.output({ "c++filt", "--no-params", "--no-verbose" }, { stdin = text })
  -- Without DWARF, LLVM gives the name of an object file. It may also repeat a relative directory.
  text = text:gsub(" %(discriminator %d+%)", ""):gsub("\n[^/\n]*:0\n", "\n??:0\n")
  text = text:gsub("\n(%.[^\n]-/)%1", "\n%1"):gsub("\n%./%./", "\n./")
  for block in text:gsub("\n0x", "\n\0"):gmatch "%x+\n(%Z+)" do
    answers[#answers + 1] = block:gsub("([^\n]*)\n([^\n]*)\n", "%1 %2\t"):sub(1, -2)
  end
  local by_offset = {}
  for i, offset in ipairs(offsets) do
    by_offset[offset] = answers[i]
  end
  return by_offset
end

-- That 99.9% agree, or another `share`, among places of which many have inlined frames.
function symbolizers.agree(ours, theirs, share)
  local count, inlined, differences = 0, 0, {}
  for offset, frames in pairs(ours) do
    -- LLVM has no names for the PLT, and calls it a part of the function before.
    if not frames:find "@plt " then
      count, inlined = count + 1, inlined + (frames:find "\t" and 1 or 0)
      if frames ~= theirs[offset] then
        table.insert(differences, ("%x\n  %s\n  %s"):format(offset, frames, theirs[offset]))
      end
    end
  end
  assert(count > 100 and inlined > count / 10, ("%d places, %d inlined"):format(count, inlined))
  local some = table.concat(differences, "\n", 1, math.min(#differences, 4))
  local allowed = count * (1 - (share or 0.999))
  assert(#differences <= allowed, ("%d of %d differ:\n%s"):format(#differences, count, some))
end

return symbolizers
