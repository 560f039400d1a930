--- How a program in Lua calls out of its frame.
local bind = require "hookperf.kernel.common.bind"
local codec = require "hookperf.stores.codec"
local packing = require "hookperf.kernel.compiler.packing"
local sending = require "hookperf.kernel.compiler.sending"
local shapes = require "hookperf.stores.shape"

local host = {}

--- Calls `fn(first, ...)` for its effect.
---@param code hookperf.Code
---@param fn function
---@param first any
---@param given hookperf.Value[]
function host.call(code, fn, first, given)
  local arguments, record = sending.record(code, given, 1)
  code:add { op = "host", perform = bind(fn, first, arguments), inputs = { { address = record } } }
end

--- Has `perform` fill a cell, if something reads that.
---@param code hookperf.Code
---@param cell hookperf.Cell
---@param perform fun(words: any)
function host.fill(code, cell, perform)
  local inputs = { { address = cell } }
  code:add { op = "host", perform = perform, inputs = inputs, fills = cell, is_pure = true }
end

local ASKER = "local _, ask = ...; return function(record, words) "
  .. "local value = ask(record); ffi.fill(words, %d); %s end"

--- Calls it for its result.
---@param code hookperf.Code
---@param shape hookperf.Shape that holds the result
---@param fn function
---@param first any
---@param given hookperf.Value[]?
---@return hookperf.Value
function host.ask(code, shape, fn, first, given)
  local arguments, record = sending.record(code, given or {}, 1)
  local result, words = code:cell(math.max(shapes.words(shape), 1))
  local source = ASKER:format(8 * result.count, codec.writing(shape, 0))
  code:add {
    op = "host",
    perform = codec.load(source, bind(fn, first, arguments)),
    inputs = { { address = record }, { address = result } },
    fills = result,
    is_pure = true,
  }
  return packing.unpack(code, shape, words)
end

return host
