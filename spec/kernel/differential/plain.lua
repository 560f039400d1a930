-- Runs a generated script in plain LuaJIT, with nothing of hookperf's. It keeps no aggregations.
local ffi = require "ffi"

local function new_map()
  local keys, values = {}, {}
  local function name_of(key)
    local is_list = type(key) == "table"
    return is_list and ("%.0f %s"):format((key[1] or math.huge) + 0, key[2] or "\0") or key
  end
  return setmetatable({}, {
    __index = function(_, key) return values[name_of(key)] end,
    __newindex = function(_, key, value)
      keys[name_of(key)], values[name_of(key)] = key, value
    end,
    __call = function()
      return coroutine.wrap(function()
        for name, value in pairs(values) do
          coroutine.yield(keys[name], value)
        end
      end)
    end,
  })
end

local function new_aggregation()
  local self = { rows = function() return {} end, delete = function() end }
  function self.by() return self end
  function self.add(_, amount) return amount + 0 end
  return self
end

local function low_bits(shift_right)
  return function(x, bits)
    return tonumber(shift_right(bit.lshift(ffi.cast("int64_t", x + 0), 64 - bits), 64 - bits))
  end
end

local function cast(type, pointer) return ffi.cast(type .. " *", pointer) end

-- Returns the lines that the script prints, and the lines of the source at which hooks failed.
return function(source, calls, memory)
  local printed, faults, hooks, at_end = {}, {}, {}, {}
  local hp = {
    map = new_map,
    sum = new_aggregation,
    summary = new_aggregation,
    hist = new_aggregation,
    pairs = function(map) return map() end,
    write = function(line) printed[#printed + 1] = line end,
    user = function(fn) return fn end,
    on = function(_, fn) at_end[#at_end + 1] = fn end,
    kernel = function(_, fn) hooks[#hooks + 1] = fn end,
    str = function(text, most) return text ~= nil and ffi.string(text):sub(1, most) or nil end,
    signed = low_bits(bit.arshift),
    unsigned = low_bits(bit.rshift),
    cast = cast,
    container_of = function(member, type, name)
      return cast(type, cast("char", member) - ffi.offsetof(type, name))
    end,
  }
  local globals = setmetatable({
    require = function(name) return name == "hookperf" and hp or require(name) end,
  }, { __index = _G })
  -- A tail call would leave no frame, and so no line, for a fault in the function that it calls.
  source = source:gsub("return ([^\n]+) end\nhp%.kernel", "return (%1) end\nhp.kernel")
    :gsub("then return ([^\n]+) end\n", "then return (%1) end\n")
  local chunk = assert(load(source, "=script", "t", globals))
  jit.off(chunk, true) -- the interpreter is the judge; the JIT has a bug in string.sub
  chunk()

  local function line_in_script()
    for level = 2, math.huge do
      local info = debug.getinfo(level, "Sl")
      if info.source == "=script" then
        return info.currentline
      end
    end
  end
  for _, hook in ipairs(hooks) do
    for _, fields in ipairs(calls) do
      local ok, line = xpcall(hook, line_in_script, { fields = fields })
      if not ok then
        faults[#faults + 1] = line
        break
      end
    end
  end
  for _, fn in ipairs(at_end) do
    fn()
  end
  ffi.fill(memory, 0) -- until here, it must not be collected
  return printed, faults
end
