local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("after a child of the target has exited", function()
  local box = sandbox.each(before_each, after_each)

  local COUNT = [[hp.on("record_end", function(rec) print(rec.samples) end)]]

  local function shell_line(line)
    needs.bpf()
    needs.tracepoints()
    return { "--", "sh", "-c", line, recipes.program "" }
  end

  it("a kernel hook on a uprobe still runs", function()
    local command = shell_line '"$0" sleep 1; "$0" sleep 1; "$0" sleep 1; exit'
    local result = box:hookperf("trace", "uprobe:libc:usleep", "print(arg1)", command)
    expect.output("1000\n1000\n1000\n", result)
  end)

  it("a kernel filter still drops samples", function()
    local command = shell_line '"$0" numbered 5; "$0" numbered 5; exit'
    expect.output(
      "2\n",
      box:script(COUNT .. [[
      hp.event("syscalls:sys_enter_lseek", { filter = function(s) return s.fields.offset == 2 end })
    ]], command)
    )
  end)

  describe("a uprobe stays in the siblings that took turns with it on a CPU", function()
    local SIBLINGS = [[
      for i in 1 2 3 4 5 6; do
        "$0" cpu 0 sleep ${i}0 sleep ${i}0 sleep ${i}0 sleep ${i}0 sleep ${i}0 &
      done; wait
    ]]
    local GRANDCHILDREN = ("(%s); exit"):format(SIBLINGS)

    it("in a library #guest #oldest", function()
      local result = box:script(COUNT, "-e", "uprobe:libc:usleep", shell_line(SIBLINGS))
      assert.is_nil(expect.output("30\n", result).stderr:find "missed")
    end)

    it("in their own program, at any depth #guest #oldest", function()
      shell.output { "cp", sandbox.workload "steps", box:path "own" }
      local command = shell_line(GRANDCHILDREN)
      command[#command] = "./own"
      local result = box:hookperf("trace", "uprobe:./own:step_sleep", "count()", command)
      assert.equal("", expect.output("count(): 30\n", result).stderr)
    end)

    it("in a library at any depth, or else there is a notice #guest", function()
      local result = box:script(COUNT, "-e", "uprobe:libc:usleep", shell_line(GRANDCHILDREN))
      local major, minor = shell.read("/proc/sys/kernel/osrelease"):match "^(%d+)%.(%d+)"
      if major * 1000 + minor < 6012 then
        expect.contains(result.stderr, "may have missed calls", "use -a")
      else
        expect.output("30\n", result)
      end
    end)
  end)
end)
