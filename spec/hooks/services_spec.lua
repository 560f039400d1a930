-- One known workload, however it is deployed, gives each tool the same answer with no further flag.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

local SOURCE = sandbox.root .. "/spec/workloads/service.c"

local QUESTIONS = {
  top = {
    { "top", "--rows", 1 },
    function(result) assert.matches("service[^\n]* crunch\n", result.stdout) end,
  },
  funclatency = {
    { "funclatency", "--function", "service:serve" },
    function(result) assert.matches("\nserve +100 ", result.stdout) end,
  },
  memleak = {
    { "memleak", "--rows", 1 },
    function(result)
      local leak = "100000 bytes in 100 blocks from\n[^\n]*malloc[^\n]*\n +serve%+"
      assert.matches(leak, result.stdout)
    end,
  },
  ["a one-liner"] = {
    { "trace", "uprobe:libc:malloc", "if arg1 == 1000 then count() end" },
    function(result) expect.contains(result.stdout, "count(): 100\n") end,
  },
}

describe("a service", function()
  local box = sandbox.each(before_each, after_each)

  local function build(compiler, ...)
    local flags = { "-O1", "-g", "-fno-omit-frame-pointer", "-o", "service" }
    expect.status(0, box:run(compiler, flags, SOURCE, ...))
  end

  local function copy(from, to)
    box:write(to, "")
    shell.output { "install", from, box:path(to) }
  end

  local function start(...)
    local process = box:spawn(...)
    process:wait_for "ready"
    return process.pid
  end

  -- The command runs once hookperf is watching, and ends with the work.
  local function watching(pid)
    return { "-p", pid, "--", "sh", "-c", ": > go; until [ -e done ]; do sleep 0.01; done" }
  end

  -- Each starts the service, and gives the words that choose it.
  local DEPLOYMENTS = {
    ["started by hookperf"] = function()
      copy(sandbox.workload "service", "service")
      box:write("go", "")
      return { "--", "./service" }
    end,
    ["already running"] = function()
      copy(sandbox.workload "service", "service")
      return watching(start "./service")
    end,
    ["forked into workers"] = function()
      copy(sandbox.workload "service", "service")
      return watching(start("./service", 4))
    end,
    ["in its own root and PID namespace, with another libc"] = function()
      needs.root()
      needs.program "musl-gcc"
      build "musl-gcc"
      local loader = box:run("readelf", "-p", ".interp", "service").stdout:match "/%S+"
      copy(loader, loader:sub(2))
      local enter = "mkdir old; mount --rbind . .; cd $PWD; pivot_root . old; exec /service"
      return watching(start("unshare", "-pfm", "--kill-child", "sh", "-ec", enter))
    end,
    ["linked statically"] = function()
      build("cc", "-static")
      return watching(start "./service")
    end,
    ["with its files replaced"] = function()
      needs.root()
      local libc = shell.output({ "cc", "-print-file-name=libc.so.6" }):match "%S+"
      copy(sandbox.workload "service", "service")
      copy(libc, "lib/libc.so.6")
      local pid = start("env", "LD_LIBRARY_PATH=" .. box:path "lib", "./service")
      os.remove(box:path "service")
      os.remove(box:path "lib/libc.so.6")
      support.install(box, "service")
      copy(libc, "lib/libc.so.6")
      return watching(pid)
    end,
  }

  for deployment, deploy in pairs(DEPLOYMENTS) do
    for tool, question in pairs(QUESTIONS) do
      it(("%s gives %s the known answer"):format(deployment, tool), function()
        kernel.needs_kernel()
        question[2](expect.status(0, box:hookperf(question[1], deploy())))
      end)
    end
  end
end)
