-- CPython's functions and lines, from 3.9 on
local hp = require "hookperf"

-- What `describe` says is kept, so traces of it would cost more than they save.
jit.off(true, true)

local band, floor = bit.band, math.floor

--- Offsets for the versions that do not publish their own, from their headers.
local LAYOUTS = {
  [9] = {
    interpreters = 32,
    interpreter_next = 0,
    threads = 8,
    thread_next = 8,
    thread_id = 176,
    thread_frame = 24,
    previous = 24,
    code = 32,
    instruction = 104,
    first_line = 40,
    file = 104,
    name = 112,
    lines = 120,
    ascii_size = 48,
  },
  [10] = {
    interpreters = 32,
    interpreter_next = 0,
    threads = 8,
    thread_next = 8,
    thread_id = 176,
    thread_frame = 24,
    previous = 24,
    code = 32,
    instruction = 96,
    calls = 48,
    call_previous = 8,
    first_line = 40,
    file = 104,
    name = 112,
    lines = 120,
    ascii_size = 48,
  },
  [11] = {
    interpreters = 40,
    interpreter_next = 0,
    threads = 16,
    thread_next = 8,
    thread_id = 152,
    thread_frame = 8,
    previous = 48,
    code = 32,
    instruction = 56,
    owner = 68,
    calls = 56,
    call_previous = 16,
    first_line = 72,
    file = 112,
    name = 128,
    lines = 136,
    bytecode = 184,
    ascii_size = 48,
  },
  [12] = {
    interpreters = 40,
    interpreter_next = 0,
    threads = 72,
    thread_next = 8,
    thread_id = 136,
    thread_frame = 0,
    previous = 8,
    code = 0,
    instruction = 56,
    owner = 70,
    calls = 56,
    first_line = 68,
    file = 112,
    name = 128,
    lines = 136,
    bytecode = 192,
    ascii_size = 40,
  },
}

local DEFAULTS =
  { type = 8, owner = 0, bytecode = 0, calls = 0, call_previous = 0, copy_index = 0, copies = 0 }

--- Where the later ones have those in their _Py_DebugOffsets.
local PUBLISHED = {
  [13] = {
    interpreters = 40,
    interpreter_next = 64,
    threads = 72,
    thread_next = 168,
    thread_id = 192,
    thread_frame = 184,
    previous = 232,
    code = 240,
    instruction = 248,
    owner = 264,
    first_line = 312,
    file = 280,
    name = 296,
    lines = 304,
    bytecode = 344,
    ascii_size = 560,
    type = 360,
  },
  [14] = {
    interpreters = 40,
    interpreter_next = 64,
    threads = 72,
    thread_next = 192,
    thread_id = 216,
    thread_frame = 208,
    previous = 256,
    code = 264,
    instruction = 272,
    owner = 288,
    first_line = 352,
    file = 320,
    name = 336,
    lines = 344,
    bytecode = 384,
    ascii_size = 640,
    type = 408,
    copy_index = 304,
    copies = 392,
  },
  [15] = {
    interpreters = 40,
    interpreter_next = 64,
    threads = 72,
    thread_next = 192,
    thread_id = 240,
    thread_frame = 208,
    previous = 320,
    code = 328,
    instruction = 336,
    owner = 352,
    first_line = 416,
    file = 384,
    name = 400,
    lines = 408,
    bytecode = 448,
    ascii_size = 736,
    type = 472,
    copy_index = 368,
    copies = 456,
  },
}

-- In strings and bytes, from the member that points to an object's type.
local LENGTH, HASH, STATE, BYTES = 8, 16, 24, 24
-- In code, from its first line; and how many bytes of its table of lines a check covers.
local SERIAL, CHECKED_LINES = 24, 128
local THREAD_INTERPRETER, OWNED_BY_INTERPRETER = 16, 3
-- The C library describes a thread at its pointer or just below, and no two share a page.
local THREAD_SIZE, LARGEST_DESCRIPTION = 4096, 2304
local PLACES, CHECKS, MOST_CODES = 2 ^ 28, 0xfffffd, 50000

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return integer minor zero for one before 3.9
local function version_of(process, file)
  local version = file:symbol "Py_Version"
  if version then
    return process:read(version + 2, 1) --[[@as integer]]
  end
  return file:symbol "Py_NewRef" and 10 or file:symbol "PyCMethod_New" and 9 or 0
end

--- Python keeps each thread's state under a pthread key. Where the C library has the values of
--- those in its description of the thread, that saves a search for each stack.
---@param process hookperf.Process
---@param c table
---@param state hookperf.Int of any thread
---@return integer offset from the thread's pointer; zero if there is none
local function find_slot(process, c, state)
  local id = process:read(state + c.thread_id)
  for offset = 8, process:read(id) == id and LARGEST_DESCRIPTION or 0, 8 do
    if process:read(id + offset) == state then
      return offset
    end
  end
  return 0
