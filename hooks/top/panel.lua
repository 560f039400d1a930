--- A refreshing area at the foot of the terminal. The recorded command shares that terminal, so
--- its output goes on scrolling above the area, where a full-screen view would wipe it.
local ffi = require "ffi"
local hp = require "hookperf"

ffi.cdef 'int panel_ioctl(int, unsigned long, void *) __asm__("ioctl");'

local C = ffi.C --[[@as any]]
local STDOUT, TIOCGWINSZ = 1, 0x5413
local SAVE_CURSOR, RESTORE_CURSOR, ERASE_BELOW = "\0277", "\0278", "\27[J"
local SCROLL_ALL, INDEX, INVERSE, PLAIN = "\27[r", "\27D", "\27[7m", "\27[m"
local FEWEST_ROWS = 6

local panel = {}

-- `panel_height` is the terminal's height when the area was set aside. It has to outlive a reload.
local state = hp.state

---@return integer rows zero if stdout is no terminal
---@return integer columns
local function terminal_size()
  local size = ffi.new "uint16_t[4]" --[[@as any]]
  C.panel_ioctl(STDOUT, TIOCGWINSZ, size)
  return size[0], size[1]
end

---@return boolean
function panel.is_possible()
  return terminal_size() >= FEWEST_ROWS and (os.getenv "TERM" or "dumb") ~= "dumb"
end

--- In one write, so that the command's output does not land in the middle.
---@param ... string
local function send(...)
  io.stdout:write(table.concat { ... })
  io.stdout:flush()
end

function panel.hide()
  if state.panel_height then
    send(SAVE_CURSOR, SCROLL_ALL, RESTORE_CURSOR, ERASE_BELOW)
    state.panel_height = nil
  end
end

---@param text string its first line is the heading; what does not fit is cut off
---@param wanted integer how many lines the area should have, the same each time
function panel.show(text, wanted)
  local height, width = terminal_size()
  local size = math.floor(math.min(wanted, height * 2 / 3))
  if height ~= state.panel_height then
    panel.hide()
    if height < FEWEST_ROWS then
      return
    end
    local make_room, scroll_above = INDEX:rep(size) .. "\27[%dA", "\27[1;%dr"
    send(make_room:format(size), SAVE_CURSOR, scroll_above:format(height - size), RESTORE_CURSOR)
    state.panel_height = height
  end

  local lines, next_line = {}, text:gmatch "[^\n]+"
  for i = 1, size do
    local place, line = ("\27[%d;1H\27[K"):format(height - size + i), next_line() or ""
    line = #line > width and line:sub(1, width):gsub("[\192-\255][\128-\191]*$", "") or line
    lines[i] = place .. (i == 1 and INVERSE .. line .. PLAIN or line)
  end
  send(SAVE_CURSOR, table.concat(lines), RESTORE_CURSOR)
end

return panel
