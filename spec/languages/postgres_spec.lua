local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

local CLIENTS, TURNS = 2, 50

-- The server listens only on a socket in the spec's directory.
local BENCHMARK = ([[
  initdb --no-sync -D data >/dev/null
  trap 'pg_ctl -D data -m immediate stop >/dev/null' EXIT
  pg_ctl -D data -l log -o "-k $PWD -c listen_addresses= -c fsync=off" start >/dev/null
  pgbench -h "$PWD" -n -c %d -t %d -f work.sql postgres >/dev/null
]]):format(CLIENTS, TURNS)

describe("PostgreSQL under pgbench", function()
  local box = sandbox.each(before_each, after_each)

  it("has the percentiles of each statement's latency in one line", function()
    support.needs_kernel()
    needs.root()
    local installed = box:run("sh", "-c", "ls -d /usr/lib/postgresql/*/bin/postgres").stdout
    local directory = installed:match "([^\n]*)/postgres\n$" or needs.skip "needs PostgreSQL"
    box:write("work.sql", "SELECT 1;\nSELECT pg_sleep(0.002);\n")
    shell.output { "chown", "65534", box.dir }

    local result = box:run(
      { "env", "PATH=" .. directory .. ":" .. os.getenv "PATH", sandbox.binary, "trace", "--json" },
      "usdt:postgres:query__start -> usdt:postgres:query__done",
      "percentiles(duration, str(arg1))",
      { "--", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" },
      { "sh", "-ec", BENCHMARK }
    )
    local rows = expect.status(0, result).stdout
    local function row(statement)
      local value = rows:match('"keys":%["' .. statement .. '"%],"value":(%b{})') or error(rows)
      return tonumber(value:match '"count":(%d+)'), tonumber(value:match '"p50":(%d+)')
    end
    local naps, median = row "SELECT pg_sleep%(0.002%);"
    assert.same({ CLIENTS * TURNS, CLIENTS * TURNS }, { naps, (row "SELECT 1;") })
    assert.is_true(median >= 0.97 * 2e6)
    assert.is_nil(result.stderr:find "lost", result.stderr)
  end)
end)
