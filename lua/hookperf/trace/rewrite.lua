--- Gives the names of a one-liner their meanings. One such as `count` or `path` is a function only
--- where it is called, and is then replaced. So every name that is left can be a field.
local check = require "hookperf.base.check"
local format = require "hookperf.base.format"
local hp = require "hookperf"
local json = require "hookperf.base.json"
local keys = require "hookperf.stores.keys"
local labels = require "hookperf.stores.labels"
local list_of = require "hookperf.base.list_of"
local report = require "hookperf.report"

---@class hookperf.Piece
---@field text string
---@field globals table<string, any> what the text refers to
---@field aggregations hookperf.Aggregation[]
---@field words table<string, true> the tokens of the code, and the names that it has been given
---@field names table<string, true> the bare ones, which are facts, fields or its own variables
---@field is_span boolean it runs at the return of a call, or at the event after an arrow
---@field reads_text boolean it may read a string that a pointer leads to

---@class hookperf.PieceContext
---@field globals table the script's
---@field accessor fun(member: string): function which kernel code reads as that member of `s`
---@field event string
---@field size integer? of each aggregation
---@field end_kind "event"|"return"|nil where a span over the event would end

local KINDS = { count = hp.sum, sum = hp.sum, hist = hp.hist, summary = hp.summary }
KINDS.percentiles = hp.percentiles

---@param text string
---@return table<string, true>
local function set_of(text)
  local set = {}
  for word in text:gmatch "%S+" do
    set[word] = true
  end
  return set
end

local OF_HP = "str bytes cast signed unsigned path global container_of has_member"
local FUNCTIONS = set_of("count sum hist summary percentiles print gid cgroup " .. OF_HP)
-- Facts that are written as calls, since events have fields of these names.
local FACTS = set_of "gid cgroup"
local OWN_TEXTS, QUOTED = set_of "comm event", "^[\"']"
local LIBRARIES = set_of "math bit string hp"
local KEYWORDS = set_of "and do else elseif function if in not or repeat return then until while"

--- The token at a position: a name, a string, a comment, white space, dots or one other character.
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
      or code:match("^%.%.+", at)
      or code:sub(at, at)
  end
  local last = at + 1
  while last < #code and code:sub(last, last) ~= quote do
    last = last + (code:sub(last, last) == "\\" and 2 or 1)
  end
  return code:sub(at, last)
end

--- The place of the next token that is no white space or comment, forwards or backwards.
---@param tokens string[]
---@param at integer
---@param step 1|-1
---@return integer
local function beside(tokens, at, step)
  repeat
    at = at + step
  until not (tokens[at] and (tokens[at]:find "^%s" or tokens[at]:find "^%-%-"))
  return at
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

local KEY_TEXTS = { stack = hp.stack, ip = function_at, ["cgroup()"] = hp.cgroup_path }
KEY_TEXTS.ustack, KEY_TEXTS.kstack = hp.stack, hp.stack

---@param piece hookperf.Piece
---@param name string what messages should call it
---@param value any
---@return string name by which the text can refer to it, and which the code does not use
local function define(piece, name, value)
  while piece.words[name] and not rawequal(piece.globals[name], value) do
    name = name .. "_"
  end
  piece.globals[name], piece.words[name] = value, true
  return name
end

