-- Perl's subs and lines, from 5.26 on. docs/runtimes.md explains it step by step.
local hp = require "hookperf"

local band = bit.band

-- These offsets and flags are the same in the headers of all those versions.
local STACK_CONTEXTS, STACK_PREVIOUS, STACK_TOP = 8, 16, 32
local CONTEXT_STATEMENT, CONTEXT_RETURN = 16, 48
local SUB, FORMAT, EVAL, IS_STRING, IS_BLOCK = 9, 10, 11, 0x20, 0x40
local STATEMENT_TYPE, STATEMENT_LINE, STATEMENT_FILE, STATEMENT_SERIAL = 32, 36, 48, 60
local VALUE_TYPE, VALUE_ARRAY, GLOB, HASH, CODE = 12, 16, 9, 12, 13
local CODE_PACKAGE, CODE_GLOB, CODE_FLAGS, IS_NAMED, IS_LEXICAL = 32, 56, 92, 0x8000, 0x10000
local GLOB_NAME, GLOB_PACKAGE = 32, 40
local HASH_LAST, HASH_SIZE, PACKAGE_NAME_COUNT = 24, 32, 28
local KEY_LENGTH, KEY_TEXT = 4, 8

-- Before 5.36 a thread has its interpreter only under a pthread key. glibc keeps the values of the
-- first keys here, from the thread's pointer on x86-64.
local FIRST_VALUE, VALUE_SIZE, NEAR_KEYS = 792, 16, 32

-- In place of a sub, for code that is in none.
local MAIN, REQUIRED, EVALUATED = 1, 2, 3
local TOP_LEVELS = { "(main)", "(require)", "(eval)" }
-- In place of a check value, for a sub that is known by its name alone.
local ONLY_NAME = 255

---@param process hookperf.Process
---@param file hookperf.RuntimeFile
---@return table|false|nil, string?
local function attach(process, file)
  local main, version = file:symbol "PL_curinterp", file:symbol "PL_version"
  if not main or not version then
    return nil -- the program leaves the work to libperl
  end
  local minor, key = process:read(version, 1), file:symbol "PL_thr_key"
  if minor < 26 or minor > 44 or minor % 2 == 1 then
    return nil, "this Perl is not a stable release from 5.26 to 5.44"
  elseif not key then
    return nil, "this Perl was built without threads"
  end

  local c = {
    minor = minor,
    main = process:read(main),
    statement = minor < 34 and 224 or 208,
    stack = minor < 34 and 240 or 224,
    context_size = minor < 32 and 96 or 104,
    context_sub = minor < 32 and 64 or 72,
    run_ops = file:symbol "Perl_runops_standard" or 0,
    op_names = file:symbol "PL_op_name" or 0,
    run_main = file:symbol "perl_run" or 0,
    variable = file:thread_local "PL_current_context" or 0,
    key = process:read(key, 4),
  }
  -- The member before the stack repeats that stack's first. So this also tests the offset.
  local values = process:read(c.main + c.stack - 8)
  if values == 0 then
    return false, c.main ~= 0 and "this Perl has not set up its interpreter" or nil
  elseif process:read(process:read(c.main + c.stack)) ~= values then
    return false, "this Perl's interpreter has an unknown layout"
  elseif c.variable == 0 and (hp.arch ~= "x86_64" or c.key >= NEAR_KEYS) then
    return nil, "this Perl's threads cannot be told apart; 5.36 and later allow that"
  end
  return c
end

--- An address has three bits to spare below, and five above. A check value takes those eight.
---@param address hookperf.Int
---@param check hookperf.Int
---@return hookperf.Int
local function pack(address, check) return address * 32 + check end

---@param word hookperf.Int
---@return hookperf.Int address
---@return hookperf.Int check
local function split(word) return (word - word % 256) / 32, word % 256 end

---@param thread hookperf.RuntimeThread
---@param statement hookperf.Int
---@return hookperf.Int
local function place_of(thread, statement)
  return pack(statement, thread:read(statement + STATEMENT_SERIAL, 1))
end

--- A closure may soon be freed, but the glob that has its name stays. Some subs have no glob, and
--- in its place the name itself. That is a hash key, which starts with its hash.
---@param thread hookperf.RuntimeThread
---@param sub hookperf.Int
---@return hookperf.Int
local function name_of(thread, sub)
  local body = thread:read(sub)
  local flags, glob = thread:read(body + CODE_FLAGS, 4), thread:read(body + CODE_GLOB)
  if band(flags, IS_NAMED) == 0 then
    return pack(glob, thread:read(thread:read(thread:read(glob) + GLOB_NAME), 4) % ONLY_NAME)
  elseif band(flags, IS_LEXICAL) == 0 then
    return pack(sub, thread:read(glob, 4) % ONLY_NAME)
  end
  return pack(glob, ONLY_NAME)
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param context hookperf.Int
---@return any word nil for a block or a loop; zero for a call that is half made or undone
local function code_of(thread, c, context)
  local flags = thread:read(context, 1)
  local kind = band(flags, 15)
  if kind == SUB or kind == FORMAT then
    local sub = thread:read(context + c.context_sub)
    return sub ~= 0 and name_of(thread, sub) or 0
  elseif kind == EVAL and band(flags, IS_BLOCK) == 0 then
    return band(flags, IS_STRING) == 0 and REQUIRED or EVALUATED
  end
  return nil
