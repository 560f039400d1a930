--- Reads a file of folded stacks.

---@param start string the first line of a file
---@return string? problem
local function explain_other_format(start)
  if start:find "^PERFILE2" then
    return "it is a recording; fold it first, with hookperf replay -s folded -i FILE"
  elseif start:find "^\255\254" or start:find "^\254\255" then
    return "it is UTF-16; save it as UTF-8 text"
  elseif start:find "^\31\139" then
    return "it is compressed; give the text that the tool folded writes"
  end
  return nil
end

--- Lines may end in LF, CR LF or CR. No name has a CR in it, since folding escapes that.
---@param stream file*
---@return fun(): string? next_line
local function lines_of(stream)
  return coroutine.wrap(function()
    for text in stream:lines() do
      for line in (text:gsub("\r$", "") .. "\r"):gmatch "([^\r]*)\r" do
        coroutine.yield(line)
      end
    end
  end)
end

--- Whether each stack ends in a number, as in what difffolded.pl writes.
---@param lines { stack: string }[]
---@return boolean
local function has_two_weights(lines)
  for _, line in ipairs(lines) do
    if not line.stack:find ";.* %d+$" then
      return false
    end
  end
  return true
end

--- Blank lines and comments are passed over. A thread's name may begin as a comment does.
---@param name string of a file
---@return { stack: string, weight: number }[]? lines
---@return string? problem
return function(name)
  local function refuse(reason)
    return nil, ("cannot read folded stacks from %s: %s"):format(name, reason)
  end
  local stream, problem = io.open(name, "rb")
  if stream then
    problem = select(2, stream:read(0))
  end
  if not stream or problem then
    return refuse(tostring(problem):match ".*: (.*)" or problem)
  end
  local lines, number = {}, 0
  for line in lines_of(stream) do
    number = number + 1
    line = number == 1 and line:gsub("^\239\187\191", "") or line
    local stack, weight = line:match "^(.*%S)%s+(%d+%.?%d*)%s*$"
    stack = stack and tonumber(weight) < math.huge and stack or nil
    problem = number == 1 and explain_other_format(line) or nil
    local is_comment = line:find "^#" and not (stack and stack:find ";%S")
    if not problem and not line:find "^%s*$" and not is_comment then
      lines[#lines + 1] = stack and { stack = stack, weight = tonumber(weight) }
      problem = not stack and ("line %d is not like 'main;work 12'"):format(number) or nil
    end
    if problem then
      break
    end
  end
  stream:close()
  if problem or #lines == 0 then
    return refuse(problem or "it holds none; write them with the tool folded")
  elseif has_two_weights(lines) then
    return refuse "each line has two weights, as in a comparison; give one of its profiles"
  end
  return lines
end
