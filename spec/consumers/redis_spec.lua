-- An investigation at the prompt, in a terminal, of a server that is busy all the while.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local tmux = require "spec.support.tmux"

local SCRIPT = [[
  local hp = require "hookperf"
  local limit = hp.option("slow_ms", 100000, "what counts as slow") * 1e6
  local calls = hp.sum "increments"

  hp.span("uprobe:redis-server:incrCommand", function(s)
    calls:by(s.duration >= limit and "slow" or "quick"):add()
  end)
  hp.on("record_end", function(rec) print("lost: " .. rec.lost) end)
]]

describe("redis", function()
  local box = sandbox.each(before_each, after_each)
  local PROMPT, REDIS = "\nhookperf>$", { "redis-cli", "-s", "redis.socket" }

  it("is investigated with .set, .trace and .watch, and no event is lost", function()
    kernel.needs_kernel()
    needs.program "tmux"
    needs.program "redis-server"
    local server = box:spawn("redis-server", "--port", 0, "--unixsocket", "redis.socket")
    shell.wait_until(function() return box:run(REDIS, "ping").status == 0 end, "redis")
    box:write("slow.lua", SCRIPT)
    local command = shell.quote { sandbox.binary, "./slow.lua", "--repl", "-p", server.pid }
    local terminal = tmux.open(box, finally, command .. "; echo status $?")
    terminal:await "hookperf>$"
    local loop = 'until [ -e stop ]; do "$@" -r 500 incr n >/dev/null; done'
    local load = box:spawn("sh", "-c", loop, "-", REDIS)

    local function watch(expression, pattern)
      terminal:enter(".watch " .. expression)
      terminal:await(pattern .. "[^>]*press a key to stop%)$")
      terminal:type "q"
      terminal:await(PROMPT)
    end
    watch("calls", "\nquick +%d+\n")

    terminal:enter "slow_ms = 0"
    terminal:await "write `%.set slow%-ms VALUE`"
    for _, ms in ipairs { 90000, 0.001, 80000, 0 } do
      terminal:enter(".set slow-ms " .. ms)
      terminal:await("\nslow%-ms is " .. ms .. PROMPT)
    end
    watch("increments", "\nslow +%d+\n")

    terminal:enter ".trace uprobe:redis-server:decrCommand count(comm) percentiles(duration)"
    terminal:await("added trace1[^\n]*" .. PROMPT)
    terminal:enter ".watch trace1"
    terminal:await "count%(comm%): %(empty%)"
    expect.status(0, box:run(REDIS, "-r", 321, "decr", "m"))
    terminal:await "> %.watch trace1\ncount%(comm%):\nredis%-server +321\n"
    terminal:press "C-c"
    terminal:await(PROMPT)

    box:write("stop", "")
    expect.status(0, load:wait())
    terminal:enter ".quit"
    terminal:await "\nstatus 0$"
    local ending = terminal:text():match "\nlost: 0\n.*"
    local counted = ending:match "\nquick +(%d+)" + ending:match "\nslow +(%d+)"
    expect.output(counted .. "\n", box:run(REDIS, "get", "n"))
    assert.matches("\nredis%-server +321\n", ending)
  end)
end)
