local expect = require "spec.support.expect"
local postgres = require "spec.languages.postgres"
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

-- One session holds a table's lock, and another waits for it. Prints the latter's pid.
local BLOCKING = [[
  initdb --no-sync -D data >/dev/null
  trap 'pg_ctl -D data -m immediate stop >/dev/null' EXIT
  pg_ctl -D data -l log -o "-k $PWD -c listen_addresses= -c deadlock_timeout=1h" start >/dev/null
  ask() { psql -h "$PWD" -Atqc "$1" postgres; }
  await() { until ask "SELECT pid FROM pg_stat_activity WHERE $1" | grep .; do sleep 0.02; done; }
  ask 'CREATE TABLE t ()'
  ask 'BEGIN; LOCK t; SELECT pg_sleep(3600)' 2>/dev/null &
  await "wait_event = 'PgSleep'" >/dev/null
  ask 'SELECT * FROM t' 2>/dev/null &
  await "wait_event = 'relation'"
  until [ -e done ]; do sleep 0.02; done
]]

describe("a session of PostgreSQL that waits for a table", function()
  local box = sandbox.each(before_each, after_each)

  it("is there for the whole of a later run, with its stack", function()
    support.needs_kernel()
    local server = box:spawn(postgres.on_path(box), postgres.AS_NOBODY, "sh", "-ec", BLOCKING)
    finally(function()
      box:write("done", "")
      server:wait()
    end)
    server:wait_for "\n"
    local pid = server:output():match "%d+"
    shell.wait_until(function()
      return shell.read(("/proc/%d/stat"):format(pid)):find "%) S "
    end, "the session to block")

    local tell = "hp.on('record_end', function(rec) print('lasted', rec.duration) end)"
    local result = box:hookperf("folded", "--wall", "-p", pid, "--duration", "200ms", "--lua", tell)
    local stacks = expect.status(0, result).stdout
    local waited = 0 -- a stray signal may split the wait
    for time in stacks:gmatch ";main;[^\n]*;LockRelationOid;[^\n]*%[waiting%] (%d+)" do
      waited = waited + time
    end
    assert(waited > 0.9 * stacks:match "lasted\t(%d+)", stacks)
    expect.contains(box:hookperf("threads", "-p", pid).stdout, "sleeping in epoll_", "ProcSleep")
  end)
end)

describe("PostgreSQL under pgbench", function()
  local box = sandbox.each(before_each, after_each)

  it("has the percentiles of each statement's latency in one line", function()
    support.needs_kernel()
    box:write("work.sql", "SELECT 1;\nSELECT pg_sleep(0.002);\n")

    local result = box:run(
      { postgres.on_path(box), sandbox.binary, "trace", "--json" },
      "usdt:postgres:query__start -> usdt:postgres:query__done",
      "percentiles(duration, str(arg1))",
      { "--", postgres.AS_NOBODY },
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
