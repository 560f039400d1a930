--- Where HotSpot has things, by its own account.
local hp = require "hookperf"

local vm = {}

vm.IS_X86 = hp.arch == "x86_64"

local VERSIONS = { [11] = true, [17] = true, [21] = true, [25] = true }

--- What is needed of the tables that the JVM keeps for debuggers, by each name that it has had.
local MEMBERS = {
  heaps = "CodeCache::_heaps", code_start = "CodeCache::_low_bound",
  code_end = "CodeCache::_high_bound", items = "GrowableArray<int>::_data",
  heap_memory = "CodeHeap::_memory", heap_map = "CodeHeap::_segmap",
  heap_shift = "CodeHeap::_log2_segment_size", low = "VirtualSpace::_low",
  high = "VirtualSpace::_high", block_size = "HeapBlock", is_used = "HeapBlock::Header::_used",
  blob_name = "CodeBlob::_name", blob_size = "CodeBlob::_size",
  frame_size = "CodeBlob::_frame_size",
  blob_code = "CodeBlob::_code_begin CodeBlob::_code_offset",
  complete = "CodeBlob::_frame_complete_offset",
  method = "CompiledMethod::_method nmethod::_method", compile_id = "nmethod::_compile_id",
  entry = "nmethod::_verified_entry_point nmethod::_verified_entry_offset",
  osr_entry = "nmethod::_osr_entry_point", original_pc = "nmethod::_orig_pc_offset",
  deopt = "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset",
  deopt_of_handle = "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset",
  places = "nmethod::_scopes_pcs_offset", place_size = "PcDesc",
  place_pc = "PcDesc::_pc_offset", place_scope = "PcDesc::_scope_decode_offset",
  places_end = "nmethod::_dependencies_offset nmethod::_scopes_data_offset",
  scopes = "CompiledMethod::_scopes_data_begin nmethod::_immutable_data",
  metadata = "nmethod::_metadata_offset CodeBlob::_mutable_data",
  relocations = "CodeBlob::_relocation_size nmethod::_metadata_offset",
  interpreter = "AbstractInterpreter::_code", codelets = "StubQueue::_stub_buffer",
  codelets_end = "StubQueue::_queue_end", codelet_size = "InterpreterCodelet::_size",
  codelet_name = "InterpreterCodelet::_description", codelets_room = "StubQueue::_buffer_limit",
  call_stub = "StubRoutines::_call_stub_return_address",
  body = "Method::_constMethod", bytecode = "ConstMethod", pool = "ConstMethod::_constants",
  bytecode_size = "ConstMethod::_code_size", name = "ConstMethod::_name_index",
  body_size = "ConstMethod::_constMethod_size",
  flags = "ConstMethod::_flags ConstMethod::_flags._flags",
  pool_items = "ConstantPool", class = "ConstantPool::_pool_holder", class_name = "Klass::_name",
  source = "InstanceKlass::_source_file_name_index ConstantPool::_source_file_name_index",
  text_size = "Symbol::_length", text = "Symbol::_body",
}

-- Code that has been on a stack is not freed and replaced within so many nanoseconds.
local LIFETIME = 1e9
local MOST_ROWS, LONGEST_NAME = 4096, 128

--- The tables say where their own columns are.
---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table<string, integer> # offsets of members, addresses of static ones, sizes of types
local function read_tables(process, file)
  local function exported(name) return process:read(file:symbol("gHotSpotVM" .. name) or 0) end
  local function text_at(address) return process:string(process:read(address), LONGEST_NAME) end
  local function each_row(kind, visit)
    local first, stride = exported(kind .. "s"), exported(kind .. "EntryArrayStride")
    local type_name = exported(kind .. "EntryTypeNameOffset")
    for i = 0, MOST_ROWS do
      local name = text_at(first + i * stride + type_name)
      if not name then
        break
      end
      visit(first + i * stride, name)
    end
  end
  local found, size = {}, exported "TypeEntrySizeOffset"
  each_row("Type", function(row, name) found[name] = process:read(row + size) end)

  local member = exported "StructEntryFieldNameOffset"
  local is_static = exported "StructEntryIsStaticOffset"
  local offset, address = exported "StructEntryOffsetOffset", exported "StructEntryAddressOffset"
  each_row("Struct", function(row, name)
    local column = process:read(row + is_static, 4) ~= 0 and address or offset
    found[("%s::%s"):format(name, text_at(row + member))] = process:read(row + column)
  end)
  return found
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
function vm.attach(process, file)
  if not file:symbol "gHotSpotVMStructs" then
    return nil, "this JVM is not HotSpot"
  end
  local found = read_tables(process, file)
  local version = process:read(found["Abstract_VM_Version::_vm_major_version"] or 0, 4)
  if version == 0 then
    return false -- it is still being loaded
  elseif not VERSIONS[version] then
    return nil, "this Java is not one of 11, 17, 21 and 25"
  end
  local c = { version = version, caller_sp_register = (vm.IS_X86 or version < 21) and 13 or 19 }
  for key, names in pairs(MEMBERS) do
    for name in names:gmatch "%S+" do
      c[key] = c[key] or found[name]
    end
    if not c[key] then
      return nil, ("this JVM does not describe %s"):format(names:match "%S+")
    end
  end
  return c
end

--- An address or a count: zero for what is too large to be one.
---@param process hookperf.Process
---@param address hookperf.Int
---@param size integer?
---@return integer
local function read(process, address, size)
  local word = process:read(address, size)
  return type(word) == "number" and word or 0
end

vm.read = read

--- What is known of the process, which is forgotten before its addresses can be used again.
---@param process hookperf.Process
---@param c table
---@return table
function vm.state_of(process, c)
  local state, now = process.state, hp.now()
  if now > (state.expiry or -1) then
    local queue = read(process, c.interpreter)
    local size = read(process, queue + c.codelets_end, 4)
    state.expiry, state.calls, state.methods = now + LIFETIME, {}, {}
    state.code_start, state.code_end = read(process, c.code_start), read(process, c.code_end)
    state.interpreter = read(process, queue + c.codelets)
    state.interpreter_end = state.interpreter + size
    state.call_stub = read(process, c.call_stub)
    if size == 0 or size ~= read(process, queue + c.codelets_room, 4) then
      state.expiry = -1 -- the interpreter is still being written
    end
  end
  return state
end

---@param state table
---@param pc hookperf.Int|false|nil
---@return boolean
function vm.is_generated(state, pc)
  return type(pc) == "number" and pc >= state.code_start and pc < state.code_end
end

return vm
