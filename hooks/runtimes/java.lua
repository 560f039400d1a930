-- HotSpot's interpreted, compiled and inlined methods, and their lines
local hp = require "hookperf"

local band, floor = bit.band, math.floor

local IS_X86 = hp.arch == "x86_64"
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

-- Below the frame pointer of an interpreted frame.
local CALLER_SP, METHOD, BYTECODE = 8, 24, IS_X86 and 64 or 72
-- The interpreter's registers, by their DWARF numbers.
local METHOD_REGISTER, BYTECODE_REGISTER = IS_X86 and 3 or 12, IS_X86 and 13 or 22

-- The second word of a frame has its kind, a check value, and a place in the code.
local INTERPRETED, COMPILED, STUB, KINDS = 0, 1, 2, 4
local PLACES, CHECKS = 2 ^ 24, 2 ^ 26
local NO_PLACE = PLACES - 1
-- The first word of a stub is the address of its name, or this.
local IN_THE_HEAP = 1

-- Code that has been on a stack is not freed and replaced within so many nanoseconds.
local LIFETIME = 1e9
local MOST_ROWS, LONGEST_NAME, LONGEST_POLL = 4096, 128, 4
local LARGEST_FRAME, LARGEST_STUB_FRAME, MOST_PUSHED, MOST_INLINED = 2 ^ 20, 8192, 32, 256

--- A piece of the code cache.
---@class java.Blob
---@field address integer
---@field name string
---@field code integer where its instructions start
---@field size integer of its frame, with the return address
---@field is_unframed boolean
---@field id integer? of its compilation, if it is a method

---@class java.Method
---@field symbol string
---@field file string?
---@field bytecode integer
---@field size integer of that
---@field lines string?
---@field check integer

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
local function attach(process, file)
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
  local c = { version = version, caller_sp_register = (IS_X86 or version < 21) and 13 or 19 }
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

--- What is known of the process, which is forgotten before its addresses can be used again.
---@param process hookperf.Process
---@param c table
---@return table
local function state_of(process, c)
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

-- Names and lines

--- HotSpot's UNSIGNED5. From 20 on, no byte of it is zero.
---@param c table
---@param bytes string
---@param at integer
---@return integer number
---@return integer next_at
local function unpack_number(c, bytes, at)
  local number, least = 0, c.version >= 20 and 1 or 0
  for i = 0, 4 do
    local byte = bytes:byte(at + i) or least
    number = number + (byte - least) * 64 ^ i
    if byte < 192 then
      return number, at + i + 1
    end
  end
  return number, at + 5
end

---@param number integer
---@return integer
local function unzigzag(number) return number % 2 == 0 and number / 2 or -(number + 1) / 2 end

--- The table has steps in the bytecode and in the lines, in no certain order.
---@param c table
---@param lines string
---@param place integer
---@return integer?
local function line_at(c, lines, place)
  local at, start, line, best_start, best_line = 1, 0, 0, -1, nil
  while (lines:byte(at) or 0) ~= 0 do
    local byte = lines:byte(at)
    local forward, down = floor(byte / 8), byte % 8
    at = at + 1
    if byte == 0xff then
      forward, at = unpack_number(c, lines, at)
      down, at = unpack_number(c, lines, at)
      forward, down = unzigzag(forward), unzigzag(down)
    end
    start, line = start + forward, line + down
    if start == place then
      return line
    elseif start < place and start >= best_start then
      best_start, best_line = start, line
    end
  end
  return best_line
end

--- Memory that has been freed meanwhile seldom looks like a name.
---@param text string?
---@return string?
local function if_printable(text) return text and not text:find "%c" and text or nil end

---@param process hookperf.Process
---@param c table
---@param symbol integer
---@return string?
local function text_of(process, c, symbol)
  local size = read(process, symbol + c.text_size, 2)
  return size > 0 and if_printable(process:bytes(symbol + c.text, size)) or nil
end

