-- Prints what a generated hook sends, and at the end what it has stored. Each line starts with the
-- number of the hook.
local transcript = {}

local function text_of(value)
  if type(value) == "cdata" or type(value) == "number" and value % 1 == 0 then
    return (
      type(value) == "cdata" and tostring(value):gsub("U?LL", "") or ("%.0f"):format(value + 0)
    )
  elseif type(value) ~= "table" then
    return (("%q"):format(tostring(value)):gsub("\n", "n"))
  end
  local parts = {}
  for name, member in pairs(value.buckets and value:buckets() or value) do
    parts[#parts + 1] = name .. "=" .. text_of(member)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, " ") .. "}"
end

-- Returns the function for the hook to call.
function transcript.watch(hp, id, maps, aggregations)
  local write = hp.write or print
  hp.on("record_end", function()
    for i, map in ipairs(maps) do
      local lines = {}
      for key, value in (hp.pairs or pairs)(map) do
        lines[#lines + 1] = text_of(key) .. ":" .. text_of(value)
      end
      table.sort(lines)
      write(("%d map %d %s"):format(id, i, table.concat(lines, ", ")))
    end
    for i, aggregation in ipairs(aggregations) do
      for _, row in ipairs(aggregation:rows()) do
        write(("%d aggregation %d %s"):format(id, i, text_of(row)))
      end
    end
  end)
  return hp.user(
    function(a, b, c) write(("%d sent %s %s %s"):format(id, text_of(a), text_of(b), text_of(c))) end
  )
end

return transcript
