-- Two runs of one script, each behind a node exporter, and a Prometheus that scrapes both.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local UNIT = sandbox.root .. "/tools/hookperf@.service"

local SCRIPT = [[
  local hp = require "hookperf"
  local calls = hp.sum("calls", { labels = "comm" })
  local latency = hp.hist("sleep", { unit = "ns" })
  local spread = hp.percentiles("fine sleep", { unit = "ns" })

  hp.kernel("syscalls:sys_enter_getppid", function(s) calls:by(s.comm):add() end)
  hp.span("syscalls:sys_enter_clock_nanosleep", function(s)
    latency:add(s.duration)
    spread:add(s.duration)
  end)
  hp.every(0.05, function() calls:drain() end)
]]

describe("a fleet", function()
  local box = sandbox.each(before_each, after_each)

  -- Starts a server on a port that the kernel chooses, and gives its address.
  local function serve(program, ...)
    needs.program(program)
    local process = box:spawn(program, "--web.listen-address=127.0.0.1:0", ...)
    return shell.wait_until(function()
      return process:output("stderr"):match '"Listening on" address=(%S+)\n'
    end, program)
  end

  local function start_host(name, work)
    box:write(name .. "/.keep", "")
    expect.status(0, box:hookperf("./script.lua", "--prometheus", name .. "/out.prom", work))
    expect.output("", box:run("sh", "-c", 'promtool check metrics <"$0" 2>&1', name .. "/out.prom"))
    local only_files = { "--collector.disable-defaults", "--collector.textfile" }
    return serve("prometheus-node-exporter", only_files, "--collector.textfile.directory=" .. name)
  end

  it("has its exact count, and its latency, in Prometheus", function()
    kernel.needs_kernel()
    needs.program "curl"
    box:write("script.lua", SCRIPT)
    local quick = recipes.steps("getppid 1234" .. (" sleep 5"):rep(30))
    local slow = { recipes.steps "getppid 4000 name", support.HOSTILE[1], "getppid", 321 }
    slow[#slow + 1] = { "sleep", 300, "sleep", 300, "sleep", 300 }
    local hosts = { start_host("quick", quick), start_host("slow", slow) }
    local job = "{ job_name: node, scrape_interval: 2s, static_configs: [{ targets: [%q, %q] }] }"
    box:write("prometheus.yml", "scrape_configs: [" .. job:format(unpack(hosts)) .. "]")
    local server = serve("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data")

    local function query(expression)
      local url = ("http://%s/api/v1/query"):format(server)
      local reply = box:run("curl", "-sf", "--noproxy", "*", "--data-urlencode",
        "query=" .. expression, url)
      local first = reply.status == 0 and support.decode(reply.stdout).data.result[1]
      return first and tonumber(first.value[2])
    end
    shell.wait_until(function() return query "count(hookperf_lost_total)" == 2 end, "two scrapes")

    assert.equal(5555, query "sum(hookperf_calls_total)")
    assert.equal(321, query [[sum(hookperf_calls_total{comm="a b;\"c\\\\x0a\\xff"})]])
    assert.equal(0, query "sum(hookperf_lost_total) + sum(node_textfile_scrape_error)")
    for _, name in ipairs { "hookperf_sleep_seconds", "hookperf_fine_sleep_seconds" } do
      local quantile = "histogram_quantile(%g, sum by (le) (" .. name .. "_bucket))"
      local usual, worst = query(quantile:format(0.25)), query(quantile:format(0.97))
      assert.equal(33, query("sum(" .. name .. "_count)"))
      assert.is_true(query("sum(" .. name .. "_sum)") >= 1.05)
      -- A busy machine only ever makes a sleep longer.
      assert.is_true(usual > 0.004 and usual < 0.1, usual)
      assert.is_true(worst > 0.26 and worst < 5, worst)
    end
  end)

  it("has a unit that passes systemd-analyze, and whose commands work", function()
    kernel.needs_kernel()
    needs.program "systemd-analyze"
    local unit = shell.read(UNIT)
    box:write("hookperf@calls.service", unit)
    expect.output("", box:run("sh", "-c", "systemd-analyze verify ./hookperf@calls.service 2>&1"))

    local function command(name)
      local line = unit:gsub("\\\n", ""):match("\n" .. name .. "=([^\n]*)")
      return {
        "env", "PATH=" .. sandbox.build .. ":" .. os.getenv "PATH", "HOOKPERF_PATH=" .. box.dir,
        "TEXTFILE_DIRECTORY=.", "OPTIONS=-- " .. sandbox.workload "steps" .. " getppid 9 say ready "
          .. "await never",
        "sh", "-c", "exec " .. line:gsub("/run/hookperf%-%%i", "."):gsub("%%i", "calls"),
      }
    end
    box:write("calls.lua", SCRIPT)
    local service = box:spawn(command "ExecStart")
    service:wait_for "ready"
    box:write("calls.lua", SCRIPT .. 'hp.sum("edits"):add()')
    expect.status(0, box:run(command "ExecReload"))
    service:signal "TERM"
    service:wait()
    expect.contains(box:read "hookperf-calls.prom", '{comm="steps"} 9\n', "edits_total 1\n")
    expect.status(0, box:run(command "ExecStopPost"))
    assert.is_false(box:exists "hookperf-calls.prom")
  end)
end)
