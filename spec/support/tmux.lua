-- A real terminal, in a tmux server of the spec's own.
local shell = require "spec.support.shell"

local tmux = {}

local Terminal = {}
Terminal.__index = Terminal

-- Runs `command` under sh in an 80 by 24 window. Pass the spec's `finally`.
function tmux.open(box, finally, command)
  local terminal = setmetatable({ box = box }, Terminal)
  finally(function() box:run("tmux", "-S", "tmux.socket", "kill-server") end)
  local window = { "-x", 80, "-y", 24, "env", "LC_ALL=C.UTF-8", "sh", "-c", command .. "; cat" }
  terminal:tmux("-u", "-f", "/dev/null", "new-session", "-d", window)
  return terminal
end

function Terminal:tmux(...)
  local result = self.box:run("tmux", "-S", "tmux.socket", ...)
  assert(result.status == 0, result.stderr)
  return result.stdout
end

function Terminal:type(text)
  self:tmux("send-keys", "-l", "--", text)
end

-- Keys as tmux names them: Enter, Tab, C-c.
function Terminal:press(...)
  self:tmux("send-keys", ...)
end

function Terminal:enter(text)
  self:type(text)
  self:press "Enter"
end

-- All that has been shown, with wrapped lines joined and no blanks at the ends of lines.
function Terminal:text()
  local text = self:tmux("capture-pane", "-p", "-J", "-S", "-")
  return (text:gsub(" +\n", "\n"):gsub("\n+$", ""))
end

-- Waits until the text matches the Lua pattern.
function Terminal:await(pattern)
  local found, problem = pcall(shell.wait_until, function()
    return self:text():find(pattern)
  end, pattern)
  if not found then
    error(problem .. " in:\n" .. self:text(), 2)
  end
end

return tmux