end

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
local function attach(process, file)
  local runtime = file:symbol "_PyRuntime"
  if not runtime then
    return nil -- the program leaves the work to libpython
  end
  local minor = version_of(process, file)
  if not LAYOUTS[minor] and not PUBLISHED[minor] then
    return nil, "this Python is not one of 3.9 to 3.15"
  elseif file:symbol "_Py_ForgetReference" and minor < 13 then
    return nil, "this Python was built to trace its references"
  end

  local c = setmetatable({ runtime = runtime, minor = minor }, { __index = DEFAULTS })
  for name, offset in pairs(LAYOUTS[minor] or PUBLISHED[minor]) do
    c[name] = LAYOUTS[minor] and offset or process:read(runtime + offset)
  end
  c.evaluate = file:symbol "_PyEval_EvalFrameDefault"
  c.unicode_type, c.bytes_type = file:symbol "PyUnicode_Type", file:symbol "PyBytes_Type"
  c.is_free_threaded = c.type > 8

  -- Its key is among the first things that it sets up, and its first thread soon follows.
  local state = process:read(process:read(runtime + c.interpreters) + c.threads)
  if state == 0 or process:read(state + c.thread_id) == 0 then
    return false
  end
  c.slot = find_slot(process, c, state)
  return c
end

--- An address is used again when its code has been freed, and so are those of its file's name and
--- its lines. So a frame also says what was there. From 3.12, code has a serial number. Before, top
--- levels all have one name and first line, and only their other lines tell them apart.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param c table
---@param code hookperf.Int
---@return hookperf.Int
local function check_of(memory, c, code)
  local file, first_line = memory:read(code + c.file), memory:read(code + c.first_line, 4)
  local length = memory:read(file + c.type + LENGTH, 2)
  local ending = memory:read(file + c.ascii_size + math.max(length - 9, 0), 6)
  local name = memory:read(memory:read(code + c.name) + c.type + HASH, 4)
  local check = (name + ending + 256 * length + first_line) % CHECKS
  if c.minor >= 12 then
    return (check + memory:read(code + c.first_line + SERIAL, 4)) % CHECKS
  elseif first_line == 1 then
    local lines = memory:read(code + c.lines) + c.type
    for at = 0, math.min(memory:read(lines + LENGTH, 4), CHECKED_LINES) - 1, 4 do
      check = (31 * check + memory:read(lines + BYTES + at, 4)) % CHECKS
    end
  end
  return check
end

--- How far the frame is in its code, in bytes.
---@param thread hookperf.RuntimeThread
---@param c table
---@param frame hookperf.Int
---@param code hookperf.Int
---@return hookperf.Int
local function place_of(thread, c, frame, code)
  local place
  if c.minor < 11 then
    place = thread:read(frame + c.instruction, 4) * (c.minor - 8) -- 3.10 counts instructions
  elseif c.copies == 0 then
    place = thread:read(frame + c.instruction) - code - c.bytecode
  else -- without the GIL, each thread has a copy of the bytecode
    local copy = thread:read(code + c.copies) + 8 + 8 * thread:read(frame + c.copy_index, 4)
    place = thread:read(frame + c.instruction) - thread:read(copy)
  end
  return place >= 0 and place < PLACES and place or 0
end

--- Up to 3.10, the interpreter calls itself for each frame, and 3.11 marks the frames for which it
--- did. Those two keep a list of the calls on the C stack. Later ones put a frame there instead.
---@param thread hookperf.RuntimeThread
---@param c table
---@param state hookperf.Int
local function walk_state(thread, c, state)
  local call = c.calls ~= 0 and thread:read(state + c.calls) or state
  local frame = thread:read((c.minor < 11 and state or call) + c.thread_frame)
  while frame ~= 0 do
    local owner = c.minor < 11 and 0 or thread:read(frame + c.owner, 1)
    local code = thread:read(frame + c.code)
    code = code - code % 4 -- the low bits tell how its references are counted
    local previous = thread:read(frame + c.previous)
    if c.minor > 11 and owner >= OWNED_BY_INTERPRETER then
      if previous ~= 0 or c.minor < 15 then -- else it is the base of all, in the thread's state
        thread:entered(frame)
      end
    else
      thread:frame(code, check_of(thread, c, code) * PLACES + place_of(thread, c, frame, code))
      if c.minor == 9 then
        thread:entered(c.evaluate)
      elseif c.minor == 10 or c.minor == 11 and owner ~= 0 then
        thread:entered(call)
        call = thread:read(call + c.call_previous)
      end
    end
    frame = previous
  end
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param state hookperf.Int
---@return boolean
local function is_own(thread, c, state)
  local distance = thread.pointer - thread:read(state + c.thread_id)
  return distance >= 0 and distance < THREAD_SIZE
