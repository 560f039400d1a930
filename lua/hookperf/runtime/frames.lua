--- Frames as scripts get them: plain tables that may be kept.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local new_table = require "table.new"

---@class hookperf.Frame
---@field addr hookperf.Int
---@field symbol string? the function
---@field offset hookperf.Int? from the start of the function; without one, in the file
---@field dso string? the path of the binary
---@field kernel boolean
---@field inlined true? this and the rest only with `source = true`
---@field file string?
---@field line integer?
---@field signature string? of a C++ function: the symbol with its parameters
---@field generated true? whether a JIT compiler made the code
---@field runtime string? the language runtime whose own frame it is
---@field file_offset hookperf.Int? of `addr`, in the dso
---@field function_start hookperf.Int? likewise; also known of most functions without a symbol
---@field build_id string?
---@field map_start hookperf.Int?
---@field map_end hookperf.Int?
---@field map_offset hookperf.Int? of `map_start`, in the dso

---@class hookperf.StackOptions: hookperf.Options
---@field source boolean? adds inlined calls, lines and mappings

---@class hookperf.KeptStackOptions: hookperf.StackOptions
---@field lines boolean? false leaves lines and inlined calls out of `source`, so no DWARF is read
---@field inlined boolean? with `lines = false`, keeps the inlined calls
---@field shared boolean? whether stacks that fill one list may have frames in common

local frames = {}

--- `hp.stack`. An aggregation that has it for the text of a key shows that key as a stack.
---@type function?
frames.of_id = nil

local KERNEL, GENERATED = native.C.HP_FRAME_KERNEL, native.C.HP_FRAME_GENERATED
local RUNTIME = native.C.HP_FRAME_RUNTIME
local OPTIONS = { source = "boolean" }
local PLAIN_SIZE, SOURCE_SIZE = 5, 16 -- members, since a table is slow to grow

---@param options hookperf.StackOptions?
---@param call string such as "hp.stack"
---@return boolean
function frames.wants_source(options, call)
  return type(options) ~= "nil" and check.options(options, OPTIONS, call).source == true
end

---@param item any a `struct hp_frame`
---@param frame table? to fill, instead of a new one
---@return hookperf.Frame
function frames.one(item, frame)
  local dso = native.string(item.dso)
  frame = frame or new_table(0, PLAIN_SIZE)
  frame.addr, frame.offset = int.unsigned(item.addr), dso and int.unsigned(item.offset)
  frame.symbol, frame.dso, frame.kernel = native.string(item.symbol), dso, item.kind == KERNEL
  if item.kind == RUNTIME or frame.runtime then
    frame.runtime, frame.inlined = native.string(item.runtime), item.inlined or nil
    frame.file, frame.line = native.string(item.file), item.line > 0 and item.line or nil
    frame.generated = item.is_stepped or nil
  end
  return frame
end

---@param item any a `struct hp_frame`
---@param frame table? to fill, instead of a new one
---@return hookperf.Frame
local function with_source(item, frame)
  local is_mapped = item.map_end > 0
  frame = frames.one(item, frame or new_table(0, SOURCE_SIZE))
  frame.inlined = item.inlined or nil
  frame.generated = item.kind == GENERATED or item.is_stepped or nil
  frame.file, frame.line = native.string(item.file), item.line > 0 and item.line or nil
  frame.signature, frame.build_id = native.string(item.signature), native.string(item.build_id)
  frame.function_start = item.has_function_start and int.unsigned(item.function_start) or nil
  frame.map_start = is_mapped and int.unsigned(item.map_start) or nil
  frame.map_end = is_mapped and int.unsigned(item.map_end) or nil
  frame.map_offset = is_mapped and int.unsigned(item.map_offset) or nil
  frame.file_offset = (is_mapped or item.file_offset > 0) and int.unsigned(item.file_offset) or nil
  return frame
end

---@param frame table
---@return any
local function has_source(frame)
  return frame.file_offset
    or frame.generated
    or frame.inlined
    or frame.file
    or frame.line
    or frame.signature
    or frame.function_start
    or frame.build_id
    or frame.runtime
end

---@param frame table
---@param known hookperf.Frame
local function set_source(frame, known)
  frame.inlined, frame.generated, frame.runtime = known.inlined, known.generated, known.runtime
  frame.file, frame.line, frame.signature = known.file, known.line, known.signature
  frame.file_offset, frame.function_start = known.file_offset, known.function_start
  frame.map_start, frame.map_end = known.map_start, known.map_end
  frame.map_offset, frame.build_id = known.map_offset, known.build_id
end

--- Thousands of kept stacks are made of a few hundred frames, whose strings are made only once.
---@type table<integer, hookperf.Frame>, table<integer, hookperf.Frame>
local plain_by_key, source_by_key = {}, {}

--- The frames that each list has shared, by their key. No other list can hand them out.
---@type table<table, table<integer, hookperf.Frame>>
local shared_by_list = setmetatable({}, { __mode = "k" })