---@param process hookperf.Process
---@param c table
---@param address integer
---@return java.Method?
local function read_method(process, c, address)
  local body = read(process, address + c.body)
  local pool = read(process, body + c.pool)
  local class = read(process, pool + c.class)
  local function constant(index_at)
    return read(process, pool + c.pool_items + 8 * read(process, index_at, 2))
  end
  local name, class_name = constant(body + c.name), read(process, class + c.class_name)
  local own, owner = text_of(process, c, name), text_of(process, c, class_name)
  if not own or not owner then
    return nil
  end
  local source = text_of(process, c, constant((c.version == 11 and class or pool) + c.source))
  local bytecode, size = body + c.bytecode, read(process, body + c.bytecode_size, 2)
  local rest = 8 * read(process, body + c.body_size, 4) - c.bytecode - size
  local has_lines = read(process, body + c.flags, 1) % 2 == 1
  return {
    -- A hidden class, such as a lambda's, has its address in its name.
    symbol = ("%s.%s"):format(owner:gsub("[+/]0x%x+$", ""):gsub("/", "."), own),
    file = source and (owner:match "^.*/" or "") .. source,
    bytecode = bytecode,
    size = size,
    lines = has_lines and process:bytes(bytecode + size, rest) or nil,
    check = (name + 3 * class_name + body) / 8 % CHECKS,
  }
end

---@param process hookperf.Process
---@param c table
---@param address hookperf.Int?
---@return java.Method?
local function method_at(process, c, address)
  local methods = process.state.methods
  if type(address) == "number" and address % 8 == 0 then
    methods[address] = methods[address] or read_method(process, c, address)
    return methods[address]
  end
end

---@param c table
---@param method java.Method
---@param place integer
---@return hookperf.RuntimeFrame
local function frame_of(c, method, place)
  local line = method.lines and place ~= NO_PLACE and line_at(c, method.lines, math.max(place, 0))
  return { symbol = method.symbol, file = method.file, line = line or nil }
end

--- The compilers describe only calls and safepoints. Other code counts towards the next of those.
--- Their places ascend, unless the table has been overwritten, or the process has ended unread.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param place integer
---@return integer? offset among the method's scopes; zero if there is none, nil if it is unknown
---@return number place that it is for
local function scope_at(process, c, blob, place)
  local base = c.version < 25 and blob or read(process, blob + c.scopes)
  local first = read(process, blob + c.places, 4)
  local count = floor((read(process, blob + c.places_end, 4) - first) / c.place_size)
  local low, high = 1, count -- the first stands before all code, and the last after it
  local before, after = 0, read(process, blob + c.blob_size, 4)
  while low < high do
    local middle = floor((low + high) / 2)
    local described = read(process, base + first + middle * c.place_size + c.place_pc, 4)
    if described <= before or described > after then
      return nil, math.huge
    elseif described < place then
      low, before = middle + 1, described
    else
      high, after = middle, described
    end
  end
  local scope = base + first + low * c.place_size + c.place_scope
  if low < count and process:bytes(scope, 4) then
    return read(process, scope, 4), after
  end
  local is_native = process:string(read(process, blob + c.blob_name), 64) == "native nmethod"
  return is_native and 0 or nil, math.huge
end

