--- Finds the characters that come with code which was copied from a web page or a chat. LuaJIT
--- takes each for a letter, so they give puzzling errors, or none.
local pasted = {}

local KINDS = {
  { "\194\160", "a no-break space (U+00A0); type a plain space there" },
  { "\226\128[\139-\141]", "an invisible character (U+200B to U+200D); type the line again" },
  { "\226\128[\152\153\156\157]", "a curly quote; type a straight one there" },
  { "\226\128[\147\148]", "a dash; type - or -- there" },
  { "\27%[[%d;]*m", "a terminal's colour code; copy the text without colours" },
}

--- Each kind becomes a control character, which the parser refuses except in strings and comments.
---@param source string
---@return string? finding about the first one, such as "line 3 has a curly quote; ..."
function pasted.find(source)
  local marked = source
  for number, kind in ipairs(KINDS) do
    marked = marked:gsub(kind[1], string.char(number))
  end
  local problem = marked ~= source and select(2, load(marked, "=", "t")) or ""
  local line, number = problem:match "^:(%d+): .* near 'char%((%d)%)'$"
  local kind = KINDS[tonumber(number)]
  return kind and ("line %s has %s"):format(line, kind[2])
end

return pasted
