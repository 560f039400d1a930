--- Reads a file of folded stacks.
local Stacks = require "stacks"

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
      if not text:find("\r", 1, true) then
        coroutine.yield(text)
      else
        for line in (text:gsub("\r$", "") .. "\r"):gmatch "([^\r]*)\r" do
          coroutine.yield(line)
        end
      end
    end
  end)
end

--- Blank lines and comments are passed over. A thread's name may begin as a comment does.
---@param name string of a file
---@return diff.Stacks?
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
  local stacks, number = Stacks.new(), 0
  local has_two_weights = true -- as in what difffolded.pl writes
  for line in lines_of(stream) do
    number = number + 1
    line = number == 1 and line:gsub("^\239\187\191", "") or line
    local stack, weight = line:match "^(.*%S)%s+(%d+%.?%d*)%s*$"
    stack = stack and tonumber(weight) < math.huge and stack or nil
    problem = number == 1 and explain_other_format(line) or nil
    local is_comment = line:find "^#" and not (stack and stack:find ";%S")
    if not problem and not line:find "^%s*$" and not is_comment then
      if stack then
        stacks:add(stack, tonumber(weight) --[[@as number]])
        has_two_weights = has_two_weights and stack:find ";.* %d+$" ~= nil
      else
        problem = ("line %d is not like 'main;work 12'"):format(number)
      end
    end
    if problem then
      break
    end
  end
  stream:close()
  if problem or #stacks.weights == 0 then
    return refuse(problem or "it holds none; write them with the tool folded")
  elseif has_two_weights then
    return refuse "each line has two weights, as in a comparison; give one of its profiles"
  end
  return stacks
end
