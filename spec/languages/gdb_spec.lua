local expect = require "spec.support.expect"
local generator = require "spec.languages.generator"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"

-- GDB_SEEDS=FIRST-LAST tries other programs.
local FIRST, LAST = (os.getenv "GDB_SEEDS" or "1-2"):match "(%d+)%-(%d+)"

-- `layout` prints a struct's size, and the first bit and the width of each member outside its
-- virtual bases. `show` prints a value, unless gdb cannot: it may be gone, or span nine bytes.
local PRELUDE = [[
python
def members(struct, start, found):
    for field in sorted(struct.fields(), key=lambda field: field.is_base_class):
        if field.bitpos is None or field.artificial:
            continue
        if field.name and not field.is_base_class:
            found.setdefault(field.name, (start + field.bitpos, field.bitsize))
        else:
            members(field.type.strip_typedefs(), start + field.bitpos, found)
    return found

def layout(name):
    struct = gdb.lookup_type(name)
    print("=", name, struct.sizeof)
    for member, place in sorted(members(struct, 0, {}).items()):
        print("=", member, *place)

def show(expression):
    try:
        value = gdb.parse_and_eval(expression)
        is_bool = value.type.strip_typedefs().code == gdb.TYPE_CODE_BOOL
        print("=", expression, str(bool(value)).lower() if is_bool else int(value))
    except gdb.error as error:
        print(expression, error)
end
]]

describe("hookperf agrees with gdb", function()
  local box = sandbox.each(before_each, after_each)

  local function ask_gdb(program, commands)
    needs.program "gdb"
    box:write("commands", PRELUDE .. table.concat(commands, "\n") .. "\n")
    local lines = {}
    local stdout =
      expect.status(0, box:run("gdb", "-nx", "-batch", "-x", "commands", program)).stdout
    for line in ("\n" .. stdout):gmatch "\n= ([^\n]*)" do
      lines[#lines + 1] = line
    end
    return lines
  end

  local function add_our_layout(lines, program, name)
    local text = expect.status(0, box:hookperf("list", "types", "-v", name, program)).stdout
    local members = {}
    for declaration, byte, rest in text:gmatch "([^\n]*); +/%* at (%d+)([^\n]*)" do
      if not (rest:find "virtual" or declaration:find "::m%d" or declaration:find "_vptr") then
        members[#members + 1] = ("%s %d %d"):format(declaration:match "%f[%w]m%d+",
          8 * byte + (rest:match "bit (%d)" or 0), declaration:match " : (%d+)$" or 0)
      end
    end
    table.sort(members)
    lines[#lines + 1] = name .. " " .. text:match "size (%d+)"
    for _, member in ipairs(members) do
      lines[#lines + 1] = member
    end
  end

  local function compare_layouts(generated, program)
    local commands, ours = {}, {}
    for i, struct in ipairs(generated.structs) do
      local name = generated.is_cxx and struct.name or "struct " .. struct.name
      commands[i] = ("python layout(%q)"):format(name)
      add_our_layout(ours, program, name)
    end
    assert.same(ask_gdb(program, commands), ours)
  end

  local function values_in_gdb(generated, program)
    local commands = {}
    for _, fn in ipairs(generated.functions) do
      commands[#commands + 1] = "break " .. fn.name
    end
    for i, fn in ipairs(generated.functions) do
      commands[#commands + 1] = i == 1 and "run" or "continue"
      for _, read in ipairs(fn.reads) do
        commands[#commands + 1] = ("python show(%q)"):format(read)
      end
    end
    return ask_gdb(program, commands)
  end

  local function compare_values(generated, program)
    local theirs, is_known = values_in_gdb(generated, program), {}
    for _, line in ipairs(theirs) do
      is_known[line:match "%S+"] = true
    end
    local script = {}
    for _, fn in ipairs(generated.functions) do
      script[#script + 1] = ("hp.kernel('uprobe:%s:%s', function(s)"):format(program, fn.name)
      for _, read in ipairs(fn.reads) do
        if is_known[read] then
          script[#script + 1] = ("print(%q, s.fields.%s)"):format(read, read)
        end
      end
      script[#script + 1] = "end)"
    end
    local ours = {}
    local result = box:script(table.concat(script, "\n"), "--no-output", "--", program)
    for read, value in expect.status(0, result).stdout:gmatch "(%S+)\t(%S+)\n" do
      ours[#ours + 1] = read .. " " .. value
    end
    assert.is_true(#theirs > 30)
    for i = 1, math.max(#theirs, #ours) do
      assert.equal(theirs[i], ours[i])
    end
  end

  for seed = tonumber(FIRST), tonumber(LAST) do
    for _, compiler in ipairs { "gcc", "clang", "g++", "clang++" } do
      for _, level in ipairs { "-O0", "-O2" } do
        it(("on the types and parameters of %s %s, seed %d"):format(compiler, level, seed),
          function()
          needs.bpf()
          local generated = generator.program(seed, compiler:find "+" ~= nil)
          local program = programs.install(box, { compiler, "-g", "-w", level },
            generated.is_cxx and "generated.cc" or "generated.c", generated.text)
          compare_layouts(generated, program)
          compare_values(generated, program)
        end)
      end
    end
  end
end)
