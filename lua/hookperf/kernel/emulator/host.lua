--- How a program in Lua calls out of its frame.
local bind = require "hookperf.kernel.common.bind"
local ffi = require "ffi"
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

local ASKER = "local ask, shape, write, fill = ...; return function(record, result) "
  .. "local answer = ask(record); fill(result, %d); write(shape, answer, result) end"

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
  local make = assert(loadstring(ASKER:format(8 * result.count), "=[hookperf.kernel]"))
  code:add {
    op = "host",
    perform = make(bind(fn, first, arguments), shape, shapes.write, ffi.fill),
    inputs = { { address = record }, { address = result } },
    fills = result,
    is_pure = true,
  }
  return packing.unpack(code, shape, words)
end

return host
