-- PHP's functions and lines, from 8.1 on
local hp = require "hookperf"

local band, floor = bit.band, math.floor

--- By the number of the modules' interface: where the executor has the running frame, and where a
--- function has its instructions and its file.
local LAYOUTS = {
  [20210902] = { frame = 488, count = 68, code = 72, file = 144 }, -- 8.1
  [20220829] = { frame = 488, count = 80, code = 88, file = 152 },
  [20230831] = { frame = 488, count = 76, code = 80, file = 144 },
  [20240924] = { frame = 488, count = 96, code = 104, file = 168 },
  [20250925] = { frame = 512, count = 96, code = 104, file = 168 }, -- 8.5
}

-- The rest is the same in all. These are of zend_compile.h: a frame, a function, an instruction.
local INSTRUCTION, FUNCTION, THIS, CALL_INFO, PREVIOUS, IS_TOP = 0, 24, 32, 40, 48, 0x20000
local FLAGS, NAME, SCOPE, FIRST_LINE_AFTER_FILE, INTERNAL = 4, 8, 16, 8, 1
local IS_TRAMPOLINE, IS_CLOSURE, IS_MADE_FROM_FUNCTION = 0x40000, 0x400000, 0x800000
local INSTRUCTION_SIZE, LINE = 32, 24
local HASH, LENGTH, TEXT, CLASS_NAME = 8, 16, 24, 8
local GENERATOR_FRAME, DELEGATE, PLACEHOLDER = 56, 152, 184
local MODULE_NAME, RESOURCES_THREAD, THREAD_SIZE = 32, 16, 4096

-- GCC's builds hold the frame and its instruction in registers, and seldom store the latter.
local FRAME_REGISTER, INSTRUCTION_REGISTER = 14, 15
if jit.arch == "arm64" then
  FRAME_REGISTER, INSTRUCTION_REGISTER = 27, 28
end

-- A frame is an address with one of these added, and then a check, a first line and a line. A
-- closure or a file's code is soon freed, so it goes by the name of its file.
local NAMED, TOP_LEVEL, CLOSURE, KINDS = 0, 1, 2, 4
local CHECKS, LINES = 8191, 2 ^ 20
local MOST_DELEGATES, MOST_SEEN, LONGEST_TEXT = 100, 50000, 4096

--- Reads the start of an x86-64 function: some pushes, and then a subtraction from the pointer.
---@param code string
---@return integer? size of its frame, without the return address
---@return integer? distance from that down to the caller's frame pointer, if that is saved
local function frame_of(code)
  local rest, pushed, frame_pointer = code:gsub("^\xf3\x0f\x1e\xfa", ""), 0, nil -- endbr64
  while rest:find "^A?[P-W]" do
    pushed = pushed + 8
    frame_pointer = rest:find "^U" and pushed or frame_pointer
    rest = rest:gsub("^A?.", ""):gsub("^\x48\x89\xe5", "") -- mov %rsp, %rbp
  end
  local low, high = rest:match "^\x48\x81\xec(.)(.)%z%z"
  low = low or rest:match "^\x48\x83\xec(.)"
  return low and pushed + low:byte() + 256 * (high and high:byte() or 0), frame_pointer
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
local function attach(process, file)
  local modules, execute = file:symbol "module_registry", file:symbol "execute_ex"
  if not modules or not execute then
    return nil -- the program leaves the work to libphp
  end
  local core = process:read(process:read(modules + 16)) -- the first entry of a hash table
  local interface = process:read(core + 4, 4)
  if process:string(process:read(core + MODULE_NAME)) ~= "Core" then
    return false, "this PHP has not started"
  elseif not LAYOUTS[interface] then
    return nil, "this PHP is not one of 8.1 to 8.5"
  end

  local c = { execute = execute, globals = file:symbol "executor_globals", locals = 0 }
  c.locals_size, c.start, c.data = 0, file.base, modules
  if jit.arch == "x64" then
    c.frame_size, c.frame_pointer = frame_of(process:bytes(execute, 32) or "")
  end
  for name, offset in pairs(LAYOUTS[interface]) do
    c[name] = offset
  end
  local offset = file:symbol "executor_globals_offset"
  if offset then -- a thread-safe build, which has them among each thread's resources
    c.globals = process:read(offset)
    c.locals, c.locals_size =
      file:thread_local(file:symbol "_tsrm_ls_cache" and "_tsrm_ls_cache" or 0)
  end
  if not c.globals or not c.locals then
    return nil, "this PHP is laid out in an unknown way"
  end
  return c
