-- Perl's subs and lines, from 5.26 on. docs/runtimes.md explains it step by step.
local hp = require "hookperf"

local band = bit.band

-- These offsets and flags are the same in the headers of all those versions.
local STACK_CONTEXTS, STACK_PREVIOUS, STACK_TOP = 8, 16, 32
local CONTEXT_STATEMENT, CONTEXT_RETURN = 16, 48
local SUB, FORMAT, EVAL, IS_STRING, IS_BLOCK = 9, 10, 11, 0x20, 0x40
local STATEMENT_LINE, STATEMENT_FILE = 36, 48
local VALUE_TYPE, VALUE_ARRAY, GLOB, HASH, CODE = 12, 16, 9, 12, 13
local CODE_PACKAGE, CODE_GLOB, CODE_FLAGS, IS_NAMED, IS_LEXICAL = 32, 56, 92, 0x8000, 0x10000
local GLOB_NAME, GLOB_PACKAGE = 32, 40
local HASH_LAST, HASH_SIZE, PACKAGE_NAME_COUNT = 24, 32, 28
local KEY_LENGTH, KEY_TEXT = 4, 8

-- Where glibc keeps the values of the first pthread keys, from the thread's pointer on x86-64.
local FIRST_KEY, KEY_SIZE, NEAR_KEYS = 792, 16, 32

-- In place of a sub, for code that is in none.
local MAIN, REQUIRED, EVALUATED = 1, 2, 3
local TOP_LEVELS = { "(main)", "(require)", "(eval)" }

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
  elseif hp.arch ~= "x86_64" or process:read(key, 4) >= NEAR_KEYS then
    return nil, "this Perl's threads cannot be told apart"
  end

  local c = {
    minor = minor,
    main = process:read(main),
    size = process:read(file:symbol "PL_interp_size" or 0, 2),
    statement = minor < 34 and 224 or 208,
    stack = minor < 34 and 240 or 224,
    context_size = minor < 32 and 96 or 104,
    context_sub = minor < 32 and 64 or 72,
    run_ops = file:symbol "Perl_runops_standard" or 0,
    run_main = file:symbol "perl_run" or 0,
    slot = FIRST_KEY + KEY_SIZE * process:read(key, 4),
  }
  -- The member before the stack repeats that stack's first. So this also tests the offset.
  local values = process:read(c.main + c.stack - 8)
  if values == 0 or process:read(process:read(c.main + c.stack)) ~= values then
    return false, c.main ~= 0 and "this Perl's interpreter has an unknown layout" or nil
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

--- A closure may soon be freed, but the glob that has its name stays. Some subs have no glob.
---@param memory hookperf.Process|hookperf.RuntimeThread
---@param sub hookperf.Int
---@return hookperf.Int holder
---@return hookperf.Int name a hash key, which starts with its hash
local function name_of(memory, sub)
  local body = memory:read(sub)
  local glob = memory:read(body + CODE_GLOB)
  if band(memory:read(body + CODE_FLAGS, 4), IS_NAMED) ~= 0 then
    return sub, glob
  end
  return glob, memory:read(memory:read(glob) + GLOB_NAME)
end

---@param memory hookperf.Process|hookperf.RuntimeThread
---@param statement hookperf.Int
---@return hookperf.Int
local function check_of(memory, statement)
  local line = memory:read(statement + STATEMENT_LINE, 4)
  return (line + memory:read(statement + STATEMENT_FILE, 4)) % 251
end

--- While it compiles, Perl points to a statement in the interpreter itself, which keeps changing.
---@param thread hookperf.RuntimeThread
---@param c table
---@param perl hookperf.Int
---@param statement hookperf.Int
---@return hookperf.Int
local function place_of(thread, c, perl, statement)
  local is_compiling = statement > perl and statement < perl + c.size
  return is_compiling and 0 or pack(statement, check_of(thread, statement))
end

---@param thread hookperf.RuntimeThread
---@param c table
---@param context hookperf.Int
---@return hookperf.Int word zero for a block or a loop
local function code_of(thread, c, context)
  local flags = thread:read(context, 1)
  local kind, sub = band(flags, 15), thread:read(context + c.context_sub)
  if (kind == SUB or kind == FORMAT) and sub ~= 0 then
    local holder, name = name_of(thread, sub)
    return pack(holder, thread:read(name, 1))
  elseif kind == EVAL and band(flags, IS_BLOCK) == 0 then
    return band(flags, IS_STRING) == 0 and REQUIRED or EVALUATED
  end
  return 0
end

--- A sub starts and ends at the statement of its caller, which is also its own if it recurses.
---@param thread hookperf.RuntimeThread
---@param c table
---@param context hookperf.Int
---@param statement hookperf.Int
---@return boolean
local function is_at_edge(thread, c, context, statement)
  return statement == thread:read(context + CONTEXT_STATEMENT)
    and thread:read(context + c.context_sub + 8, 4) == 0
end

---@param thread hookperf.RuntimeThread
---@param c table
local function walk(thread, c)
  local perl = thread:read(thread.pointer + c.slot)
  local stack, statement = thread:read(perl + c.stack), thread:read(perl + c.statement)
  while stack ~= 0 do
    local contexts = thread:read(stack + STACK_CONTEXTS)
    for index = bit.tobit(thread:read(stack + STACK_TOP, 4)), 0, -1 do
      local context = contexts + index * c.context_size
      local code = code_of(thread, c, context)
      if code ~= 0 then
        if not is_at_edge(thread, c, context, statement) then
          thread:frame(code, place_of(thread, c, perl, statement))
        end
        if thread:read(context + CONTEXT_RETURN) == 0 then -- it returns to C
          thread:entered(c.run_ops)
        end
        statement = thread:read(context + CONTEXT_STATEMENT)
      end
    end
    stack = thread:read(stack + STACK_PREVIOUS)
  end
  if perl == c.main then
    thread:frame(MAIN, place_of(thread, c, perl, statement))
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
  local key, hash = process:read(body + GLOB_NAME), process:read(body + GLOB_PACKAGE)
  if kind == CODE then
    local is_lexical = band(process:read(body + CODE_FLAGS, 4), IS_LEXICAL) ~= 0
    key = select(2, name_of(process, holder))
    hash = is_lexical and 0 or process:read(body + CODE_PACKAGE)
  elseif kind ~= GLOB then
    return nil
  end
  local name = process:read(key, 1) == check and text_of(process, key) or nil
  local package = package_of(process, c, hash)
  return name and package and package .. "::" .. name or name
end

---@param process hookperf.Process
---@param c table
---@param code hookperf.Int
---@param place hookperf.Int
---@return string?, string?, integer?
local function describe(process, c, code, place)
  local symbol = TOP_LEVELS[code] or symbol_of(process, c, code)
  local statement, check = split(place)
  local file = process:string(process:read(statement + STATEMENT_FILE), 4096)
  if not file or check_of(process, statement) ~= check then
    return symbol -- the statement has been freed, as a file's top level is once it has run
  end
  file = file:gsub("^%(eval %d+%)", "(eval)") -- or each turn of a loop would have its own
  return symbol, file, process:read(statement + STATEMENT_LINE, 4) --[[@as integer]]
end

hp.runtime {
  name = "perl",
  files = { "perl", "perl5*", "libperl*" },
  attach = attach,
  walk = walk,
  describe = describe,
}
