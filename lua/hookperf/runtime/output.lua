--- The files of `hp.output`. src/base/output.h says how they are opened.
local buffer = require "string.buffer"
local check = require "hookperf.base.check"
local ffi = require "ffi"
local int = require "hookperf.base.int"
local list_of = require "hookperf.base.list_of"
local native = require "hookperf.runtime.native"
local scripts = require "hookperf.runtime.scripts"

local C, stdout, concat = native.C, io.stdout, table.concat

local output = {}

local CANNOT_RUN, REMEDY = 125, " with --set output=PATH" -- a reason ends "choose another path"

---@class hookperf.OutputOptions: hookperf.Options
---@field required boolean? a failure is reported, and ends the run

---@alias hookperf.Writable string|hookperf.Int|string.buffer

---@class hookperf.Output
---@field path string
---@field write fun(self: hookperf.Output, ...: hookperf.Writable): hookperf.Output?, string?
---@field flush fun(self: hookperf.Output): hookperf.Output?, string?
---@field commit fun(self: hookperf.Output): hookperf.Output?, string?
---@field discard fun(self: hookperf.Output)

local ref = buffer.new().ref

--- LuaJIT cannot compile `getmetatable` of a buffer.
---@param piece any
---@return boolean
local function is_buffer(piece)
  return type(piece) == "userdata" and piece.ref == ref
end

---@param ... any
---@return string
local function join_slowly(...)
  local pieces = { ... }
  for i = 1, select("#", ...) do
    local piece = pieces[i]
    if int.is_wide(piece) then
      pieces[i] = int.tostring(piece)
    elseif is_buffer(piece) then
      pieces[i] = piece:tostring()
    elseif type(piece) ~= "string" and type(piece) ~= "number" then
      check.fail("file:write: each piece must be text or a number, not %s", check.describe(piece))
    end
  end
  return concat(pieces)
end

--- A piece that comes alone is not copied.
---@param ... any
---@return any bytes
---@return integer size
local function join(...)
  local first = ...
  if select("#", ...) == 1 and type(first) == "string" then
    return first, #first
  elseif select("#", ...) == 1 and is_buffer(first) then
    local bytes, size = first:ref()
    return bytes, size
  end
  local ok, text = pcall(concat, list_of(...), "", 1, select("#", ...))
  text = ok and text or join_slowly(...)
  return text, #text
end

--- A failure of stdout is the run's to report, so these always succeed.
---@param path string
---@return hookperf.Output
local function for_stdout(path)
  local file = { path = path, discard = function() end }
  function file.write(_, ...)
    C.hp_stdout_write(join(...))
    return file
  end
  function file.flush()
    stdout:flush()
    return file
  end
  file.commit = file.flush
  return file
end

---@param path string
---@param handle any a `struct hp_output *`
---@return hookperf.Output
local function for_handle(path, handle)
  local file = { path = path }
  local function answer(result)
    if result ~= 0 then
      return nil, native.failure()
    end
    return file
  end
  function file.write(_, ...)
    return answer(C.hp_output_write(handle, join(...)))
  end
  function file.flush() return answer(C.hp_output_flush(handle)) end
  function file.commit() return answer(C.hp_output_commit(handle)) end
  function file.discard() C.hp_output_discard(handle) end
  return file
end

---@param path string
---@param is_private boolean
---@return hookperf.Output? file
---@return string? reason
local function for_path(path, is_private)
  local handle = C.hp_output_new(path, is_private)
  if handle == nil then
    return nil, native.failure()
  end
  return for_handle(path, ffi.gc(handle, C.hp_output_free))
end

---@param path string
---@return hookperf.Output? file
---@return string? reason
function output.open(path)
  if C.hp_output_is_stdout(check.text(path, "hp.output: the path")) then
    return for_stdout(path)
  end
  return for_path(path, false)
end

--- As a recording is opened: only its owner may read it.
---@param path string
---@return hookperf.Output? file
---@return string? reason
function output.open_private(path)
  if C.hp_output_is_stdout(path) then
    return nil, "this cannot go to stdout; name a file"
  end
  return for_path(path, true)
end

---@param message string
local function give_up(message)
  stdout:flush()
  C.hp_log(true, message)
  C.hp_stop(native.run, CANNOT_RUN)
  scripts.observe("stop", { status = CANNOT_RUN })
end

--- A file that the run is for.
---@param path string
---@param remedy string? how to choose another, if not by the option `output`
---@return hookperf.Output? file
function output.require(path, remedy)
  remedy = remedy or REMEDY
  local file, reason = nil, "the name of the output is empty; choose a path" ---@type any, string?
  if path ~= "" then
    file, reason = output.open(path)
  end
  if not file and scripts.current().is_loading then
    error(reason .. remedy, 0)
  elseif not file then
    return give_up(reason .. remedy)
  end
  local write, commit = file.write, file.commit
  function file.write(...)
    local written, problem = write(...)
    if not written then
      C.hp_stop(native.run, CANNOT_RUN) -- `commit` reports it
    end
    return written, problem
  end
  function file.commit(...)
    local committed, problem = commit(...)
    if not committed then
      give_up(problem .. remedy)
    end
    return committed, problem
  end
  return file
end

return output
