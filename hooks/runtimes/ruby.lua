-- Ruby's methods, blocks and lines, from 3.1 on. The names are those of the backtraces of 3.4.
local hp = require "hookperf"

local band, floor = bit.band, math.floor

local IS_X86 = jit.arch == "x64"

--- What differs between the versions, by ten times their number.
local LAYOUTS = {
  [31] = { frame_size = 64, lines = 120 },
  [32] = { frame_size = 64, lines = 112 },
  [33] = { frame_size = 56, lines = 112 },
  [34] = { frame_size = 56, lines = 112 },
  [40] = { frame_size = 56, lines = 112 },
}

-- The rest is the same in all. These are of vm_core.h: an execution context and its control frames.
local STACK, STACK_WORDS, FRAME, TAG, THREAD, THREAD_CONTEXT = 0, 8, 16, 24, 48, 48
local PC, ISEQ, ENVIRONMENT = 0, 16, 32
local IS_LOCAL, IS_FINISH, IS_NATIVE = 2, 32, 128
local MAGIC, C_FUNCTION, DUMMY = 0x7fff0001, 0x55550001, 0x79990001
local TAG_RESULT, NIL = 8, 4
-- An instruction sequence and its body.
local BODY, SIZE, CODE, PATH, BASE_LABEL, LABEL = 16, 4, 8, 64, 72, 80
-- A method's entry and its definition, from method.h.
local DEFINITION, OWNER, METHOD_ISEQ, ORIGINAL_ID = 16, 32, 8, 32
-- The flags of an object have its type, and for an internal one its kind.
local CLASS_OF, TYPE, T_CLASS, T_STRING, T_ARRAY, EMBEDDING = 8, 0x1f, 2, 5, 7, 0x2000
local KIND, AN_SVAR, A_METHOD, AN_ISEQ = 0xf01f, 0x201a, 0x601a, 0x701a

-- A frame is an object's address with a check, and the low part of its method's with a place.
local CHECKS, NEAR, PLACES = 251, 2 ^ 33, 2 ^ 20
local ADDRESS = 6 -- bytes, which always fit in a number
local MOST_NESTING, MOST_MEMBERS, LONGEST_TEXT = 32, 1000, 4096

---@param process hookperf.Process
---@param object hookperf.Int
---@param mask integer
---@return integer
local function flags_of(process, object, mask) return band(process:read(object, 4), mask) end

---@param process hookperf.Process
---@param c table
---@param object hookperf.Int
---@return string?
local function text_of(process, c, object)
  if flags_of(process, object, TYPE) ~= T_STRING then
    return nil
  end
  local is_embedded, length = flags_of(process, object, EMBEDDING) == 0, process:read(object + 16)
  if is_embedded and c.version == 31 then
    return process:bytes(object + 16, flags_of(process, object, 0x7c000) / 0x4000)
  end
  local start = is_embedded and object + 24 or process:read(object + 24)
  return length <= LONGEST_TEXT and process:bytes(start, length) or nil
end

---@param process hookperf.Process
---@param array hookperf.Int
---@param index hookperf.Int
---@return hookperf.Int
local function item_of(process, array, index)
  if flags_of(process, array, TYPE) ~= T_ARRAY then
    return 0
  end
  local is_embedded = flags_of(process, array, EMBEDDING) ~= 0
  return process:read((is_embedded and array + 16 or process:read(array + 32)) + 8 * index)
end

--- The table of symbols is an array of arrays, each with 512 pairs of a string and a symbol.
---@param process hookperf.Process
---@param c table
---@param id hookperf.Int
---@return string?
local function name_of_id(process, c, id)
  if type(id) ~= "number" then
    return nil
  end
  local serial = id < 512 and id or floor(id / 16) -- an operator has no bits for its scope
  local pairs_of = item_of(process, process:read(c.symbols + 16), floor(serial / 512))
  return text_of(process, c, item_of(process, pairs_of, serial % 512 * 2))
end

--- A stripped build does not say where that table is, but it lies among the data before `anchor`.
---@param process hookperf.Process
---@param c table
---@param anchor integer
---@return integer?
local function find_symbols(process, c, anchor)
  for address = anchor, anchor - 2 ^ 18, -8 do
    local count = process:read(address)
    if count > 256 and count < 2 ^ 28 then
      if name_of_id(process, { symbols = address, version = c.version }, ("+"):byte()) == "+" then
        return address
      end
    end
  end
end

