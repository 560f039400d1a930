local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local SOURCE = [[
  volatile long total;
  __attribute__((noinline)) void store(long value) { total = value; }
  int main(void) {
    for (int i = 0; i < 5; i++) store(i);
    return total + total - 8;
  }
]]

describe("a watchpoint", function()
  local box = sandbox.each(before_each, after_each)
  local total, store

  before_each(function()
    box:write("watched.c", SOURCE)
    expect.status(0, box:run("cc", "-O1", "-no-pie", "-o", "watched", "watched.c"))
    local symbols = shell.output { "nm", box:path "watched" }
    total = "mem:0x" .. symbols:match "(%x+) B total"
    store = "mem:0x" .. symbols:match "(%x+) T store"
  end)

  it("samples each write, access or call #arm64", function()
    needs.perf_events()
    local script = ([[
      for _, event in ipairs { %q, %q, %q } do
        local count = 0
        hp.event(event)
        hp.on("sample", function() count = count + 1 end, { event = event })
        hp.on("record_end", function() print(count) end)
      end
    ]]):format(total .. "/8:w:u", total .. ":u", store .. ":x:u")
    expect.output("5\n7\n5\n", box:script(script, "./watched"))
    expect.output("5\n7\n5\n", box:hookperf("replay", "-s", "script.lua"))
    assert.equal(17, box:perf_count())
  end)

  it("names the writer, and takes a period", function()
    needs.perf_events()
    local writer = 'hp.on("sample", function(s) print(s.symbol) end)'
    expect.output(("store\n"):rep(5), box:script(writer, "-e", total .. ":w:u", "./watched"))
    local pinned = { "taskset", "-c", 0, sandbox.binary, "record" }
    expect.status(0, box:run(pinned, "-e", total .. ":w/period=2/u", "./watched"))
    assert.equal(2, box:perf_count())
  end)

  it("is refused with what the processor can do", function()
    needs.perf_events()
    expect.refusal(box:record("-e", total .. "/9:w:u", "./watched"), "1, 2, 4 or 8")
    local many = {}
    for i = 1, 20 do
      many[i] = ("mem:%d:w:u"):format(4096 * i)
    end
    expect.refusal(box:record("-e", table.concat(many, ","), "./watched"), "no debug register")
  end)
end)