end

---@param thread hookperf.RuntimeThread
---@param c table
---@return hookperf.Int
local function interpreter_of(thread, c)
  if c.variable ~= 0 then
    return thread:read(thread:thread_local(c.variable))
  end
  return thread:read(thread.pointer + FIRST_VALUE + VALUE_SIZE * c.key)
end

---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local perl, doubtful = interpreter_of(thread, c), 0
  local stack, statement = thread:read(perl + c.stack), thread:read(perl + c.statement)
  while stack ~= 0 do
    local contexts = thread:read(stack + STACK_CONTEXTS)
    for index = bit.tobit(thread:read(stack + STACK_TOP, 4)), 0, -1 do
      local context = contexts + index * c.context_size
      local code = code_of(thread, c, context)
      if code then
        -- A sub that is at its caller's statement has not begun yet, unless it has called itself.
        local call = thread:read(context + CONTEXT_STATEMENT)
        if code ~= 0 and code == doubtful then
          thread:frame(code, place_of(thread, statement))
        end
        if code ~= 0 and call ~= statement then
          thread:frame(code, place_of(thread, statement))
        end
        doubtful = call == statement and code or 0
        statement = (code ~= 0 or call == statement) and call or 0
        if thread:read(context + CONTEXT_RETURN) == 0 then -- it returns to C
          thread:entered(c.run_ops)
        end
      end
    end
    stack = thread:read(stack + STACK_PREVIOUS)
  end
  if perl == c.main then
    thread:frame(MAIN, place_of(thread, statement))
    thread:entered(c.run_main)
  end
end

--- Perl keeps a key in Latin-1 if it can. The flag for UTF-8 follows the text and its NUL.
---@param process hookperf.Process
---@param key hookperf.Int
---@return string?
local function text_of(process, key)
  local length = process:read(key + KEY_LENGTH, 4)
  local text = length > 0 and length < 1000 and process:bytes(key + KEY_TEXT, length) or nil
  if not text or band(process:read(key + KEY_TEXT + length + 1, 1), 1) == 1 then
    return text
  end
  return (text:gsub("[\128-\255]", function(letter)
    return string.char(0xc0 + bit.rshift(letter:byte(), 6), 0x80 + letter:byte() % 64)
  end))
end

--- A package is a hash. Its name comes after its buckets, or from 5.36 on after its body.
---@param process hookperf.Process
---@param c table
---@param hash hookperf.Int
---@return string?
local function package_of(process, c, hash)
  local body, buckets = process:read(hash), process:read(hash + VALUE_ARRAY)
  local extra = c.minor < 36 and buckets + 8 * (process:read(body + HASH_LAST) + 1)
    or body + HASH_SIZE
  local name, has_many = process:read(extra), process:read(extra + PACKAGE_NAME_COUNT, 4) ~= 0
  return process:read(hash + VALUE_TYPE, 1) == HASH
      and text_of(process, has_many and process:read(name) or name)
    or nil
end

---@param process hookperf.Process
---@param c table
---@param code hookperf.Int
---@return string?
local function symbol_of(process, c, code)
  local holder, check = split(code)
  local kind, body = process:read(holder + VALUE_TYPE, 1), process:read(holder)
  if check == ONLY_NAME then
    return text_of(process, holder)
  elseif kind ~= GLOB and kind ~= CODE then
    return nil
  end
  local key = process:read(body + (kind == GLOB and GLOB_NAME or CODE_GLOB))
  local hash = process:read(body + (kind == GLOB and GLOB_PACKAGE or CODE_PACKAGE))
  local name = process:read(key, 4) % ONLY_NAME == check and text_of(process, key) or nil
  local package = package_of(process, c, hash)
  return name and package and package .. "::" .. name or name
end

--- Not so for what stands in for one while Perl compiles, nor for one that has been freed.
---@param process hookperf.Process
---@param c table
---@param statement hookperf.Int
---@return boolean
local function is_statement(process, c, statement)
  local op = process:read(statement + STATEMENT_TYPE, 2) % 512
  local name = process:string(process:read(c.op_names + 8 * op), 16)
  return name == "nextstate" or name == "dbstate"
end

---@param process hookperf.Process
---@param c table
---@param code hookperf.Int
---@param place hookperf.Int
---@return string?, string?, integer?
local function describe(process, c, code, place)
  local symbol = TOP_LEVELS[code] or symbol_of(process, c, code)
  local statement, check = split(place)
  local is_same = process:read(statement + STATEMENT_SERIAL, 1) == check
  local file = process:string(process:read(statement + STATEMENT_FILE), 4096)
  if not (is_same and file and is_statement(process, c, statement)) then
    return symbol -- a file's top level, for one, is freed as soon as it has run
  end
  file = file:gsub("^%(eval %d+%)", "(eval)") -- or each turn of a loop would have its own
  return symbol, file, process:read(statement + STATEMENT_LINE, 4)
end

hp.runtime {
  name = "perl",
  files = { "perl", "perl5*", "libperl*" },
  attach = attach,
  walk = walk,
  describe = describe,
}
