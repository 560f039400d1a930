-- Pieces of command lines and scripts that many specs use.
local lfs = require "lfs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local recipes = {}

recipes.GETPPID = { "-e", "syscalls:sys_enter_getppid" }

-- The words of spec/workloads/steps.c, as in `steps "getppid 3 sleep 100"`.
function recipes.program(text)
  local words = { sandbox.workload "steps" }
  for word in text:gmatch "%S+" do
    words[#words + 1] = word
  end
  return words
end

-- The same, as the command of a recording.
function recipes.steps(text)
  return { "--", recipes.program(text) }
end

-- Lua that defines `nap(seconds)`, which blocks, and `busy(seconds)`, which computes.
recipes.WAITS = [[
  local ffi = require "ffi"; ffi.cdef "int usleep(unsigned);"
  local function nap(seconds) ffi.C.usleep(seconds * 1e6) end
  local function busy(seconds) local stop = os.clock() + seconds; while os.clock() < stop do end end
]]

-- A script that counts samples, and prints the accounts for `recipes.accounts` to read.
recipes.ACCOUNTANT = { "--lua", [[
  local seen, reported = 0, { ring = 0, skipped = 0 }
  hp.on("sample", function() seen = seen + 1 end)
  hp.on("lost", function(loss) reported[loss.reason] = reported[loss.reason] + loss.count end)
  hp.on("record_end", function(rec)
    print(("accounts: seen=%d samples=%d dropped=%d lost=%d skipped=%d ring=%d unseen=%d"):format(
      seen, rec.samples, rec.dropped, rec.lost, rec.skipped, reported.ring, reported.skipped))
  end)
]] }

function recipes.accounts(result)
  local line = assert(result.stdout:match "accounts:[^\n]*", "no accounts:\n" .. result.stderr)
  local accounts = {}
  for name, count in line:gmatch "(%l+)=(%d+)" do
    accounts[name] = tonumber(count)
  end
  return accounts
end

-- The names in the sandbox that match a pattern, sorted.
function recipes.files(box, pattern)
  local names = {}
  for name in lfs.dir(box.dir) do
    names[#names + 1] = name:find(pattern) and name or nil
  end
  table.sort(names)
  return names
end

-- Whether a process is there and not a zombie.
function recipes.is_running(pid)
  local stat = shell.read("/proc/" .. pid .. "/stat")
  return stat ~= nil and stat ~= "" and not stat:find "%) Z"
end

-- Stops a process, and waits until each of its threads has noticed.
function recipes.freeze(process)
  process:signal "STOP"
  shell.wait_until(function()
    return not shell.output({ "ps", "-L", "-o", "state=", "-p", process.pid }):find "[^T%s]"
  end, "the stop of " .. process.command)
end

return recipes