--- A metamethod could ask for another stack, over the one that is being copied.
---@param value any
---@return boolean
local function is_plain(value) return type(value) == "table" and not debug.getmetatable(value) end

---@param list any that a script wants filled
---@param call string such as "hp.stack"
function frames.check_list(list, call)
  if type(list) ~= "nil" and not is_plain(list) then
    check.fail("%s: the list must be a table with no metatable, not %s", call, check.describe(list))
  end
end

---@param item any a `const struct hp_frame *`
---@param frame table? to fill, instead of a new one
---@param source boolean?
---@return hookperf.Frame frame the script's own, to change as it likes
local function copy_of(item, frame, source)
  local by_key, read = plain_by_key, frames.one
  if source then
    by_key, read = source_by_key, with_source
  end
  frame = is_plain(frame) and frame or nil
  if item.key == 0 and (source or not (frame and has_source(frame))) then
    return read(item, frame)
  end

  local known = by_key[item.key] or read(item)
  if item.key > 0 then
    by_key[item.key] = known
  end
  frame = frame or new_table(0, source and SOURCE_SIZE or PLAIN_SIZE)
  frame.addr, frame.offset, frame.kernel = known.addr, known.offset, known.kernel
  frame.symbol, frame.dso = known.symbol, known.dso
  if source or known.runtime or has_source(frame) then
    set_source(frame, known)
  end
  return frame
end

---@param list any a `const struct hp_frames *`, which may be NULL
---@param earlier hookperf.Frame[]? a result whose tables are to be used again
---@param source boolean? whether the list was asked for with its source
---@return hookperf.Frame[]?
function frames.list(list, earlier, source)
  if list == nil then
    return nil
  end
  local result = earlier or new_table(list.count, 0)
  if shared_by_list[result] then
    shared_by_list[result] = nil -- its frames are about to be overwritten
  end
  for i = 1, list.count do
    result[i] = copy_of(list.items[i - 1], result[i], source)
  end
  for i = #result, list.count + 1, -1 do
    result[i] = nil
  end
  return result
end

--- As `frames.list`, but a frame that `result` has held before is that same table again.
---@param list any a `const struct hp_frames *`, which may be NULL
---@param result hookperf.Frame[]
---@param source boolean?
---@return hookperf.Frame[]?
function frames.shared(list, result, source)
  if list == nil then
    return nil
  end
  local by_key, parity = shared_by_list[result] or {}, source and 1 or 0
  shared_by_list[result] = by_key
  for i = 1, list.count do
    local item = list.items[i - 1]
    local frame = by_key[2 * item.key + parity]
    if not frame then
      frame = (source and with_source or frames.one)(item)
      by_key[2 * item.key + parity] = item.key > 0 and frame or nil
    end
    result[i] = frame
  end
  for i = #result, list.count + 1, -1 do
    result[i] = nil
  end
  return result
end

---@param frame hookperf.Frame
---@return boolean
local function is_generated(frame)
  return frame.generated or not frame.kernel and (frame.dso or ""):find "^/tmp/perf%-" ~= nil
end

---@param frame hookperf.Frame
---@return boolean
local function is_of_libc(frame)
  local name = (frame.dso or ""):match "[^/]*$"
  return (name:find "^libc[.-]" or name:find "^libpthread[.-]" or name:find "^ld%-musl") ~= nil
end

--- Which frames only run those of a runtime: the native ones of its file, and the code that it has
--- generated. The tools leave them out, unless they are given --native. A JIT compiler's code needs
--- no interpreter, so the innermost functions that it calls in that file do work of their own.
---@param list hookperf.Frame[]
---@return table<integer, true>? by index; nil if there are none
function frames.plumbing_in(list)
  local files, innermost, outermost
  for i = 1, native.info.shows_native and 0 or #list do
    if list[i].runtime then
      files, innermost, outermost = files or {}, innermost or i, i
      files[list[i].dso or ""] = true
    end
  end
  if not files then
    return nil
  end
  local hidden, first = {}, list[innermost].generated and innermost - 1 or 1
  for i, frame in ipairs(list) do
    hidden[i] = not frame.runtime and (i >= first and files[frame.dso] or is_generated(frame))
      or nil
  end
  for i = outermost + 1, #list do
    if not hidden[i] and not is_of_libc(list[i]) then
      return hidden
    end
  end
  for i = outermost + 1, #list do
    hidden[i] = true -- nothing but the C library has called the runtime
  end
  return hidden
end

--- Removes the user frames, or the kernel's.
---@param list hookperf.Frame[]
---@param is_kernel boolean?
---@return hookperf.Frame[] list
function frames.keep_half(list, is_kernel)
  for i = #list, 1, -1 do
    if list[i].kernel ~= is_kernel then
      table.remove(list, i)
    end
  end
  return list
end

return frames