--- A scope has that of its caller, the index of its method, and its place in the bytecode.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param place integer
---@return hookperf.RuntimeFrame[]?
local function describe_compiled(process, c, blob, place)
  local scopes, metadata = read(process, blob + c.scopes), read(process, blob + c.relocations, 4)
  if c.version < 25 then
    metadata = blob + metadata
  else
    scopes = scopes + read(process, blob + c.places_end, 4)
    metadata = read(process, blob + c.metadata) + metadata
  end
  local frames, scope = {}, place == NO_PLACE and 0 or scope_at(process, c, blob, place)
  if not scope then
    return nil
  end
  while scope ~= 0 and #frames < MOST_INLINED do
    local bytes = process:bytes(scopes + scope, 15) or ""
    local caller, at = unpack_number(c, bytes, 1)
    local index, place_at = unpack_number(c, bytes, at)
    local method = index > 0 and method_at(process, c, read(process, metadata + 8 * (index - 1)))
    if not method then
      return nil
    end
    frames[#frames + 1], scope = frame_of(c, method, unpack_number(c, bytes, place_at) - 1), caller
  end
  local own = not frames[1] and method_at(process, c, read(process, blob + c.method))
  return frames[1] and frames or own and { frame_of(c, own, place == 0 and 0 or NO_PLACE) } or nil
end

---@param process hookperf.Process
---@param c table
---@param address integer
---@param rest integer
---@return hookperf.RuntimeFrame[]?
local function describe(process, c, address, rest)
  local kind, place = rest % KINDS, floor(rest / KINDS) % PLACES
  if kind == COMPILED then
    return describe_compiled(process, c, address, place)
  elseif kind == STUB then
    local name = address == IN_THE_HEAP and "frames in the heap"
      or if_printable(process:string(address))
    return name and { { symbol = ("[%s]"):format(name) } }
  end
  local method = method_at(process, c, address)
  return method and { frame_of(c, method, place) }
end

-- Frames

---@param kind integer
---@param check integer
---@param place integer
---@return integer
local function pack(kind, check, place) return (check % CHECKS * PLACES + place) * KINDS + kind end

--- A heap's map has a byte for each segment, which says how far back to look for its block's start.
---@param process hookperf.Process
---@param c table
---@param pc integer
---@return integer?
local function find_blob(process, c, pc)
  local heaps = read(process, c.heaps)
  for i = 0, math.min(read(process, heaps, 4), 8) - 1 do
    local heap = read(process, read(process, heaps + c.items) + 8 * i)
    local low = read(process, heap + c.heap_memory + c.low)
    if pc >= low and pc < read(process, heap + c.heap_memory + c.high) then
      local unit = 2 ^ read(process, heap + c.heap_shift, 1)
      local map, segment = read(process, heap + c.heap_map + c.low), floor((pc - low) / unit)
      for _ = 1, 4096 do
        local back = read(process, map + segment, 1)
        if back == 0 or back == 0xff then
          local block = low + segment * unit
          local is_used = back == 0 and read(process, block + c.is_used, 1) == 1
          return is_used and block + c.block_size or nil
        end
        segment = segment - back
      end
    end
  end
end

--- Up to 21, a blob has the addresses of its parts; later, their offsets.
---@param process hookperf.Process
---@param c table
---@param blob integer
---@param member integer
---@return integer
local function part_of(process, c, blob, member)
  return c.version < 25 and read(process, blob + member) or blob + read(process, blob + member, 4)
end

---@param process hookperf.Process
---@param c table
---@param pc integer
---@return java.Blob?
local function blob_at(process, c, pc)
  local address = find_blob(process, c, pc)
  local name = address and process:string(read(process, address + c.blob_name), 64)
  if not address or not name or pc > address + read(process, address + c.blob_size, 4) then
    return nil
  end
  local size = 8 * read(process, address + c.frame_size, 4)
  return {
    address = address,
    name = name,
    code = part_of(process, c, address, c.blob_code),
    size = size < LARGEST_FRAME and size or 0,
    is_unframed = IS_X86 and (name:find "unwind_exception" or name:find "slow_subtype") ~= nil,
    id = name:find "nmethod$" and read(process, address + c.compile_id, 4) or nil,
  }
end

--- The two words of a frame in a blob.
---@param process hookperf.Process
---@param c table
---@param blob java.Blob
---@param pc hookperf.Int?
---@return integer, integer
local function words_of(process, c, blob, pc)
  if not blob.id then
    return read(process, blob.address + c.blob_name), STUB
  end
  local place = type(pc) == "number" and pc - blob.code or -1
  return blob.address, pack(COMPILED, blob.id, place >= 0 and place < PLACES and place or NO_PLACE)
end

---@param state table
---@param pc hookperf.Int|false|nil
---@return boolean
local function is_generated(state, pc)
  return type(pc) == "number" and pc >= state.code_start and pc < state.code_end
end

--- Whether Java's code may have left that return address. The interpreter makes up its own.
---@param process hookperf.Process
---@param pc any
---@return boolean
local function follows_call(process, pc)
  local state = process.state
  if not is_generated(state, pc) then
    return false
  elseif pc >= state.interpreter and pc < state.interpreter_end or pc == state.call_stub then
    return true
  elseif IS_X86 then
    return read(process, pc - 5, 1) == 0xe8 or band(read(process, pc - 2, 2), 0xf8ff) == 0xd0ff
  end
  local call = read(process, pc - 4, 4)
  return floor(call / 2 ^ 26) == 0x25 or floor(call / 2 ^ 10) == 0x358fc0 -- bl, blr
end

--- The caller of a frame that ends at `top` with a frame pointer and a return address.
---@param thread hookperf.RuntimeThread
---@param top hookperf.Int
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
local function leave(thread, top)
  return thread:stack(top - 8) or false, top, thread:stack(top - 16)
end

--- The caller of code that has not saved its frame pointer, and has taken so many bytes of stack.
---@param thread hookperf.RuntimeThread
---@param taken integer
---@return hookperf.Int|false pc, hookperf.Int sp, hookperf.Int fp
local function leave_early(thread, taken)
  local sp = thread.sp + taken
  if IS_X86 then
    return thread:stack(sp) or false, sp + 8, thread.fp
  end
  return thread.link or false, sp, thread.fp
end

--- The caller of a frame of that size, which may have pushed a few more words for a while.
---@param thread hookperf.RuntimeThread
---@param size integer
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
local function leave_by_size(thread, size)
  for top = thread.sp + size, thread.sp + size + MOST_PUSHED, 8 do
    if follows_call(thread.process, thread:stack(top - 8)) then
      return leave(thread, top)
    end
  end
  return false
end

--- The caller of a stub that has a frame pointer, if that is Java's code.
---@param thread hookperf.RuntimeThread
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
local function leave_by_frame_pointer(thread)
  local fp = thread.fp
  if fp < thread.sp or fp > thread.sp + LARGEST_STUB_FRAME then
    return false
  end
  -- The barrier at a method's entry pushes a mark first.
  local top = fp + (thread:stack(fp + 8) == -1ULL and 24 or 16)
  local pc = thread:stack(top - 8)
  return follows_call(thread.process, pc) and pc or false, top, thread:stack(fp)
end

--- How many bytes of stack the instructions of a prologue have taken.
---@param process hookperf.Process
---@param start integer
---@param pc integer
---@return integer
local function taken_between(process, start, pc)
  local taken = 0
  while start < pc do
    local word, length = read(process, start, 4), 4
    if not IS_X86 then
      if floor(word / 2 ^ 23) == 0x1a2 and word % 1024 == 0x3ff then -- sub sp, sp, #n
        taken = taken + floor(word / 1024) % 4096 * 4096 ^ (floor(word / 2 ^ 22) % 2)
      elseif word == 0xa9bf7bfd then -- stp fp, lr, [sp, #-16]!
        taken = taken + 16
      end
    elseif word % 2 ^ 24 == 0xec8348 then -- sub $n, %rsp
      return taken + floor(word / 2 ^ 24)
    elseif word % 2 ^ 24 == 0xec8148 then
      return taken + read(process, start + 3, 4)
    elseif word % 2 ^ 24 == 0x248489 then -- mov %eax, -n(%rsp), which probes the stack
      length = 7
    else
      taken, length = taken + (word % 256 == 0x55 and 8 or 0), 1 -- push %rbp
    end
    start = start + length
  end
  return taken
end

-- What may follow `pop %rbp`: the poll for a safepoint, as it is now or was in 11, and `ret`.
local X86_RETURNS = {
  "^\xc3", "^\x49\x3b\xa7....\x0f\x87....\xc3", "^\x49\x3b\x67.\x0f\x87....\xc3",
  "^\x0f\x87....\xc3", "^\x4d\x8b\x97....\x41\x85\x02\xc3", "^\x4d\x8b\x57.\x41\x85\x02\xc3",
  "^\x41\x85\x02\xc3",
}

--- How many bytes are left of a frame whose method is about to return; nil if it is not.
---@param process hookperf.Process
---@param pc integer
---@return integer?
local function left_in_epilogue(process, pc)
  if IS_X86 then
    local code = process:bytes(pc, 16) or ""
    for _, pattern in ipairs(X86_RETURNS) do
      if code:find(pattern) then
        return 0
      end
    end
    return code:byte() == 0x5d and 16 or nil -- pop %rbp
  elseif read(process, pc, 4) == 0xa8c17bfd then -- ldp fp, lr, [sp], #16
    return 16
  end
  for at = pc, pc + 12, 4 do
    local word = read(process, at, 4)
    if word == 0xd65f03c0 then -- ret
      return 0
    elseif word % 1024 == 0x3ff and floor(word / 2 ^ 24) == 0x91 then -- add sp, sp, #n
      return nil
    elseif word == 0xa8c17bfd or floor(word / 2 ^ 26) % 32 == 5 then -- that ldp, b or bl
      return nil
    end
  end
end

--- For a method that was interrupted, perhaps with only a part of its frame.
---@param thread hookperf.RuntimeThread
---@param c table
---@param blob java.Blob
local function step_compiled_leaf(thread, c, blob)
  local process, address = thread.process, blob.address
  local pc = thread.pc --[[@as integer]]
  local entry = c.version < 25 and read(process, address + c.entry)
    or blob.code + read(process, address + c.entry, 2)
  local complete = blob.code + read(process, address + c.complete, 2)
  local osr_entry = read(process, address + c.osr_entry)
  if osr_entry > complete and pc >= osr_entry and pc < osr_entry + 32 then
    local taken = taken_between(process, osr_entry, pc)
    entry, complete = osr_entry, taken + (IS_X86 and 8 or 0) < blob.size and pc + 1 or 0
  end
  if blob.size == 0 or pc < complete then
    local taken = blob.size > 0 and taken_between(process, entry, math.min(pc, entry + 256)) or 0
    local caller, sp, fp = leave_early(thread, taken)
    thread:frame(words_of(process, c, blob, blob.code))
    -- Under -XX:+PreserveFramePointer and in the wrapper of a native method, it is its own by now.
    return caller, sp, fp == sp - 16 and thread:stack(fp) or fp
  end
  thread:frame(words_of(process, c, blob, pc + 1))
  local left = left_in_epilogue(process, pc)
  if left == 0 then
    return leave_early(thread, 0)
  end
  return leave_by_size(thread, left or blob.size)
end

--- An adapter moves the arguments, and with them the return address and the stack pointer.
---@param thread hookperf.RuntimeThread
---@param c table
local function leave_adapter(thread, c)
  local process, pc, sp, fp = thread.process, leave_early(thread, 0)
  pc = follows_call(process, pc) and pc or thread:register(0)
  local caller = follows_call(process, pc) and blob_at(process, c, pc --[[@as integer]])
  if not caller or not caller.id then
    return caller and pc or false, sp, fp
  end
  for _, start in ipairs { thread:register(c.caller_sp_register), sp, thread.sp } do
    local is_near = start >= thread.sp and start < thread.sp + LARGEST_STUB_FRAME
    if is_near and follows_call(process, thread:stack(start + caller.size - 8)) then
      return pc, start, fp
    end
  end
  return false
end

--- For the stubs that push a few words, and have no frame pointer.
---@param thread hookperf.RuntimeThread
---@return hookperf.Int|false pc, hookperf.Int? sp, hookperf.Int? fp
local function leave_unframed(thread)
  for sp = thread.sp, thread.sp + 3 * MOST_PUSHED, 8 do
    if follows_call(thread.process, thread:stack(sp)) then
      return thread:stack(sp) or false, sp + 8, thread.fp
    end
  end
  return false
end

--- Stubs are written by hand. Most have a frame pointer, or no frame at all.
---@param thread hookperf.RuntimeThread
---@param c table
---@param blob java.Blob
local function step_stub_leaf(thread, c, blob)
  local process, pc, sp, fp = thread.process, leave_early(thread, 0)
  thread:frame(words_of(process, c, blob))
  if blob.name:find "I2C" then
    return leave_adapter(thread, c)
  elseif blob.is_unframed then
    return leave_unframed(thread)
  end
  local has_saved_link = not IS_X86 and fp >= sp and fp < sp + 1024 and thread:stack(fp + 8) == pc
  if blob.name:find "^flush_icache" or follows_call(process, pc) and not has_saved_link then
    return pc, sp, fp
  elseif thread:stack(thread.sp) == fp and follows_call(process, thread:stack(thread.sp + 8)) then
    return leave(thread, thread.sp + 16)
  end
  local caller, top, saved = leave_by_frame_pointer(thread)
  if caller or blob.size == 0 then
    return caller, top, saved
  end
  return leave_by_size(thread, blob.size)
end

--- Where the interpreter's entries to methods begin, and where each has set its frame pointer.
---@param process hookperf.Process
---@param c table
---@return { start: integer, framed: integer }[]
local function find_entries(process, c)
  local state, entries = process.state, {}
  local enter = IS_X86 and "\x55\x48\x8b\xec" or "\xfd[\x03\x43\x83\xc3][\x01\x02]\x91"
  local at = state.interpreter
  for _ = 1, 1024 do
    local size = read(process, at + c.codelet_size, 4)
    if at >= state.interpreter_end or size == 0 then
      break
    elseif (process:string(read(process, at + c.codelet_name)) or ""):find "^method entry" then
      local _, last = (process:bytes(at, size) or ""):find(enter)
      entries[#entries + 1] = { start = at, framed = at + (last or size) }
    end
    at = at + size
  end
  return entries
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param address hookperf.Int?
---@param bytecode hookperf.Int? the address of the present one; nil for the first
---@return boolean
local function add_interpreted(thread, c, address, bytecode)
  local method = method_at(thread.process, c, address)
  if not method then
    return false
  end
  bytecode = bytecode or method.bytecode
  local place = type(bytecode) == "number" and bytecode - method.bytecode or -1
  place = place >= 0 and place < method.size and place or NO_PLACE
  thread:frame(address --[[@as integer]], pack(INTERPRETED, method.check, place))
  return true
end

--- An interpreted method extends its caller's frame for its locals, and remembers how that was.
---@param thread hookperf.RuntimeThread
---@param c table
---@param bytecode hookperf.Int?
local function step_interpreted(thread, c, bytecode)
  local fp = thread.fp
  local sp = add_interpreted(thread, c, thread:stack(fp - METHOD), bytecode)
    and thread:stack(fp - CALLER_SP)
  return sp and thread:stack(fp + 8) or false, sp or nil, thread:stack(fp)
end

---@param thread hookperf.RuntimeThread
---@param c table
local function step_interpreted_leaf(thread, c)
  local process, pc, fp = thread.process, thread.pc, thread.fp
  local state = process.state
  state.entries = state.entries or find_entries(process, c)
  for _, entry in ipairs(state.entries) do
    local is_framed = pc >= entry.framed
    local is_unfinished = not is_framed or fp - thread.sp < BYTECODE + 8
    if pc >= entry.start and pc < entry.framed + 256 and is_unfinished then
      local caller = is_framed and thread:stack(fp + 8) or leave_early(thread, 0)
      if IS_X86 and not follows_call(process, caller) then
        caller = thread:register(0) -- while it makes room for the locals
      end
      local sp = is_framed and fp > thread.sp and IS_X86 and thread:stack(fp - CALLER_SP)
        or thread:register(c.caller_sp_register)
      return add_interpreted(thread, c, thread:register(METHOD_REGISTER)) and caller,
        sp,
        is_framed and thread:stack(fp) or fp
    end
  end
  -- The frame is told where the method is only before a call.
  local method = method_at(process, c, thread:stack(fp - METHOD))
  local bytecode = thread:register(BYTECODE_REGISTER)
  local is_current = method
    and bytecode >= method.bytecode
    and bytecode < method.bytecode + method.size
  return step_interpreted(thread, c, is_current and bytecode or thread:stack(fp - BYTECODE))
end

--- What holds for each frame that returns to an address.
---@param process hookperf.Process
---@param c table
---@param pc integer
---@return { blob: java.Blob, a: integer, b: integer, original_pc: integer? }?
local function read_call(process, c, pc)
  local blob = blob_at(process, c, pc)
  if not blob then
    return nil
  end
  local call, address = { blob = blob }, blob.address
  local is_entering = pc <= blob.code + read(process, address + c.complete, 2)
  call.a, call.b = words_of(process, c, blob, is_entering and blob.code or pc)
  -- A virtual thread that resumes gets its outer frames back only as it returns to them.
  if not blob.id and blob.name:find "continuation" and not follows_call(process, pc) then
    call.a = IN_THE_HEAP
  end
  -- A frame whose code has become invalid is made to return to a handler.
  local function is_at(handler) return pc == part_of(process, c, address, handler) end
  if blob.id and (is_at(c.deopt) or is_at(c.deopt_of_handle)) then
    call.original_pc = read(process, address + c.original_pc, 4)
  elseif blob.name == "nmethod" and not follows_call(process, pc) then
    -- Unless it is a safepoint, which a signal may have stepped over, the code has been replaced.
    local _, described = scope_at(process, c, address, pc - blob.code - LONGEST_POLL)
    return described <= pc - blob.code and call or nil
  end
  return call
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param state table
local function step_call(thread, c, state)
  local process, pc = thread.process, thread.pc
  local call = state.calls[pc] or read_call(process, c, pc --[[@as integer]])
  if not call then
    return false
  end
  local blob = call.blob
  state.calls[pc] = call
  if call.original_pc then
    thread:frame(words_of(process, c, blob, thread:stack(thread.sp + call.original_pc)))
  else
    thread:frame(call.a, call.b)
  end
  if blob.size > 0 then
    local caller, sp, fp = leave(thread, thread.sp + blob.size)
    if is_generated(state, caller) then
      return caller, sp, fp
    end
  end
  if blob.name == "nmethod" then
    return leave_by_size(thread, blob.size)
  elseif blob.name:find "^[Uu]pcall" then -- which only native code calls
    return leave(thread, thread.fp + 16)
  end
  return (blob.is_unframed and leave_unframed or leave_by_frame_pointer)(thread)
end

---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int|false|nil pc, hookperf.Int? sp, hookperf.Int? fp
local function step(thread, c)
  local process, pc = thread.process, thread.pc
  local state = state_of(process, c)
  if not is_generated(state, pc) then
    return nil
  elseif pc == state.call_stub then -- native code has called Java
    return leave(thread, thread.fp + 16)
  elseif pc >= state.interpreter and pc < state.interpreter_end then
    if thread.is_in_call then
      return step_interpreted(thread, c, thread:stack(thread.fp - BYTECODE))
    end
    return step_interpreted_leaf(thread, c)
  elseif thread.is_in_call then
    return step_call(thread, c, state)
  end
  local blob = blob_at(process, c, pc --[[@as integer]])
  if not blob then
    return false
  end
  return (blob.id and step_compiled_leaf or step_stub_leaf)(thread, c, blob)
end

hp.runtime {
  name = "java",
  files = { "libjvm.so" },
  attach = attach,
  step = step,
  describe = describe,
}
