--- Turns each call of `count`, `sum`, `hist` and `summary` in a one-liner into an update of an
--- aggregation of its own. Elsewhere those words stay names, as `count` is a field of read's.
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local hp = require "hookperf"
local keys = require "hookperf.stores.keys"
local report = require "hookperf.report"

---@class hookperf.Piece
---@field text string
---@field globals table<string, any> what the text refers to
---@field aggregations hookperf.Aggregation[]
---@field words table<string, true> the names that the code has

local KINDS = { count = hp.sum, sum = hp.sum, hist = hp.hist, summary = hp.summary }
KINDS.percentiles = hp.percentiles

local FUNCTIONS = "count sum hist summary percentiles print str bytes cast"
local KEYWORDS = "and do else elseif function if in not or return then until while"

--- The token at a position: a name, a string, a comment, white space or one other character.
---@param code string
---@param at integer
---@return string
local function token_at(code, at)
  local quote, level = code:match("^[\"']", at), code:match("^%-?%-?%[(=*)%[", at)
  if level and not code:find("^%-%[", at) then
    return code:sub(at, select(2, code:find("]" .. level .. "]", at, true)) or #code)
  elseif not quote then
    return code:match("^%-%-[^\n]*", at)
      or code:match("^[%w_]+", at)
      or code:match("^%s+", at)
      or code:sub(at, at)
  end
  local last = at + 1
  while last < #code and code:sub(last, last) ~= quote do
    last = last + (code:sub(last, last) == "\\" and 2 or 1)
  end
  return code:sub(at, last)
end

--- The arguments of the call whose parenthesis is at that token, and the token after the call.
---@param tokens string[]
---@param at integer
---@return string[]? arguments nil if it is not closed
---@return integer after
local function arguments_at(tokens, at)
  local arguments, depth, first = {}, 0, at + 1
  for i = at, #tokens do
    local token = tokens[i]
    depth = depth + (token:find "^[({[]$" and 1 or token:find "^[)}%]]$" and -1 or 0)
    if depth == 0 or depth == 1 and token == "," then
      local argument = table.concat(tokens, "", first, i - 1):match "^%s*(.-)%s*$"
      arguments[#arguments + 1], first = (argument ~= "" or depth == 1) and argument or nil, i + 1
    end
    if depth == 0 then
      return arguments, i + 1
    end
  end
  return nil, at
end

---@param address hookperf.Int
---@return string
local function function_at(address)
  return hp.symbolize(address).symbol or ("0x%x"):format(address)
end

local KEY_TEXTS = { stack = hp.stack, stack_id = hp.stack, ip = function_at }

---@param piece hookperf.Piece
---@param value any
---@return string name by which the text can refer to it
local function define(piece, value)
  local name = "__" .. (#piece.globals + 1)
  piece.globals[name], piece.globals[#piece.globals + 1] = value, value
  return name
end

---@param piece hookperf.Piece
---@param kind string
---@param arguments string[]
---@param size integer?
---@return string
local function update_text(piece, kind, arguments, size)
  local title, texts = ("%s(%s)"):format(kind, table.concat(arguments, ", ")), {}
  local amount = kind == "count" and ""
    or table.remove(arguments, 1)
    or check.fail("%s() needs a value, as in %s(duration, comm)", kind, kind)
  for i, argument in ipairs(arguments) do
    texts[i] = KEY_TEXTS[argument] or false
  end
  local unit = amount == "duration" and "ns" or nil
  local aggregation =
    KINDS[kind](title:gsub("%s+", " "), { unit = unit, keys = texts, size = size })
  table.insert(piece.aggregations, aggregation)
  local row = #arguments > 0 and (":by(%s)"):format(table.concat(arguments, ", ")) or ""
  return ("%s%s:add(%s)"):format(define(piece, aggregation), row, amount)
end

--- A `print` that shows the frames of its stacks, below the line; nil if it has none.
---@param arguments string[]
---@return function?
local function stack_printer(arguments)
  local has_stack = false
  for _, argument in ipairs(arguments) do
    has_stack = has_stack or KEY_TEXTS[argument] == hp.stack
  end
  return has_stack
      and hp.user(function(...)
        local words, stacks = {}, ""
        for i, argument in ipairs(arguments) do
          local value = select(i, ...)
          if KEY_TEXTS[argument] == hp.stack then
            stacks = stacks
              .. ("\n" .. report.stack(value and hp.stack(value))):gsub("\n", "\n    ")
          else
            words[#words + 1] = format.escape(keys.text(value))
          end
        end
        print(table.concat(words, "\t") .. stacks)
      end)
    or nil
end

--- Otherwise a misspelled function would be reported as a field that the event lacks.
---@param piece hookperf.Piece
---@param name string the token before an opening parenthesis
local function check_callee(piece, name)
  local may_be_own = piece.words["function"] or piece.words["local"]
  if may_be_own or not name:find "^[%a_][%w_]*$" or KEYWORDS:find("%f[%a]" .. name .. "%f[%A]") then
    return
  end
  local known = {}
  for other in FUNCTIONS:gmatch "%S+" do
    known[other] = true
  end
  if not known[name] then
    local text = "there is no function '%s'%s; there are: %s, math.* and bit.*"
    check.fail(text, name, check.suggest(name, known), check.names(known))
  end
end

---@param code string
---@param size integer? of each aggregation
---@return hookperf.Piece
return function(code, size)
  local piece, tokens, at = { globals = {}, aggregations = {}, words = {} }, {}, 1
  while at <= #code do
    tokens[#tokens + 1] = token_at(code, at)
    piece.words[tokens[#tokens]], at = true, at + #tokens[#tokens]
  end
  local parts, i = {}, 1
  while tokens[i] do
    local name, opening = tokens[i], (tokens[i + 1] or ""):find "^%s" and i + 2 or i + 1
    local is_call = tokens[opening] == "(" and not (tokens[i - 1] or ""):find "^[.:]$"
    local arguments, after = arguments_at(is_call and tokens or {}, opening)
    local printer = arguments and name == "print" and stack_printer(arguments)
    if is_call then
      check_callee(piece, name)
    end
    if arguments and KINDS[name] then
      parts[#parts + 1], i = update_text(piece, name, arguments, size), after
    else
      parts[#parts + 1], i = printer and define(piece, printer) or name, i + 1
    end
  end
  piece.text = table.concat(parts)
  return piece
end
