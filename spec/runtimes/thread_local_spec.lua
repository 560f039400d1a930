local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local suite = require "spec.runtimes.suite"

local MODULE = [[
local hp = require "hookperf"
hp.runtime {
  name = "marks",
  files = { "program", "libowner.so" },
  attach = function(_, file)
    assert(file:thread_local "set_mark" == nil and file:thread_local "absent" == nil)
    local mark, size = file:thread_local "mark"
    assert(not mark or size == 8)
    return mark and { mark = mark }
  end,
  walk = function(thread, c) thread:frame(thread:read(thread:thread_local(c.mark))) end,
  describe = function(_, _, mark) return ("mark_%d_"):format(mark) end,
}
]]
local TRACER = [[
local marks = hp.sum("marks", { keys = hp.stack })
hp.kernel("syscalls:sys_enter_getppid", function(s) marks:by(s.stack_id):add() end)
hp.on("record_start", function() print "recording" end)
]]

local DIALECT = jit.arch == "x64" and "-mtls-dialect=gnu2" or "-mtls-dialect=trad"
local WAYS = {
  { "a program", is_on_arm = true },
  { "a program at a fixed address", program = { "-no-pie" } },
  { "a static program", program = { "-static" } },
  { "a library", library = {}, program = { "-Wl,--no-as-needed", "./libowner.so" } },
  { "a library that is loaded later", library = {}, is_on_arm = true },
  { "one that hides it", library = {}, scope = "static" },
  { "one in the other dialect", library = { DIALECT } },
  { "one in the other dialect that hides it", library = { DIALECT }, scope = "static" },
  {
    "one in the other dialect that is there from the start",
    library = { DIALECT },
    program = { "-Wl,--no-as-needed", "./libowner.so" },
  },
  { "one with a fixed place", library = { "-ftls-model=initial-exec" }, only = "gcc" },
}

for _, compiler in ipairs { "gcc", "musl-gcc" } do
  describe(("a thread-local variable (%s)"):format(compiler), function()
    local box = sandbox.each(before_each, after_each)

    local function build(way)
      local words = { compiler, "-O1", "-pthread", "-DSCOPE=" .. (way.scope or "") }
      local source = suite.PROGRAMS .. "locals.c"
      if way.library then
        local flags = { "-DOWNER", "-shared", "-fPIC", way.library }
        expect.status(0, box:run(words, flags, "-o", "libowner.so", source))
      end
      local parts = way.library and { "-DUSER" } or { "-DUSER", "-DOWNER" }
      expect.status(0, box:run(words, parts, "-o", "program", source, way.program or {}))
    end

    for _, way in ipairs(WAYS) do
      if (way.only or compiler) == compiler then
        local tag = way.is_on_arm and compiler == "gcc" and " #arm64" or ""
        it("is found in " .. way[1] .. tag, function()
          needs.bpf()
          needs.program(compiler)
          build(way)
          box:write("marks.lua", MODULE)
          box:write("tracer.lua", MODULE .. TRACER)
          local process, release = suite.start(box, "./program")
          local blocked = box:hookperf("threads", "-s", "marks.lua", "-p", process.pid)
          for _, mark in ipairs { "mark_111_", "mark_222_", "mark_0_" } do
            expect.contains(expect.status(0, blocked).stdout, mark)
          end
          local tracer = box:spawn(sandbox.binary, "./tracer.lua", "-p", process.pid)
          tracer:wait_for "recording"
          release()
          expect.contains(expect.status(0, tracer:wait()).stdout, "mark_333_")
        end)
      end
    end
  end)
end
