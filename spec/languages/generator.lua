-- Makes up a C or C++ program from a seed: types of every kind, and functions that take them.
local generator = {}

local INTEGERS = {
  { text = "signed char", bits = 8, is_signed = true },
  { text = "unsigned char", bits = 8 },
  { text = "short", bits = 16, is_signed = true },
  { text = "unsigned short", bits = 16 },
  { text = "int", bits = 32, is_signed = true },
  { text = "unsigned", bits = 32 },
  { text = "long", bits = 64, is_signed = true },
  { text = "unsigned long long", bits = 64 },
  { text = "enum mood", bits = 3, is_signed = true },
  { text = "count_t", bits = 16 },
  { text = "bool", bits = 1 },
}
local OTHERS = { "float", "double", "long double", "void *", "__int128" }
local CXX_OTHERS = { "decltype(nullptr)", "int Small::*", "method_t" }

local PRELUDE = [[
#include <stdbool.h>
enum mood { GLUM = -4, GLAD = 3 };
typedef unsigned short count_t;
volatile long sink, zero;
#ifdef __cplusplus
struct Small { int x; };
typedef void (Small::*method_t)();
#endif
]]

local Program = {}
Program.__index = Program

function Program:below(limit)
  self.state = self.state * 48271 % 2147483647
  return self.state % limit
end

function Program:one_in(count)
  return self:below(count) == 0
end