--- From 3.3 on, a class has members for its name and for the object that it is the singleton of.
--- Those move with each version, so Object shows where they are.
---@param process hookperf.Process
---@param c table
---@param object hookperf.Int the class Object
local function find_class_members(process, c, object)
  for offset = 152, 24, -8 do
    if text_of(process, c, process:read(object + offset)) == "Object" then
      c.class_name = offset
    elseif process:read(process:read(object + CLASS_OF) + offset) == object then
      c.attached = offset
    end
  end
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
local function attach(process, file)
  local numbers, object = file:symbol "ruby_api_version", file:symbol "rb_cObject"
  if not numbers or not object then
    return nil -- the program leaves the work to libruby
  end
  local version = process:read(numbers, 4) * 10 + process:read(numbers + 4, 4)
  local layout = LAYOUTS[version]
  if flags_of(process, process:read(file:symbol "rb_cRange" or object), TYPE) ~= T_CLASS then
    return false -- by that class, it has made all that is needed here
  elseif not layout then
    return nil, "this Ruby is not one of 3.1 to 4.0"
  end

  local c = { version = version, frame_size = layout.frame_size, lines = layout.lines }
  c.start, c.data = file.base, object
  c.execute, c.machine = file:symbol "rb_vm_exec" or 0, file:symbol "ruby_current_vm_ptr"
  c.symbols = file:symbol "ruby_global_symbols" or find_symbols(process, c, object)
  c.locals, c.locals_size =
    file:thread_local(file:symbol "ruby_current_ec" and "ruby_current_ec" or 0)
  if version >= 33 then
    find_class_members(process, c, process:read(object))
  end
  if not c.locals or not c.symbols or version >= 33 and not (c.class_name and c.attached) then
    return nil, "this Ruby is laid out in an unknown way"
  end
  return c
end

--- The context of the running fiber. A stripped build does not say which of its thread-local
--- variables that is. But its frame is on its stack, and its thread points back to it.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int
local function find_context(thread, c)
  local first = thread:thread_local(c.locals)
  if c.locals_size == 8 then
    return thread:read(first)
  end
  for offset = 0, first ~= 0 and c.locals_size - 8 or -1, 8 do
    local context = thread:read(first + offset)
    if context ~= 0 then
      local used = thread:read(context + FRAME) - thread:read(context + STACK)
      local words, owner = thread:read(context + STACK_WORDS), thread:read(context + THREAD)
      local is_on_stack = used > 0 and words < 2 ^ 32 and used <= 8 * words
      if is_on_stack and thread:read(owner + THREAD_CONTEXT) == context then
        return context
      end
    end
  end
  return 0
end

--- The entry of the method that a frame runs, or that its block is in; else zero.
---@param thread hookperf.RuntimeThread
---@param environment hookperf.Int
---@return hookperf.Int
local function method_of(thread, environment)
  local depth = 0
  while depth < MOST_NESTING and band(thread:read(environment, 4), IS_LOCAL) == 0 do
    local outer = thread:read(environment - 8)
    environment, depth = outer - outer % 4, depth + 1
  end
  local entry = thread:read(environment - 16, ADDRESS)
  local kind = band(thread:read(entry, 4), KIND)
  if kind == AN_SVAR then -- $~ and $_ take its place, and point to it
    return thread:read(entry + 8, ADDRESS)
  end
  return kind == A_METHOD and entry or 0
end

--- The collector uses an address again, so a frame also says what was there.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param body hookperf.Int
---@return hookperf.Int
local function check_of_body(memory, body)
  local names = memory:read(body + LABEL, 4) + 3 * memory:read(body + PATH, 4)
  return (names + memory:read(body + SIZE, 4)) % CHECKS
end

---@param memory hookperf.Process|hookperf.RuntimeThread
---@param method hookperf.Int
---@return hookperf.Int
local function check_of_method(memory, method)
  return (memory:read(method + DEFINITION, 4) + 3 * memory:read(method + OWNER, 4)) % CHECKS
end

---@param thread hookperf.RuntimeThread
---@param frame hookperf.Int
---@param method hookperf.Int
local function add_ruby_frame(thread, frame, method)
  local iseq = thread:read(frame + ISEQ, ADDRESS)
  local body = thread:read(iseq + BODY)
  -- YJIT leaves what was there before in a new frame, until that makes a call.
  local place = floor((thread:read(frame + PC, ADDRESS) - thread:read(body + CODE, ADDRESS)) / 8)
  if place < 0 or place > thread:read(body + SIZE, 4) then
    place = 0
  end
  local rest = floor(method / 8) % NEAR * PLACES + math.min(place, PLACES - 1)
  thread:frame(floor(iseq / 8) * CHECKS + check_of_body(thread, body), rest)
end

