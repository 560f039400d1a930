-- Prints each place in the program that a user stack passes through, with the lines of its frames.
local hp = require "hookperf"

local program = hp.option("program", "", "its path")
local ids, seen, list = {}, {}, {}
local SOURCE = { source = true, shared = true }

hp.on("sample", function(s) ids[s.stack_id] = true end)

hp.on("record_end", function()
  for id in pairs(ids) do
    local frames, first = hp.stack(id, list, SOURCE) or {}, 1
    for last, frame in ipairs(frames) do
      local offset = frame.dso == program and frame.file_offset - (first > 1 and 1 or 0)
      if offset and not frame.inlined and not seen[offset] then
        seen[offset] = true
        io.write(("0x%x"):format(offset))
        for i = first, last do
          io.write(" ", frames[i].line or 0)
        end
        io.write "\n"
      end
      first = frame.inlined and first or last + 1
    end
  end
end)