---@param piece hookperf.Piece
---@param kind string
---@param typed string[] the arguments as they were written
---@param arguments string[] and as they are to run
---@param context hookperf.PieceContext
---@return string
local function update_text(piece, kind, typed, arguments, context)
  local title, texts = ("%s(%s)"):format(kind, table.concat(typed, ", ")), {}
  local amount = kind == "count" and ""
    or table.remove(arguments, 1)
    or check.fail("%s() needs a value, as in %s(duration, comm)", kind, kind)
  local typed_keys = { unpack(typed, #typed - #arguments + 1) }
  for i, key in ipairs(typed_keys) do
    texts[i] = KEY_TEXTS[key] or false
  end
  local aggregation = KINDS[kind](title:gsub("%s+", " "), {
    unit = amount == "duration" and piece.is_span and "ns" or nil,
    keys = texts,
    size = context.size,
    labels = labels.after(typed_keys),
    metric = kind == "count" and context.event or context.event .. " " .. typed[1],
  })
  table.insert(piece.aggregations, aggregation)
  local row = #arguments > 0 and (":by(%s)"):format(table.concat(arguments, ", ")) or ""
  return ("%s%s:add(%s)"):format(define(piece, kind, aggregation), row, amount)
end

--- A `print` that gives a JSON object, in which each argument is named as it was written.
---@param arguments string[]
---@return function
local function json_printer(arguments)
  return hp.user(function(...)
    local values = list_of(...)
    for i, argument in ipairs(arguments) do
      if KEY_TEXTS[argument] == hp.stack then
        values[i] = report.frames(values[i] and hp.stack(values[i]))
      end
    end
    print(json.record(arguments, values))
  end)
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
---@param name string
local function check_callee(piece, name)
  if not (piece.words["function"] or piece.words["local"]) then
    local text = "there is no function '%s'%s; there are: %s, math.* and bit.*"
    check.fail(text, name, check.suggest(name, FUNCTIONS), check.names(FUNCTIONS))
  end
end

---@param tokens string[]
---@param at integer
---@return boolean
local function is_called(tokens, at)
  local following = tokens[beside(tokens, at, 1)] or ""
  return following:find "^[({\"']" ~= nil or following:find "^%[[=[]" ~= nil
end

--- `bit.band` is a library's, while `string.len` without a call is a member of a field.
---@param tokens string[]
---@param at integer
---@param library table
---@return boolean
local function is_library(tokens, at, library)
  local dot = beside(tokens, at, 1)
  local member = beside(tokens, dot, 1)
  local is_documented = tokens[at] == "math" or tokens[at] == "bit"
  return tokens[dot] == "."
    and (is_called(tokens, member) or is_documented and library[tokens[member]] ~= nil)
end

--- Whether that token is `str` or `bytes`, or compares with text what may be a pointer.
---@param tokens string[]
---@param at integer
---@return boolean
local function reads_text(tokens, at)
  if tokens[at] == "str" or tokens[at] == "bytes" then
    return true
  elseif not (tokens[at + 1] == "=" and tokens[at]:find "^[=~]$") then
    return false
  end
  local left, right = tokens[beside(tokens, at, -1)] or "", tokens[beside(tokens, at + 1, 1)] or ""
  local has_text = left:find(QUOTED) or right:find(QUOTED)
  return has_text ~= nil and not (OWN_TEXTS[left] or OWN_TEXTS[right])
end

--- Notes the bare names, and replaces those of functions and libraries.
---@param piece hookperf.Piece
---@param tokens string[]
---@param context hookperf.PieceContext
---@return string[] texts one for each token
---@return table<integer, string> kinds of the aggregations, by the places of their names
local function resolve(piece, tokens, context)
  local texts, kinds, globals = {}, {}, context.globals
  for i, name in ipairs(tokens) do
    local before = beside(tokens, i, -1)
    texts[i] = texts[i] or name
    piece.reads_text = piece.reads_text or reads_text(tokens, i)
    if tokens[before] == "." or tokens[before] == ":" then
      local is_result = name == "retval" and tokens[beside(tokens, before, -1)] == "fields"
      piece.names.retval = piece.names.retval or is_result or nil
    elseif LIBRARIES[name] and is_library(tokens, i, globals[name]) then
      texts[i] = define(piece, name, globals[name])
    elseif name:find "^[%a_]" and not KEYWORDS[name] then
      local opening = beside(tokens, i, 1)
      if not is_called(tokens, i) then
        piece.names[name] = true
      elseif KINDS[name] then
        kinds[i] = name
      elseif name == "print" then
        local arguments = tokens[opening] == "(" and arguments_at(tokens, opening)
        local printer = hp.prints_json and json_printer(arguments or { "text" })
          or arguments and stack_printer(arguments)
        texts[i] = define(piece, name, printer or globals.print)
      elseif FACTS[name] then
        local closing = beside(tokens, opening, 1)
        if tokens[closing] ~= ")" then
          check.fail("%s() takes no arguments", name)
        end
        texts[i] = define(piece, name, context.accessor(name))
        texts[opening], texts[closing] = "", " "
      elseif FUNCTIONS[name] then
        texts[i] = define(piece, name, hp[name])
      elseif tokens[opening] == "(" then
        check_callee(piece, name)
      end
    end
  end
  return texts, kinds
end

---@param code string
---@param context hookperf.PieceContext
---@return hookperf.Piece
return function(code, context)
  local piece, tokens, at = { globals = {}, aggregations = {}, words = {}, names = {} }, {}, 1
  while at <= #code do
    tokens[#tokens + 1] = token_at(code, at)
    piece.words[tokens[#tokens]], at = true, at + #tokens[#tokens]
  end
  local texts, kinds = resolve(piece, tokens, context)
  local reads_return = piece.names.duration or piece.names.retval or false
  piece.is_span = context.end_kind == "event" or context.end_kind == "return" and reads_return
  local parts, i = {}, 1
  while tokens[i] do
    local opening = beside(tokens, i, 1)
    local is_update = kinds[i] and tokens[opening] == "("
    local typed, after = arguments_at(is_update and tokens or {}, opening)
    if typed then
      local arguments = assert(arguments_at(texts, opening))
      parts[#parts + 1], i = update_text(piece, kinds[i], typed, arguments, context), after
    else
      parts[#parts + 1], i = texts[i], i + 1
    end
  end
  piece.text = table.concat(parts)
  return piece
end
