--- Where each version of V8 has things, apart from the offsets that all of them share.
local hp = require "hookperf"

local layouts = {}

--- By V8's version: offsets in its objects, most of which it does not publish.
local LAYOUTS = {
  ["11.3"] = {
    instructions = 16, code_data = 16, code_table = 24, code_flags = 48, code_size = 56,
    bytecodes = 54, bytecode_positions = 32, closure_shared = 24, name = 16, script = 32,
    literals = 32, compilation = 56, outermost = 64, inlinings = 72,
    scope_flags = 12, scope_names = 32, chunk_flags = 8,
  },
  ["12.4"] = {
    instructions = 32, code_data = 8, code_table = 16, code_flags = 48, code_size = 52,
    bytecodes = 64, bytecode_positions = 24, closure_shared = 32, name = 16, script = 32,
    literals = 32, compilation = 56, outermost = 64, inlinings = 72,
    scope_flags = 12, scope_names = 32, chunk_flags = 0,
  },
  ["13.6"] = {
    instructions = 32, code_data = 8, code_table = 16, code_flags = 52, code_size = 56,
    bytecodes = 64, bytecode_positions = 24, closure_shared = 32, name = 24, script = 40,
    literals = 40, compilation = 64, outermost = 72, inlinings = 80,
    scope_flags = 8, scope_names = 48, scope_start = 32, chunk_flags = 0,
    exits = 88, first_exit = 12,
  },
}

--- These depend on how it was built. Each is published as "v8dbg_" and the name.
local PUBLISHED = {
  BYTECODE = "type_BytecodeArray__BYTECODE_ARRAY_TYPE",
  CODE = "type_Code__CODE_TYPE",
  DEBUG_INFO = "type_DebugInfo__DEBUG_INFO_TYPE",
  FUNCTION = "type_JSFunction__JS_FUNCTION_TYPE",
  INTERPRETER_DATA = "type_InterpreterData__INTERPRETER_DATA_TYPE",
  LIST = "type_WeakArrayList__WEAK_ARRAY_LIST_TYPE",
  MAP = "type_Map__MAP_TYPE",
  SCOPE = "type_ScopeInfo__SCOPE_INFO_TYPE",
  SCRIPT = "type_Script__SCRIPT_TYPE",
  SHARED = "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
  STREAM = "type_InstructionStream__INSTRUCTION_STREAM_TYPE",
  UNCOMPILED = "type_UncompiledDataWithPreparseData__UNCOMPILED_DATA_WITH_PREPARSE_DATA_TYPE",
  BASELINE = "CodeKindBaseline",
  TAGGED_SIZE = "TaggedSize",
}

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
function layouts.attach(process, file)
  local function number(name)
    local address = file:symbol(name)
    return address and process:read(address, 4)
  end
  local major = number "_ZN2v88internal7Version6major_E"
  if not major or process:bytes(file.base, 4) ~= "\127ELF" then
    return nil -- the program leaves the work to libnode, or V8 has mapped its builtins once more
  elseif (number "v8dbg_SystemPointerSize" or 8) ~= 8 then
    return false
  end
  local layout = LAYOUTS[("%d.%d"):format(major, number "_ZN2v88internal7Version6minor_E" or 0)]
  if not layout or hp.arch ~= "x86_64" then
    return nil, "this Node is not 20, 22 or 24 for x86-64"
  end

  local c = {}
  for name, offset in pairs(layout) do
    c[name] = offset
  end
  for name, symbol in pairs(PUBLISHED) do
    c[name] = number("v8dbg_" .. symbol)
    if not c[name] then
      return nil, "this Node was stripped of the symbols that describe V8"
    end
  end
  if c.TAGGED_SIZE ~= 8 then
    return nil, "this Node was built to compress its pointers"
  end
  local sizes, count = file:symbol "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
  c.bytecode_sizes = sizes and count and process:bytes(sizes, count)
  return c
end

return layouts
