local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

describe("hp.enum", function()
  local box = sandbox.each(before_each, after_each)

  local function printed(source)
    return (support.load(box, source):output():gsub("\t", " "))
  end

  local function refusal(source) return select(2, pcall(support.load, box, source)) end

  local function build(...)
    needs.program "g++"
    box:write("kinds.cc", [[
      enum step { BACK = -1, STAY, REST = 0, FAR = 200 } step;
      enum class tiny : signed char { LOW = -128 } tiny;
      typedef enum : unsigned long { TOP = 0xffffffffffffffff } mask_t;
      mask_t mask;
      namespace shop { enum state : unsigned { OPEN = 0x80000000 } state; }
      struct order { int id; } order;
      int main() {}
    ]])
    expect.status(0, box:run("g++", "kinds.cc", "-o", "kinds", ...))
    return ("local file = %q "):format(box:path "kinds")
  end

  it("maps the kernel's names and numbers both ways", function()
    needs.bpf()
    assert.equal("PIDTYPE_PID 1 nil 1\n", printed [[
      local kinds = hp.enum "enum pid_type"
      print(kinds[0], kinds.PIDTYPE_TGID, getmetatable(kinds), hp.enum("pid_type").PIDTYPE_TGID)
    ]])
    expect.contains(refusal 'hp.enum "enum pid_typo"', "hp.enum: the kernel has no type")
    expect.contains(refusal 'hp.enum "task_struct"', "is struct task_struct, not an enum")
  end)

  it("keeps the sign and the width of a program's constants", function()
    assert.equal("-1 STAY 0 FAR -128 TOP 2147483648\n", printed(build "-g" .. [[
      local step = hp.enum("enum step", file)
      print(step.BACK, step[0], step.REST, step[200], hp.enum("tiny", file).LOW,
        hp.enum("mask_t", file)[hp.int(-1ULL)], hp.enum("shop::state", file).OPEN)
    ]]))
  end)

  it("says why a program has no such enum", function()
    expect.contains(refusal(build "-g" .. 'hp.enum("stp", file)'), "no type 'stp'", "step")
    expect.contains(refusal(build "-g" .. 'hp.enum("order", file)'), "not an enum")
    expect.contains(refusal(build "-g0" .. 'hp.enum("step", file)'), "build it with -g")
    expect.contains(refusal 'hp.enum("step", "./absent")', "hp.enum: ", "absent")
    expect.contains(refusal "hp.enum(7)", "hp.enum: the type")
  end)

  it("takes the script's own declaration before the kernel's", function()
    assert.equal("MINE\n", printed [[
      require("ffi").cdef "enum pid_type { MINE };"
      print(hp.enum("enum pid_type")[0])
    ]])
  end)
end)
