-- Debian's own servers, whose work is done by the children of the process that one knows.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("-p of the parent alone", function()
  local box = sandbox.each(before_each, after_each)

  -- The one row of `top --by process` is not the parent's.
  local function assert_profiles_worker(result, parent, name)
    local stdout = expect.status(0, result).stdout
    local pid = stdout:match(" (%d+) +" .. name .. "\n")
    assert.is_truthy(pid, stdout)
    assert.not_equal(parent, tonumber(pid))
    assert.matches("takes in %d+ descendants", result.stderr)
  end

  describe("has the workers of nginx", function()
    -- Sends requests one after another, and reads each answer.
    local CLIENT = [[
      import socket, sys
      for _ in range(int(sys.argv[1])):
          with socket.socket(socket.AF_UNIX) as s:
              s.connect("socket"); s.send(b"GET / HTTP/1.0\r\n\r\n"); s.recv(999)
    ]]

    local function start()
      kernel.needs_kernel()
      needs.root()
      box:write("client.py", (CLIENT:gsub("^ +", ""):gsub("\n      ", "\n")))
      box:write("nginx.conf", ([[
        daemon off; worker_processes 2; pid pid; events {}
        http { access_log off; server { listen unix:%s; return 200; } }
      ]]):format(box:path "socket"))
      local nginx = box:spawn("/usr/sbin/nginx", "-p", box.dir, "-c", "nginx.conf", "-e", "stderr")
      finally(function()
        nginx:signal "TERM" -- so that it reaps its workers
        nginx:wait()
      end)
      shell.wait_until(function()
        return #shell.lines(shell.run({ "pgrep", "-P", nginx.pid }).stdout) == 2
      end, "the workers")
      return nginx.pid
    end

    it("in a profile", function()
      local pid = start()
      local top = { "top", "--by", "process", "--rows", 1, "-p", pid }
      assert_profiles_worker(box:hookperf(top, "--", "python3", "client.py", 5000), pid, "nginx")
    end)

    it("in a trace", function()
      local trace = { "trace", "uprobe:nginx:ngx_http_process_request", "count()", "-p", start() }
      expect.output("count(): 50\n", box:hookperf(trace, "--", "python3", "client.py", 50))
    end)
  end)

  describe("has the backends of PostgreSQL", function()
    local AS_NOBODY = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }

    -- Its session connects before the recording, and then waits for the file `go`.
    local function start(statements)
      kernel.needs_kernel()
      needs.root()
      local bin = shell.output({ "sh", "-c", "ls -d /usr/lib/postgresql/*/bin" }):match "(%S+)\n$"
      shell.output { "chown", "65534", box.dir }
      expect.status(0, box:run(AS_NOBODY, bin .. "/initdb", "-N", "-U", "spec", "-D", "data"))
      local settings = { "-h", "", "-k", box.dir }
      local server = box:spawn(AS_NOBODY, bin .. "/postgres", "-D", "data", settings)
      finally(function()
        server:signal "QUIT" -- on which it removes its shared memory
        server:wait()
      end)
      server:wait_for("ready to accept", "stderr")
      local wait = "\\! echo ready; until [ -e go ]; do sleep 0.01; done\n"
      box:write("session.sql", wait .. statements .. "\\! : > done\n")
      box:spawn(bin .. "/psql", "-Xq", "-h", box.dir, "-f", "session.sql", "postgres", "spec")
        :wait_for "ready"
      local drive = ": > go; until [ -e done ]; do sleep 0.01; done"
      return server.pid, { "-p", server.pid, "--", "sh", "-c", drive }
    end

    it("in a profile", function()
      local pid, target = start "select count(*) from generate_series(1, 3000000);\n"
      local top = { "top", "--by", "process", "--rows", 1 }
      assert_profiles_worker(box:hookperf(top, target), pid, "postgres")
    end)

    it("in a trace", function()
      local _, target = start(("select 1;\n"):rep(20))
      local trace = { "trace", "usdt:postgres:postgresql:query__start", "count(str(arg1))" }
      assert.matches("select 1; +20\n", expect.status(0, box:hookperf(trace, target)).stdout)
    end)
  end)
end)
