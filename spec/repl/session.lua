-- A recording with --listen, and ways to talk to it.
local expect = require "spec.support.expect"
local ffi = require "ffi"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"

ffi.cdef [[
  int repl_socket(int, int, int) __asm__("socket");
  int repl_connect(int, const void *, int) __asm__("connect");
  long repl_send(int, const void *, size_t, int) __asm__("send");
  long repl_recv(int, void *, size_t, int) __asm__("recv");
  int repl_shutdown(int, int) __asm__("shutdown");
  int repl_close(int) __asm__("close");
]]

local C = ffi.C
local AF_UNIX, STREAM_CLOEXEC, SHUT_WR, NO_WAIT, NO_SIGNAL = 1, 0x80001, 1, 0x40, 0x4000

local session = {}

local Session = {}
Session.__index = Session

-- `source` becomes script.lua, with `hp` in scope. The workload's steps follow a first "say".
function session.start(box, source, steps, ...)
  local self = setmetatable({ box = box }, Session)
  self:rewrite(source)
  local options = { "record", "--listen", "socket", "-s", "script.lua", ... }
  self.process = box:spawn(sandbox.binary, options, recipes.steps("say ready " .. steps))
  self.process:wait_for "ready"
  return self
end

function Session:rewrite(source)
  self.box:write("script.lua", 'local hp = require "hookperf"; ' .. source)
end

function Session:try(code)
  return self.box:hookperf("attach", "socket", "-e", code)
end

-- What a chunk that has to succeed prints, without the last newline.
function Session:ask(code)
  return (expect.status(0, self:try(code)).stdout:gsub("\n$", ""))
end

function Session:finish()
  self.process:signal "INT"
  return self.process:wait()
end

-- A client that is not `attach`.
function Session:connect()
  local fd, address = C.repl_socket(AF_UNIX, STREAM_CLOEXEC, 0), "\1\0" .. self.box:path "socket"
  assert(C.repl_connect(fd, address, #address + 1) == 0)
  local client, bytes = {}, ffi.new "char[65536]"

  -- Returns how much the socket took.
  function client.send(text, without_waiting)
    return tonumber(C.repl_send(fd, text, #text, NO_SIGNAL + (without_waiting and NO_WAIT or 0)))
  end

  function client.close()
    C.repl_close(fd)
  end

  -- Says no more, and returns all that comes back.
  function client.finish()
    local pieces = {}
    C.repl_shutdown(fd, SHUT_WR)
    repeat
      local got = C.repl_recv(fd, bytes, ffi.sizeof(bytes), 0)
      pieces[#pieces + 1] = ffi.string(bytes, math.max(tonumber(got), 0))
    until got <= 0
    client.close()
    return table.concat(pieces)
  end
  return client
end

return session