--- A tag holds a jmp_buf: the compiler's, whose second word is where to resume, or the C library's.
--- These offsets are those of x86-64.
---@param thread hookperf.RuntimeThread
---@param c table
---@param tag hookperf.Int
---@return hookperf.Int resumption
---@return hookperf.Int previous
local function read_tag(thread, c, tag)
  local second = thread:read(tag + 24)
  if second > c.start and second < c.data then
    return second, thread:read(tag + 56)
  end
  return thread:read(tag + 72), thread:read(tag + 216)
end

--- Where the interpreter has no symbol, its calls are known by their tags on the C stack. Those all
--- resume at one address, and are the only ones that start with a result. Others may have a stale
--- one, so the outermost tells: a thread sets one tag, and then calls the interpreter.
---@param thread hookperf.RuntimeThread
---@param c table
---@param tag hookperf.Int
---@return hookperf.Int
local function find_resumption(thread, c, tag)
  local found = 0 ---@type hookperf.Int
  while tag ~= 0 do
    local resumption, previous = read_tag(thread, c, tag)
    if previous ~= 0 and thread:read(tag + TAG_RESULT) == NIL then
      found = resumption
    end
    tag = previous
  end
  return found
end

--- Ends a group of frames at the next of those calls.
---@param thread hookperf.RuntimeThread
---@param c table
---@param tag hookperf.Int
---@param wanted hookperf.Int
---@return hookperf.Int rest of the tags
local function enter_by_tag(thread, c, tag, wanted)
  while tag ~= 0 do
    local resumption, previous = read_tag(thread, c, tag)
    if resumption == wanted then
      thread:entered(tag)
      return previous
    end
    tag = previous
  end
  return 0
end

---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local context = find_context(thread, c)
  local frame = thread:read(context + FRAME)
  local tag = thread:read(context + TAG) ---@type hookperf.Int
  local resumption = IS_X86 and c.execute == 0 and find_resumption(thread, c, tag) or 0
  -- The outermost frame stands for no code.
  local last = thread:read(context + STACK) + 8 * thread:read(context + STACK_WORDS) - c.frame_size
  while frame ~= 0 and frame < last do
    local environment = thread:read(frame + ENVIRONMENT)
    local flags = thread:read(environment, 4)
    if flags == 0 then
      break
    elseif band(flags, MAGIC) == C_FUNCTION then
      local method = method_of(thread, environment)
      thread:frame(floor(method / 8) * CHECKS + check_of_method(thread, method), 0)
    elseif band(flags, IS_NATIVE) == 0 and band(flags, MAGIC) ~= DUMMY then
      add_ruby_frame(thread, frame, method_of(thread, environment))
      if band(flags, IS_FINISH) ~= 0 and c.execute ~= 0 then
        thread:entered(c.execute)
      elseif band(flags, IS_FINISH) ~= 0 and resumption ~= 0 then
        tag = enter_by_tag(thread, c, tag, resumption)
      end
    end
    frame = frame + c.frame_size
  end
end

--- YJIT's code has no unwind tables. The interpreter calls it through a register, and it saves
--- three words, or five with a frame pointer. On aarch64 it always has that, which is enough.
---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int?, hookperf.Int?, hookperf.Int?
local function step(thread, c)
  for saved = 24, IS_X86 and 40 or 0, 16 do
    local caller = thread:stack(thread.sp + saved) or 0
    if caller > c.start and caller < c.data and thread.process:follows_call(caller, "register") then
      local fp = saved == 24 and thread.fp or thread:stack(thread.sp + saved - 8)
      return caller, thread.sp + saved + 8, fp
    end
  end
end

--- Before 3.3, a class keeps what it is among its instance variables: in a hash table in 3.1, and
--- in 3.2 in an array, which a chain of shapes describes.
---@param process hookperf.Process
---@param c table
---@param class hookperf.Int
---@param name string
---@return hookperf.Int
local function variable_of(process, c, class, name)
  if c.version == 31 then
    local hash = process:read(process:read(class + 24) + 8)
    local entries, count = process:read(hash + 48), process:read(hash + 40, 4)
    for i = process:read(hash + 32, 4), math.min(count, MOST_MEMBERS) - 1 do
      if name_of_id(process, c, process:read(entries + 24 * i + 8)) == name then
        return process:read(entries + 24 * i + 16)
      end
    end
    return 0
  end
  local shapes, number = process:read(process:read(c.machine) + 376), process:read(class + 4, 4)
  for _ = 1, MOST_MEMBERS do
    local shape = shapes + 32 * number
    if name_of_id(process, c, process:read(shape + 8)) == name then
      return process:read(process:read(class + 32) + 8 * (process:read(shape + 16, 4) - 1))
    elseif number == 0 then
      break
    end
    number = process:read(shape + 28, 4)
  end
  return 0