end

--- A thread has a state in each interpreter that it has entered. The newest comes first.
---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local interpreter = thread:read(c.runtime + c.interpreters)
  local state = thread:read(interpreter + c.threads)
  if c.slot ~= 0 and thread:read(interpreter + c.interpreter_next) == 0 then
    local own = thread:read(thread.pointer + c.slot)
    if own == 0 or thread:read(own + THREAD_INTERPRETER) == interpreter then
      state = own
    end
  end
  while interpreter ~= 0 do
    while state ~= 0 and not is_own(thread, c, state) do
      state = thread:read(state + c.thread_next)
    end
    if state ~= 0 then
      walk_state(thread, c, state)
    end
    interpreter = thread:read(interpreter + c.interpreter_next)
    state = thread:read(interpreter + c.threads)
  end
end

---@param process hookperf.Process
---@param c table
---@param object hookperf.Int
---@return string?
local function text_of(process, c, object)
  local length = process:read(object + c.type + LENGTH)
  local state = process:read(object + c.type + STATE, 2)
  state = floor(state / (c.is_free_threaded and c.minor > 13 and 256 or 4))
  local width, is_compact, is_ascii = band(state, 7), band(state, 8) > 0, band(state, 16) > 0
  if process:read(object + c.type) ~= c.unicode_type or not is_compact or length > 4096 then
    return nil
  elseif is_ascii then
    return process:bytes(object + c.ascii_size, length)
  end
  return process:text(object + c.ascii_size + (c.minor < 12 and 24 or 16), length, width)
end

--- Before 3.11, the table has pairs of steps, in the bytecode and in the lines.
---@param lines string
---@param line integer
---@param place integer
---@param minor integer
---@return integer?
local function line_by_pairs(lines, line, place, minor)
  local reached = 0
  for i = 1, #lines - 1, 2 do
    local step = (lines:byte(i + 1) + 128) % 256 - 128
    reached = reached + lines:byte(i)
    if minor == 9 and reached > place then
      break
    elseif minor == 9 or step ~= -128 then
      line = line + step
    end
    if reached > place then
      break
    end
  end
  return line
end

--- The format is in CPython's InternalDocs/code_objects.md. Only an entry's first byte has bit 7.
---@param lines string
---@param line integer
---@param place integer
---@return integer?
local function line_by_locations(lines, line, place)
  local reached = 0
  for at in lines:gmatch "()[\128-\255]" do
    local first = lines:byte(at --[[@as integer]])
    local kind = floor(first / 8) % 16
    if kind == 13 or kind == 14 then
      local number, weight, next_at = 0, 1, at
      repeat
        next_at = next_at + 1
        local byte = lines:byte(next_at) or 0
        number, weight = number + byte % 64 * weight, weight * 64
      until byte < 64
      line = line + (number % 2 == 1 and -floor(number / 2) or number / 2)
    elseif kind >= 10 and kind <= 12 then
      line = line + kind - 10
    end
    reached = reached + 2 * (first % 8 + 1)
    if reached > place then
      break
    end
  end
  return line
end

--- All that its frames need, since it may be freed before another of them is seen.
---@param process hookperf.Process
---@param c table
---@param code hookperf.Int
---@return table?
local function read_code(process, c, code)
  local name = text_of(process, c, process:read(code + c.name))
  local lines = process:read(code + c.lines)
  local has_lines = process:read(lines + c.type) == c.bytes_type
  return name
    and {
      name = name,
      file = text_of(process, c, process:read(code + c.file)),
      first_line = process:read(code + c.first_line, 4),
      lines = has_lines
        and process:bytes(lines + c.type + BYTES, process:read(lines + c.type + LENGTH)),
    }
end

---@param process hookperf.Process
---@param c table
---@param code hookperf.Int
---@param rest hookperf.Int
---@return string|table|nil, string?, integer?
local function describe(process, c, code, rest)
  local state, check, place = process.state, floor(rest / PLACES), rest % PLACES
  if (state.count or MOST_CODES) == MOST_CODES then
    state.codes, state.count = {}, 0
  end
  local key = ("%x %x"):format(code, check)
  if not state.codes[key] and check_of(process, c, code) == check then
    state.codes[key], state.count = read_code(process, c, code), state.count + 1
  end
  local known = state.codes[key]
  if not known then
    return nil
  elseif known.name == "__init__" and known.file == "__init__" then
    return {} -- from 3.13, it only checks what a constructor returns
  end
  local find_line = c.minor < 11 and line_by_pairs or line_by_locations
  return known.name,
    known.file,
    known.lines and find_line(known.lines, known.first_line, place, c.minor) or nil
end

hp.runtime {
  name = "python",
  files = { "python*", "libpython3*", "uwsgi*" },
  attach = attach,
  walk = walk,
  describe = describe,
}
