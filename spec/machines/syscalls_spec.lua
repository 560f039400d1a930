local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("the names of system calls", function()
  local box = sandbox.each(before_each, after_each)

  it("agree with this machine's headers #arm64", function()
    needs.perf_events()
    local macros = shell.output { "cc", "-E", "-dM", "-includeasm/unistd.h", "-xc", "/dev/null" }
    local numbers, names = {}, {}
    for name, number in macros:gmatch "#define __NR_([%w_]+) (%d+)\n" do
      -- Newer headers know of calls that are younger than the table.
      if name ~= "syscalls" and name ~= "arch_specific_syscall" and tonumber(number) < 472 then
        table.insert(numbers, number)
        table.insert(names, name .. "\n")
      end
    end
    assert.is_true(#names > 250)
    local script = "for _, number in ipairs { %s } do print(hp.syscall_name(number)) end"
    local result = box:script(script:format(table.concat(numbers, ",")), "true")
    expect.output(table.concat(names), result)
  end)
end)
