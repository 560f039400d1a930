-- Usage: linter.lua [FIFO]. Has luacheck check its own source. Without a FIFO to wait for, it
-- does so under a hook, and prints each call as the debug library has it.
package.path = "/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua"

local luacheck = require "luacheck"

local sources = {}
for path in io.popen("ls /usr/share/lua/5.1/luacheck/stages/*.lua"):lines() do
  sources[#sources + 1] = assert(io.open(path)):read "*a"
end

local seen = {}

local function note_call()
  local callee, caller = debug.getinfo(2, "nS"), debug.getinfo(3, "Sl")
  local from = caller.what == "C" and "[C]" or caller.source:sub(2) .. ":" .. caller.currentline
  local to = callee.what == "C" and "[C]\t0\t0"
    or ("%s\t%d\t%d"):format(callee.source:sub(2), callee.linedefined, callee.lastlinedefined)
  seen[("%s\t%s\t%s"):format(from, callee.name or "", to)] = true
end

local function lint() assert(luacheck.check_strings(sources).fatals == 0) end

if arg[1] then
  print "ready"
  io.stdout:flush()
  assert(io.open(arg[1])):read "*a"
else
  jit.off()
  debug.sethook(note_call, "c")
end
repeat
  lint()
until not arg[1] or os.clock() > 5
debug.sethook()
for line in pairs(seen) do
  print(line)
end