end

--- A stripped build does not say which of its thread-local variables points to the resources. But
--- those name their thread, which the C library describes at its pointer or just below.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int
local function find_resources(thread, c)
  local first = thread:thread_local(c.locals)
  for offset = first ~= 0 and c.locals_size - c.locals_size % 8 - 8 or -1, 0, -8 do
    local resources = thread:read(first + offset)
    if resources ~= 0 then
      local distance = thread.pointer - thread:read(resources + RESOURCES_THREAD)
      if distance >= 0 and distance < THREAD_SIZE and resources ~= thread.pointer then
        return resources
      end
    end
  end
  return 0
end

--- Each request uses the same addresses again, so a frame also says what was there. Zero says that
--- the kernel could not tell: opcache's pages are not in a worker until it has touched them.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param text hookperf.Int
---@return hookperf.Int
local function check_of_text(memory, text)
  local length = memory:read(text + LENGTH, 4)
  return length ~= 0 and (memory:read(text + HASH, 4) + length) % CHECKS + 1 or 0
end

---@param memory hookperf.Process|hookperf.RuntimeThread
---@param c table
---@param fn hookperf.Int
---@return hookperf.Int
local function check_of_function(memory, c, fn)
  local name = check_of_text(memory, memory:read(fn + NAME))
  local is_internal = memory:read(fn, 1) == INTERNAL
  local file = is_internal and 1 or check_of_text(memory, memory:read(fn + c.file))
  if name == 0 or file == 0 then
    return 0
  end
  return (name + 31 * file + memory:read(fn + SCOPE, 4)) % CHECKS + 1
end

--- The first line and the present one, as one number.
---@param thread hookperf.RuntimeThread
---@param c table
---@param frame hookperf.Int
---@param fn hookperf.Int
---@return hookperf.Int
local function lines_of(thread, c, frame, fn)
  local first = thread:read(fn + c.file + FIRST_LINE_AFTER_FILE, 4)
  local code, size = thread:read(fn + c.code), thread:read(fn + c.count, 4) * INSTRUCTION_SIZE
  local place = thread:register(INSTRUCTION_REGISTER) - code
  if thread:register(FRAME_REGISTER) ~= frame or place < 0 or place >= size then
    place = thread:read(frame + INSTRUCTION) - code
  end
  local line = place >= 0 and place < size and thread:read(code + place + LINE, 4) or first
  return first % LINES * LINES + (line < LINES and line or 0)
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param frame hookperf.Int
---@return boolean is_compiled from PHP
local function add_frame(thread, c, frame)
  local fn = thread:read(frame + FUNCTION)
  local flags, has_name = thread:read(fn + FLAGS, 4), thread:read(fn + NAME) ~= 0
  local is_compiled = thread:read(fn, 1) > INTERNAL
  local lines = is_compiled and lines_of(thread, c, frame, fn) or 0
  local is_closure = band(flags, IS_CLOSURE + IS_MADE_FROM_FUNCTION) == IS_CLOSURE
  if is_compiled and (is_closure or not has_name) then
    local file = thread:read(fn + c.file)
    local kind = has_name and CLOSURE or TOP_LEVEL
    thread:frame(file + kind, check_of_text(thread, file) * LINES * LINES + lines)
  elseif has_name and band(flags, IS_TRAMPOLINE) == 0 then
    thread:frame(fn + NAMED, check_of_function(thread, c, fn) * LINES * LINES + lines)
  end
  return is_compiled
end

--- One empty frame stands for all the generators that wait in a `yield from`. It is a part of the
--- outermost, and each points to the next.
---@param thread hookperf.RuntimeThread
---@param c table
---@param outermost hookperf.Int
local function add_generators(thread, c, outermost)
  local count, generator = 0, thread:read(outermost + DELEGATE)
  while generator ~= 0 and count < MOST_DELEGATES do
    count, generator = count + 1, thread:read(generator + DELEGATE)
  end
  for depth = count - 1, 0, -1 do
    local waiting = outermost
    for _ = 1, depth do
      waiting = thread:read(waiting + DELEGATE)
    end
    add_frame(thread, c, thread:read(waiting + GENERATOR_FRAME))
  end
end

