--- Codecs for structs and arrays, which Lua sees as plain tables.
local check = require "hookperf.base.check"
local ffi = require "ffi"

--- Converts between a Lua value and the `size` bytes at a `uint8_t *`.
--- `write` is given bytes that are zero, or else that `read` as `old`.
---@class hookperf.Codec
---@field size integer
---@field read fun(at: any): any
---@field write fun(at: any, value: any, old: any)
---@field add fun(a: any, b: any): any
---@field zero any the value of zeroed bytes
---@field lossy boolean? whether writing what was read can give other bytes
---@field is_text boolean?
---@field locate (fun(key: any): hookperf.Codec, integer)? a part and its offset; raises if none
---@field members table<string, hookperf.Member>? a struct's
---@field count integer? an array's length
---@field read_rest (fun(at: any, length: integer): any)? of an array that has no length of its own
---@field tail hookperf.Member? a struct's last member, if that is such an array

---@class hookperf.Member
---@field name string
---@field codec hookperf.Codec
---@field offset integer
---@field first_bit integer
---@field bits integer

local composites = {}

--- The bytes that a table was read from, for the types that a table cannot capture: those with
--- padding, overlapping members or text. A key has to go back to the kernel as it came. They are
--- in a metatable of its own, which costs far less than an entry in a weak table.
---@param value any
---@return string?
function composites.origin(value)
  local metatable = getmetatable(value)
  local origin = type(metatable) == "table" and rawget(metatable, "origin")
  return type(origin) == "string" and origin or nil
end

--- A live view of a global stands for what it holds now.
---@param value any
---@return any
local function plain(value)
  local metatable = type(value) == "userdata" and getmetatable(value)
  local read = type(metatable) == "table" and rawget(metatable, "__read")
  return read and read() or value
end

--- Writes a part only if it changed, so that one member of a union does not undo another.
---@param codec hookperf.Codec
---@param at any
---@param value any
---@param old any
local function update(codec, at, value, old)
  if rawequal(value, nil) then
    if not rawequal(old, nil) then
      codec.write(at, codec.zero, old)
    end
  elseif not rawequal(value, old) then
    local stays_nan = type(value) == "number" and value ~= value and old ~= old
    if not stays_nan then
      codec.write(at, value, old)
    end
  end
end

---@param codec hookperf.Codec
---@return hookperf.Codec
local function remember_origins(codec)
  local size, read, write = codec.size, codec.read, codec.write
  local function bytes(value)
    return composites.encode(codec, value)
  end
  function codec.read(at)
    return (setmetatable(read(at), { origin = ffi.string(at, size), __bytes = bytes }))
  end
  function codec.write(at, value, old)
    local origin = not old and composites.origin(value)
    if origin and #origin == size then
      ffi.copy(at, origin, size)
      old = read(at)
    end
    write(at, value, old)
  end
  return codec
end

---@param codec hookperf.Codec
---@param value any
---@return string
function composites.encode(codec, value)
  local bytes = ffi.new("uint8_t[?]", codec.size)
  codec.write(bytes, value)
  return (ffi.string(bytes, codec.size))
end

--- `count` values, `stride` bytes apart.
---@param element hookperf.Codec
---@param count integer
---@param stride integer
---@param what string
---@return hookperf.Codec
function composites.list(element, count, stride, what)
  local function locate(index)
    if type(index) ~= "number" or index < 1 or index > count or index % 1 ~= 0 then
      check.fail("%s has indexes from 1 to %d, not %s", what, count, check.describe(index))
    end
    return element, (index - 1) * stride
  end

  return {
    size = count * stride,
    count = count,
    zero = {},
    lossy = element.lossy,
    locate = locate,
    add = function(a, b)
      for index = 1, count do
        a[index] = element.add(a[index], b[index])
      end
      return a
    end,
    read = function(at)
      local list = {}
      for index = 1, count do
        list[index] = element.read(at + (index - 1) * stride)
      end
      return list
    end,
    write = function(at, list, old)
      list = plain(list)
      if type(list) ~= "table" then
        check.fail("%s must be a list of %d values, not %s", what, count, check.describe(list))
      end
      for index in next, list do
        locate(index)
      end
      for index = 1, count do
        update(element, at + (index - 1) * stride, rawget(list, index), old and old[index])
      end
    end,
  }
end

---@param element hookperf.Codec
---@param count integer
---@param what string
---@return hookperf.Codec
function composites.array(element, count, what)
  local codec = composites.list(element, count, element.size, what)
  if count == 0 and element.size > 0 then
    function codec.read_rest(at, length)
      local list = {}
      for index = 1, math.floor(length / element.size) do
        list[index] = element.read(at + (index - 1) * element.size)
      end
      return list
    end
  end
  return codec.lossy and remember_origins(codec) or codec
end

--- Whether the members, read and written back, account for each bit exactly once.
---@param members hookperf.Member[]
---@param size integer
---@return boolean
local function is_faithful(members, size)
  local next_bit = 0
  for _, member in ipairs(members) do
    if member.codec.lossy or member.first_bit ~= next_bit then
      return false
    end
    next_bit = next_bit + member.bits
  end
  return next_bit == size * 8
end

local READER = [[
local reads, metatable, setmetatable = ...
return function(at) return (setmetatable({ %s }, metatable)) end
]]

--- Generated, so that the table is made at its full size and the JIT sees straight code. A loop
--- over the members would be one call that keeps changing.
---@param members hookperf.Member[]
---@param metatable table
---@return fun(at: any): table
local function struct_reader(members, metatable)
  local reads, fields = {}, {}
  for i, member in ipairs(members) do
    reads[i] = member.codec.read
    fields[i] = ("[%q] = (reads[%d](at + %d))"):format(member.name, i, member.offset)
  end
  local source = READER:format(table.concat(fields, ", "))
  return assert(loadstring(source, "=[hookperf.bpf reader]"))(reads, metatable, setmetatable)
end

--- A struct or a union: the two differ only in whether their members overlap.
---@param members hookperf.Member[]
---@param size integer
---@param what string
---@return hookperf.Codec
function composites.struct(members, size, what)
  local by_name, metatable, last = {}, {}, members[#members]
  for _, member in ipairs(members) do
    by_name[member.name] = member
  end

  local function locate(name)
    local member = by_name[name]
    if not member then
      local known = check.names(by_name)
      check.fail("%s has no member %s; the members are: %s", what, check.describe(name), known)
    end
    return member.codec, member.offset
  end

  local function update_members(at, value, old, absent)
    for i = 1, #members do
      local member = members[i]
      local part = rawget(value, member.name)
      if rawequal(part, nil) == absent then
        update(member.codec, at + member.offset, part, old and old[member.name])
      end
    end
  end

  ---@type hookperf.Codec
  local codec = {
    size = size,
    zero = {},
    members = by_name,
    lossy = not is_faithful(members, size),
    locate = locate,
    add = function(a, b)
      for _, member in ipairs(members) do
        a[member.name] = member.codec.add(a[member.name], b[member.name])
      end
      return a
    end,
    read = struct_reader(members, metatable),
    tail = last and last.codec.read_rest and last or nil,
    write = function(at, value, old)
      value = plain(value)
      for name in next, check.type(value, "table", what) do
        locate(name)
      end
      -- Zeroing comes first, since a member that was taken away may overlap one that was set.
      if old then
        update_members(at, value, old, true)
      end
      update_members(at, value, old, false)
    end,
  }

  function metatable.__bytes(value)
    return composites.encode(codec, value)
  end
  return codec.lossy and remember_origins(codec) or codec
end

return composites
