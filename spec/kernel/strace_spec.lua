local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

local SERVER = { "redis-server", "--port", 0, "--unixsocket", "socket", "--save", "" }
local THREADED = { "--io-threads", 3, "--io-threads-do-reads", "yes" }

-- The server's threads are still in a call when it ends, and strace counts those that return.
local MOST_UNFINISHED = 12

describe("a count of system calls", function()
  local box = sandbox.each(before_each, after_each)

  it("agrees with strace on a threaded server under load #guest", function()
    needs.guest()
    needs.program "redis-server"
    support.needs_kernel()
    local traced = { "strace", "-cf", "-o", "strace.txt", SERVER, THREADED }
    local code = 'if comm ~= "strace" then count(event) end'
    local tracer = box:spawn(sandbox.binary, "trace", "syscalls:sys_enter_*", code, "--", traced)
    tracer:wait_for "eady to accept connections"
    expect.status(0, box:run("redis-benchmark", "-s", "socket", "-t", "set,get", "-n", 300, "-q"))
    box:run("redis-cli", "-s", "socket", "shutdown", "nosave")
    local result = expect.status(0, tracer:wait())
    assert.equal("", result.stderr)

    local surplus, total = { execve = 1 }, 0 -- which it enters under strace's name
    for name, count in result.stdout:gmatch "syscalls:sys_enter_(%S+) +(%d+)" do
      name = name == "newuname" and "uname" or name == "newfstat" and "fstat" or name
      surplus[name], total = tonumber(count), total + count
    end
    for count, name in box:read("strace.txt"):gmatch "\n *[%d.]+ +[%d.]+ +%d+ +(%d+) [ %d]*(%S+)" do
      surplus[name] = name ~= "total" and (surplus[name] or 0) - count or nil
    end
    local unfinished = 0
    for name, count in pairs(surplus) do
      assert.is_true(count == 0 or count > 0 and (name == "futex" or name == "exit_group"), name)
      unfinished = unfinished + count
    end
    assert.is_true(total > 1500 and unfinished <= MOST_UNFINISHED, total .. " " .. unfinished)
  end)
end)
