--- Calls from kernel code to user space: of `print`, and of the functions from `hp.user`.
local lists = require "hookperf.kernel.compiler.lists"
local packing = require "hookperf.kernel.compiler.packing"
local shapes = require "hookperf.stores.shape"
local value = require "hookperf.kernel.compiler.value"

local T = value.tags

local sending = {}

local SHORT_STRING = 32

--- An argument that is known when compiling does not travel.
---@class hookperf.Argument
---@field constant any
---@field getter (fun(): any)?
---@field shape hookperf.Shape?
---@field at integer? its first word in the record

--- An argument that does.
---@class hookperf.Traveller
---@field argument hookperf.Argument
---@field plain hookperf.Value?
---@field list hookperf.List?
---@field size hookperf.Word? that the list has now
---@field slack integer the bytes at its end that it may not fill

---@param code hookperf.Code
---@param given hookperf.Value
---@return hookperf.Traveller
local function traveller_of(code, given)
  local list = given.tags == T.OBJECT and given.special and given.special.list
  if list then
    local shape, size = lists.describe(code, list)
    return { argument = { shape = shape }, list = list, size = size, slack = 8 * list.cell.count }
  end
  local plain = packing.plain(code, given)
  local slack = not plain.members and plain.capacity or 0
  return { argument = { shape = packing.shape_of(plain) }, plain = plain, slack = slack }
end

--- Puts an argument into the record.
---@param code hookperf.Code
---@param cell hookperf.Cell
---@param traveller hookperf.Traveller
---@return hookperf.Word size of what it fills, in bytes
local function write(code, cell, traveller)
  local shape, at, plain = traveller.argument.shape, traveller.argument.at, traveller.plain
  ---@cast shape -?
  if not plain then
    code:copy(
      { address = cell, index = at },
      traveller.size,
      8 * shapes.words(shape),
      traveller.list.cell,
      0
    )
    return traveller.size
  end
  for i, word in ipairs(packing.pack(code, plain, shape)) do
    code:move({ cell = cell, index = at + i - 1 }, word)
  end
  if not shape.is_binary or traveller.slack == 0 then
    return 8 * shapes.words(shape)
  end
  local filled = code:compute(code:compute(plain.length, "+", 7), "&", -8)
  return code:compute(filled, "+", 8 * shapes.layout(shape).bytes)
end

--- Lays a call's arguments side by side.
---@param code hookperf.Code
---@param given hookperf.Value[]
---@param header integer how many words to leave before them
---@return hookperf.Argument[] arguments
---@return hookperf.Cell record
---@return hookperf.Word size of what has to be sent, in bytes
function sending.record(code, given, header)
  local arguments, travellers, last = {}, {}, nil
  for i, one in ipairs(given) do
    if one.tags == T.OBJECT and type(one.object) ~= "nil" or value.key(one) and not one.misread then
      arguments[i] = { constant = value.key(one) or one.object }
    elseif one.getter then
      arguments[i] = { getter = one.getter }
    else
      travellers[#travellers + 1] = traveller_of(code, one)
      arguments[i] = travellers[#travellers].argument
      last = last and travellers[last].slack > travellers[#travellers].slack and last or #travellers
    end
  end
  -- The one with the most room goes last, so that what it does not fill can be left out.
  if last and travellers[last].slack > SHORT_STRING then
    table.insert(travellers, table.remove(travellers, last))
    travellers[#travellers].argument.shape.is_binary = travellers[#travellers].plain and true
  end

  local cell, size = { count = header }, 8 * header ---@type hookperf.Cell, hookperf.Word
  for _, traveller in ipairs(travellers) do
    traveller.argument.at, cell.count =
      cell.count, cell.count + shapes.words(traveller.argument.shape)
    size = code:compute(write(code, cell, traveller), "+", 8 * traveller.argument.at)
  end
  return arguments, cell, size
end

---@param code hookperf.Code
---@param user hookperf.UserHook? nil for `print`
---@param ... hookperf.Value
function sending.call(code, user, ...) code.effects.send(code, user, { ... }) end

---@type table<string, hookperf.Builtin>
sending.builtins = { print = function(code, ...) sending.call(code, nil, ...) end }

return sending
