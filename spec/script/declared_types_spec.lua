local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("a type from ffi.cdef", function()
  local box = sandbox.each(before_each, after_each)

  local function run(source)
    needs.perf_events()
    local prelude = 'local ffi, declared = require "ffi", require "hookperf.types.declared" '
    return box:script(prelude .. source, "--", "true")
  end

  local function printed(source) return (expect.status(0, run(source)).stdout:gsub("\t", " ")) end

  it("has its members where LuaJIT puts them", function()
    assert.equal(table.concat({
      "tag array 6 0 nil nil",
      "small integer 4 48 3 true",
      "wide integer 4 64 30 false",
      "flag bool 1 96 nil nil",
      "bit bool 1 104 1 nil",
      "low integer 4 128 nil true",
      "all integer 8 128 nil false",
      "next pointer 8 192 nil nil",
      "inner struct 2 256 nil nil",
      "ratio float 8 320 nil nil",
      "tail array 0 384 nil nil",
      "48 2 3 true 48 integer\n",
    }, "\n"), printed [=[
      ffi.cdef [[
        typedef const uint64_t wide_t;
        struct node {
          char tag[2][3];
          const int small : 3;
          unsigned wide : 30;
          bool flag, bit : 1;
          int : 2;
          union { int low; wide_t all; };
          const struct node *next;
          const struct { short x; } inner;
          static const int LIMIT = 4;
          double ratio __attribute__((aligned(8)));
          int tail[];
        };
      ]]
      local node = declared.find "struct node"
      for _, m in ipairs(node.member_list) do
        print(m.name, m.type.kind, m.type.size, m.bit_offset, m.bits, m.type.is_signed)
      end
      local tag = node.members.tag.type
      print(node.size, tag.count, tag.target.count, tag.target.target.is_char,
        node.members.next.type.target.size, declared.find("wide_t").kind)
    ]=])
  end)

  it("has an enum's constants with their sign, and the first name of each", function()
    assert.equal("-1 -2 ZERO 4294967295 TOP\n", printed [=[
      ffi.cdef [[
        enum step { BACK = -1, FAR = -2, ZERO = 0, NONE = 0 };
        typedef enum { TOP = 0xffffffff } top_t;
      ]]
      local step, top = declared.find "enum step", declared.find "top_t"
      print(step.constants.BACK, step.constants.FAR, step.names[0], top.constants.TOP,
        top.names[0xffffffff])
    ]=])
  end)

  it("is found only if a script has defined it, and by the right keyword", function()
    assert.equal("nil nil nil nil nil 4 4 8\n", printed [=[
      ffi.cdef "struct file; struct late; struct holder { struct file *file; };"
      ffi.cdef "struct late { int x; };"
      local find = declared.find
      local function elsewhere(text) return text == "struct file" and find "struct holder" end
      print(find "struct hp_member", find "size_t", find "struct file", find "union late",
        find "struct late *", find("late").size, find("struct late").size,
        find("holder", elsewhere).members.file.type.target.size)
    ]=])
  end)

  it("that is wrong is reported at the script's line", function()
    assert.matches("%.lua:2: declaration specifier expected", run('\nffi.cdef "wrong x;"').stderr)
  end)
end)
