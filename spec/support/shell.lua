-- Running programs and handling files, for specs.
local lfs = require "lfs"
local system = require "system"

local shell = {}

local TIMEOUT = tonumber(os.getenv "HOOKPERF_SPEC_TIMEOUT") or 60

function shell.quote(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return table.concat(quoted, " ")
end

-- One list from words and lists of words.
function shell.words(...)
  local words = {}
  for _, part in ipairs { ... } do
    for _, word in ipairs(type(part) == "table" and shell.words(unpack(part)) or { part }) do
      words[#words + 1] = word
    end
  end
  return words
end

function shell.read(path)
  local file = io.open(path, "rb")
  if not file then
    return nil
  end
  local contents = file:read "*a"
  file:close()
  return contents
end

function shell.write(path, contents)
  local file = assert(io.open(path, "wb"))
  assert(file:write(contents))
  assert(file:close())
  return path
end

function shell.exists(path)
  return lfs.symlinkattributes(path) ~= nil
end

function shell.lines(text)
  local lines = {}
  for line in text:gmatch "([^\n]*)\n" do
    lines[#lines + 1] = line
  end
  return lines
end

-- Polls until `condition` gives a true value, and returns that.
function shell.wait_until(condition, what)
  local deadline = system.monotime() + TIMEOUT
  repeat
    local result = condition()
    if result then
      return result
    end
    system.sleep(0.005)
  until system.monotime() > deadline
  error("timed out waiting for " .. what, 2)
end

local Process = {}
Process.__index = Process

function Process:output(stream)
  return shell.read(self.files .. "." .. (stream or "stdout")) or ""
end

function Process:wait_for(text, stream)
  shell.wait_until(function()
    return self:output(stream):find(text, 1, true)
  end, ("'%s' from %s"):format(text, self.command))
end

function Process:signal(name)
  if not self.result and self:output "status" == "" then
    os.execute(("kill -%s %d 2>/dev/null"):format(name, self.pid))
  end
end

-- With its children, or a recorder would leave its workload behind.
function Process:kill()
  if not self.result and self:output "status" == "" then
    os.execute(("{ kill -STOP %d && pkill -KILL -P %d; } 2>/dev/null"):format(self.pid, self.pid))
    self:signal "KILL"
  end
end

-- Returns { status, stdout, stderr }. A signal gives 128 + its number.
function Process:wait()
  if not self.result then
    local ended, status = pcall(shell.wait_until, function()
      return self:output("status"):match "(%d+)\n"
    end, self.command)
    if not ended then
      self:kill()
      error(status .. "\n" .. self:output "stderr", 2)
    end
    self.result = { status = tonumber(status), stdout = self:output() }
    self.result.stderr = self:output "stderr"
    os.execute(("rm -f %s %s.*"):format(self.files, self.files))
  end
  return self.result
end

-- Starts a program in the background. `options`: cwd, env (a table), stdin (text).
function shell.spawn(words, options)
  options = options or {}
  local files = os.tmpname()
  -- A shell starts background jobs with SIGINT ignored, which no user's terminal does.
  local launcher = { "env", "--default-signal" }
  for name, value in pairs(options.env or {}) do
    launcher[#launcher + 1] = name .. "=" .. value
  end
  shell.write(files, options.stdin or "")
  local script = [[
    cd @cwd || exit
    @command <@files >@files.stdout 2>@files.stderr &
    echo $! >@files.pid; wait $!; echo $? >@files.status
  ]]
  script = script:gsub("@(%l+)", {
    cwd = shell.quote { options.cwd or "." },
    command = shell.quote(shell.words(launcher, words)),
    files = files,
  })
  os.execute("(" .. script .. ") >/dev/null 2>&1 &")

  local process = setmetatable({ files = files, command = shell.quote(words) }, Process)
  process.pid = tonumber(shell.wait_until(function()
    return process:output("pid"):match "(%d+)\n"
  end, "the start of " .. process.command))
  return process
end

function shell.run(words, options)
  return shell.spawn(words, options):wait()
end

-- The output of a command that has to succeed.
function shell.output(words, options)
  local result = shell.run(words, options)
  assert(result.status == 0, shell.quote(words) .. " failed:\n" .. result.stderr)
  return result.stdout
end

return shell