function Program:pick(list)
  return list[self:below(#list) + 1]
end

function Program:name(prefix)
  self.names = self.names + 1
  return prefix .. self.names
end

function Program:line(format, ...)
  self.lines[#self.lines + 1] = format:format(...)
end

-- A value that uses the top bit, as far as a Lua number can hold it.
function Program:value(bits, is_signed)
  local half = 2 ^ (math.min(bits, 52) - 1)
  local value = half + self:below(math.min(half, 2 ^ 30))
  if is_signed then
    value = self:one_in(2) and value - 2 * half or value % half
  end
  return ("%d"):format(value)
end

function Program:other()
  return self:pick(self.is_cxx and self:one_in(2) and CXX_OTHERS or OTHERS)
end

-- Returns its declaration. A struct's `leaves` are the paths to its integers.
function Program:member(leaves, name)
  local integer, choice = self:pick(INTEGERS), self:below(9)
  local inner = #self.structs > 0 and self:pick(self.structs)
  local function leaf(path, bits)
    leaves[#leaves + 1] = { path = path, integer = integer, bits = bits or integer.bits }
  end
  if choice == 0 then
    return ("%s %s;"):format(self:other(), name)
  elseif choice == 1 and integer.bits > 8 then
    leaf(name .. "[1][2]")
    return ("%s %s[2][3];"):format(integer.text, name)
  elseif choice <= 3 and integer.bits >= 8 then
    local bits = integer.bits - self:below(6)
    leaf(name, bits)
    return ("%s %s : %d;"):format(integer.text, name, bits)
  elseif choice == 4 then
    leaf(name)
    return ("union { %s %s; char %s[3]; };"):format(integer.text, name, self:name "m")
  elseif choice == 5 and inner and #inner.leaves < 8 and not inner.has_bases then
    for _, nested in ipairs(inner.leaves) do
      leaves[#leaves + 1] =
        { path = name .. "[1]." .. nested.path, integer = nested.integer, bits = nested.bits }
    end
    return ("struct %s %s[2];"):format(inner.name, name)
  end
  leaf(name)
  return ("%s %s;"):format(integer.text, name)
end

function Program:struct()
  local struct = { name = self:name "s", leaves = {} }
  local head, members = "", {}
  local base = self.is_cxx and #self.structs > 0 and self:one_in(2) and self:pick(self.structs)
  if base then
    struct.has_bases = true
    head = (" : %s%s"):format(self:one_in(2) and "virtual " or "", base.name)
    for i, leaf in ipairs(base.leaves) do
      if i == 1 and not leaf.path:find "%[" then
        members[1] = self:member(struct.leaves, leaf.path) -- which hides the base's
      else
        struct.leaves[#struct.leaves + 1] = leaf
      end
    end
  end
  for _ = 0, self:below(5) do
    members[#members + 1] = self:member(struct.leaves, self:name "m")
  end
  local packing = not base and self:one_in(3) and "__attribute__((packed)) " or ""
  local text =
    ("struct %s%s%s { %s };"):format(packing, struct.name, head, table.concat(members, " "))
  if self.is_cxx and self:one_in(2) then
    struct.name = "shop::" .. struct.name
    text = ("namespace shop { %s }"):format(text)
  end
  self:line("%s", text)
  self:line("struct %s %s;", struct.name, struct.name:match "%w+$" .. "_value")
  self.structs[#self.structs + 1] = struct
end

-- Returns its declaration and its argument. `reads` gets the integers that it leads to.
function Program:parameter(reads)
  local name, choice = self:name "p", self:below(8)
  local struct = self:pick(self.structs)
  local variable = struct.name:match "%w+$" .. "_value"
  if choice == 0 then
    local text = self:other()
    return text .. " " .. name, self.is_cxx and "{}" or "0"
  elseif choice <= 2 and #struct.leaves > 0 then
    reads[#reads + 1] = name .. "." .. self:pick(struct.leaves).path
    if self.is_cxx and choice == 2 then
      return ("const %s &%s"):format(struct.name, name), variable, name .. "."
    end
    return ("struct %s *%s"):format(struct.name, name), "&" .. variable, name .. "->"
  elseif choice == 3 then
    return ("struct %s %s"):format(struct.name, name), variable
  end
  local integer = self:pick(INTEGERS)
  reads[#reads + 1] = name
  return integer.text .. " " .. name,
    ("(%s)(%sLL + zero)"):format(integer.text, self:value(integer.bits, integer.is_signed))
end

function Program:fn()
  local fn, parameters, arguments, uses = { name = self:name "f", reads = {} }, {}, {}, {}
  for i = 1, 1 + self:below(9) do
    local before = #fn.reads
    local declaration, argument, access = self:parameter(fn.reads)
    parameters[i], arguments[i] = declaration, argument
    if #fn.reads > before then
      uses[#uses + 1] = ("sink = %s;"):format((fn.reads[#fn.reads]:gsub("^%w+%.", access or "", 1)))
    end
  end
  local result = self:pick { "void", "long", "double", "struct " .. self:pick(self.structs).name }
  local body = result == "void" and "" or ("static %s result; return result;"):format(result)
  local convention = jit.arch == "x64" and self:one_in(5) and "__attribute__((ms_abi)) " or ""
  self:line("%s__attribute__((noinline)) %s%s %s(%s)\n{\n%s\nsink++;\n%s\n}",
    self.is_cxx and 'extern "C" ' or "",
    convention, result, fn.name, table.concat(parameters, ", "), table.concat(uses, "\n"), body)
  fn.call = ("%s(%s);"):format(fn.name, table.concat(arguments, ", "))
  self.functions[#self.functions + 1] = fn
end

-- Returns { text, structs = { { name } }, functions = { { name, reads } } }. Each function is
-- called once, in order. A read is an expression such as "p1" or "p2.m3[1][2]".
function generator.program(seed, is_cxx)
  local program = setmetatable({ state = seed * 7919 + 1, is_cxx = is_cxx, names = 0,
    lines = { PRELUDE }, structs = {}, functions = {} }, Program)
  for _ = 1, 16 do
    program:struct()
  end
  for _ = 1, 24 do
    program:fn()
  end
  program:line "int main(void)\n{"
  for _, struct in ipairs(program.structs) do
    for _, leaf in ipairs(struct.leaves) do
      program:line("%s_value.%s = (%s)%sLL;", struct.name:match "%w+$", leaf.path,
        leaf.integer.text, program:value(leaf.bits, leaf.integer.is_signed))
    end
  end
  for _, fn in ipairs(program.functions) do
    program:line("%s", fn.call)
  end
  program:line "return 0;\n}"
  program.text = table.concat(program.lines, "\n") .. "\n"
  return program
end

return generator
