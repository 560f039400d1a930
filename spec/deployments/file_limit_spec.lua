local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

describe("the limit on open files", function()
  local box = sandbox.each(before_each, after_each)
  -- With its name in it, each probe has a program of its own.
  local COUNT = { "trace", "uprobe:./many:function*", "count(#event > 0)", "--", "./many" }

  local function limited(limits, ...)
    return box:run("prlimit", "--nofile=" .. limits, sandbox.binary, ...)
  end

  local function compile_functions(count)
    needs.bpf()
    needs.tracepoints()
    local lines = {}
    for i = 1, count do
      lines[i] = ("void function%d(void) {}"):format(i)
    end
    lines[count + 1] = ("int main(void) { function1(); function%d(); }"):format(count)
    box:write("many.c", table.concat(lines, "\n"))
    expect.status(0, box:run("cc", "many.c", "-o", "many"))
  end

  it("is raised before probes are added", function()
    compile_functions(20)
    assert.matches(" 2\n$", expect.status(0, limited("32:", COUNT)).stdout)
  end)

  it("as usual leaves room for hundreds of kprobes #guest", function()
    needs.guest()
    needs.kprobes()
    local command = { "trace", "kprobe:tcp_*", "count()", "--", sandbox.workload "loopback", 4 }
    assert.matches("count%(%): %d%d", expect.status(0, limited("1024:524288", command)).stdout)
  end)

  it("stays as it was for the command, and for those of scripts", function()
    needs.perf_events()
    local script = [[
      os.execute "ulimit -n"
      hp.on("record_end", function() print(io.popen("ulimit -Sn; ulimit -Hn"):read "*a") end)
    ]]
    local result = limited("100:200", "record", "--lua", script, "--", "sh", "-c", "ulimit -n")
    expect.output("100\n100\n100\n200\n\n", result)
  end)

  it("is given as the cause wherever a hard one runs out", function()
    compile_functions(60)
    for limit = 64, 72 do
      local cause = ("too many open files for the limit of %d; raise it"):format(limit)
      expect.refusal(limited(limit, COUNT), cause, "ulimit -n")
    end
    local events = { "record", "-e", "syscalls:sys_enter_*", recipes.steps "getppid 1" }
    expect.refusal(limited(100, events), "too many open files for the limit of 100")
    expect.refusal(limited(12, COUNT), "at least 64 open files, not 12", "ulimit -n")
  end)
end)