end

---@param process hookperf.Process
---@param c table
---@param class hookperf.Int
---@return string?
local function name_of_class(process, c, class)
  local name = c.class_name and process:read(class + c.class_name)
    or variable_of(process, c, class, "__classpath__")
  local text = text_of(process, c, name)
  return text and text:sub(1, 1) ~= "#" and text or nil -- such as "#<Class:0x...>::Inner"
end

--- What stands before a method's name: "Array#", "File." or nothing.
---@param process hookperf.Process
---@param c table
---@param method hookperf.Int
---@return string
local function prefix_of(process, c, method)
  local owner = process:read(method + OWNER)
  local name = name_of_class(process, c, owner)
  if name then
    return name .. "#"
  end
  local object = c.attached and process:read(owner + c.attached)
    or variable_of(process, c, owner, "__attached__")
  local is_module = flags_of(process, object, TYPE - 1) == T_CLASS -- or T_MODULE, which is next
  local is_singleton = is_module and process:read(object + CLASS_OF) == owner
  name = is_singleton and name_of_class(process, c, object) or nil
  return name and name .. "." or ""
end

--- How many entries of the table of lines begin at or before a place. The first 54 places have that
--- in 7 bits each. Then each 512 have a count of those before, and a bit each. See iseq.c.
---@param process hookperf.Process
---@param index hookperf.Int
---@param place integer
---@return integer
local function rank_of(process, index, place)
  if place < 54 then
    local first_bit = floor(place / 9) * 64 + place % 9 * 7
    return band(bit.rshift(process:read(index + floor(first_bit / 8), 2), first_bit % 8), 127)
  end
  local block, last_bit = index + 48 + 80 * floor((place - 54) / 512), (place - 54) % 512
  local rank, bits = process:read(block, 4), process:bytes(block + 16, 64) or ""
  for i = 0, last_bit do
    rank = rank + band(bit.rshift(bits:byte(floor(i / 8) + 1) or 0, i % 8), 1)
  end
  return rank --[[@as integer]]
end

---@param process hookperf.Process
---@param c table
---@param body hookperf.Int
---@param place integer of the next instruction
---@return integer?
local function line_of(process, c, body, place)
  local lines = body + c.lines
  local count = process:read(lines + 16, 4)
  local rank = count > 1 and rank_of(process, process:read(lines + 24), math.max(place - 1, 0)) or 1
  if place < PLACES - 1 and rank >= 1 and rank <= count then
    return process:read(process:read(lines) + 12 * (rank - 1), 4) --[[@as integer]]
  end
end

---@param process hookperf.Process
---@param c table
---@param iseq integer
---@param method integer
---@param place integer
---@return string?, string?, integer?
local function describe_ruby(process, c, iseq, method, place)
  local body = process:read(iseq + BODY)
  local label = text_of(process, c, process:read(body + LABEL))
  local base = text_of(process, c, process:read(body + BASE_LABEL))
  if not label or not base then
    return nil
  elseif flags_of(process, method, KIND) == A_METHOD and label:sub(-#base) == base then
    local own = process:read(process:read(process:read(method + DEFINITION) + METHOD_ISEQ) + BODY)
    if text_of(process, c, process:read(own + LABEL)) == base then
      label = label:sub(1, -#base - 1) .. prefix_of(process, c, method) .. base
    end
  end
  local path = process:read(body + PATH) -- or a pair of that and the real path
  local file = text_of(process, c, path) or text_of(process, c, item_of(process, path, 0))
  return label, file, line_of(process, c, body, place)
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
  local object, check = (a - a % CHECKS) / CHECKS * 8, a % CHECKS
  local kind = flags_of(process, object, KIND)
  if kind == A_METHOD and b == 0 and check_of_method(process, object) == check then
    local id = process:read(process:read(object + DEFINITION) + ORIGINAL_ID)
    local name = name_of_id(process, c, id)
    return name and prefix_of(process, c, object) .. name
  elseif kind == AN_ISEQ and check_of_body(process, process:read(object + BODY)) == check then
    local distance = (floor(b / PLACES) - object / 8 + NEAR / 2) % NEAR - NEAR / 2
    return describe_ruby(process, c, object, object + 8 * distance, b % PLACES)
  end
end

hp.runtime {
  name = "ruby",
  files = { "ruby*", "libruby*" },
  attach = attach,
  walk = walk,
  step = step,
  describe = describe,
}