---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local resources = c.locals ~= 0 and find_resources(thread, c) or 0
  if c.locals ~= 0 and resources == 0 then
    return
  end
  local frame = thread:read(resources + c.globals + c.frame)
  while frame ~= 0 do
    if thread:read(frame + THIS) == frame - PLACEHOLDER then
      add_generators(thread, c, frame - PLACEHOLDER)
    elseif add_frame(thread, c, frame) and band(thread:read(frame + CALL_INFO, 4), IS_TOP) ~= 0 then
      thread:entered(c.execute)
    end
    frame = thread:read(frame + PREVIOUS)
  end
end

--- Whether the instruction before an address calls through a variable, a register or the address in
--- one, as all calls of the interpreter do.
---@param thread hookperf.RuntimeThread
---@param address hookperf.Int
---@return boolean
local function follows_dispatch(thread, address)
  return thread:read(address - 6, 2) == 0x15ff
    or band(thread:read(address - 2, 2), 0x38ff) == 0x10ff
end

--- The JIT's code has no unwind tables. The interpreter jumps to it, so it runs in that frame.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  local top = thread.sp + (c.frame_size or 0)
  local caller = c.frame_size and thread:stack(top) or 0
  if caller > c.start and caller < c.data and follows_dispatch(thread, caller) then
    return caller, top + 8, c.frame_pointer and thread:stack(top - c.frame_pointer)
  end
end

--- Up to a NUL, after which the name of an anonymous class goes on.
---@param process hookperf.Process
---@param text hookperf.Int
---@return string?
local function text_of(process, text)
  local length = process:read(text + LENGTH)
  local bytes = length > 0 and length <= LONGEST_TEXT and process:bytes(text + TEXT, length)
  return bytes and bytes:match "^%Z+" or nil
end

---@param process hookperf.Process
---@param c table
---@param fn integer
---@return { symbol: string, file: string?, first: integer, check: integer }?
local function read_function(process, c, fn)
  local name, scope = text_of(process, process:read(fn + NAME)), process:read(fn + SCOPE)
  local class = text_of(process, process:read(scope + CLASS_NAME))
  local is_compiled = process:read(fn, 1) > INTERNAL
  if not name or scope ~= 0 and not class then
    return nil
  end
  return {
    symbol = class and class .. "::" .. name or name,
    file = is_compiled and text_of(process, process:read(fn + c.file)) or nil,
    first = is_compiled and process:read(fn + c.file + FIRST_LINE_AFTER_FILE, 4) % LINES or 0,
    check = check_of_function(process, c, fn),
  }
end

---@param process hookperf.Process
---@param _ table
---@param text integer
---@return { file: string, check: integer }?
local function read_file(process, _, text)
  local file = text_of(process, text)
  return file and { file = file, check = check_of_text(process, text) }
end

--- Without opcache, a request's functions end with it, often before they are asked about. But equal
--- requests put them at equal addresses, in all the forks that share `c`. So whatever is found at
--- an address is kept, even if it is not what was wanted.
---@param process hookperf.Process
---@param c table
---@param read fun(process: hookperf.Process, c: table, address: integer): table?
---@param address integer
---@param check integer
---@return table?
local function recall(process, c, read, address, check)
  local present = read(process, c, address)
  if (c.seen_count or MOST_SEEN) == MOST_SEEN then
    c.seen, c.seen_count = { [read_function] = {}, [read_file] = {} }, 0
  end
  local seen = c.seen[read]
  if present then
    local key = ("%x %x"):format(address, present.check)
    seen[key], c.seen_count = present, c.seen_count + (seen[key] and 0 or 1)
  end
  return check == 0 and present or seen[("%x %x"):format(address, check)]
end

---@param process hookperf.Process
---@param c table
---@param a hookperf.Int
---@param b hookperf.Int
---@return string?, string?, integer?
local function describe(process, c, a, b)
  if type(a) ~= "number" or type(b) ~= "number" then
    return nil
  end
  local kind, first, line = a % KINDS, floor(b / LINES) % LINES, b % LINES
  local read = kind == NAMED and read_function or read_file
  local found = recall(process, c, read, a - kind, floor(b / LINES / LINES))
  if kind == TOP_LEVEL then
    return "{main}", found and found.file, found and line
  elseif found and kind == CLOSURE then
    return ("{closure:%s:%d}"):format(found.file:match "[^/]*$", first), found.file, line
  elseif found and found.first == first then
    return found.symbol, found.file, line
  end
end

hp.runtime {
  name = "php",
  files = { "php*", "libphp*", "mod_php*", "lsphp*", "frankenphp*" },
  attach = attach,
  walk = walk,
  step = step,
  describe = describe,
}
