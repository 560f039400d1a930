--- A refreshing area at the foot of the terminal. The recorded command shares that terminal, so
--- its output goes on scrolling above the area, where a full-screen view would wipe it.
local ffi = require "ffi"

ffi.cdef 'int shelf_ioctl(int, unsigned long, void *) __asm__("ioctl");'

local STDOUT, TIOCGWINSZ = 1, 0x5413
local SAVE_CURSOR, RESTORE_CURSOR, ERASE_BELOW = "\0277", "\0278", "\27[J"
local NO_WRAP, WRAP, SCROLL_ALL = "\27[?7l", "\27[?7h", "\27[r"
local INDEX, INVERSE, PLAIN = "\27D", "\27[7m", "\27[m"
local FEWEST_ROWS = 6

local panel = {}

local shown_at ---@type integer? the height of the terminal when the area was set aside

---@return integer rows zero if stdout is no terminal
local function terminal_height()
  local size = ffi.new "uint16_t[4]" --[[@as any]]
  return (ffi.C --[[@as any]]).shelf_ioctl(STDOUT, TIOCGWINSZ, size) == 0 and size[0] or 0
end

---@return boolean
function panel.is_possible()
  return terminal_height() >= FEWEST_ROWS and (os.getenv "TERM" or "dumb") ~= "dumb"
end

--- In one write, so that the command's output does not land in the middle.
---@param ... string
local function send(...)
  io.stdout:write(table.concat { ... })
  io.stdout:flush()
end

function panel.hide()
  if shown_at then
    send(SAVE_CURSOR, SCROLL_ALL, RESTORE_CURSOR, ERASE_BELOW)
    shown_at = nil
  end
end

---@param text string its first line is the heading; what does not fit is cut off
---@param wanted integer how many lines the area should have, the same each time
function panel.show(text, wanted)
  local height = terminal_height()
  local size = math.floor(math.min(wanted, height * 2 / 3))
  if height ~= shown_at then
    panel.hide()
    if height < FEWEST_ROWS then
      return
    end
    local make_room, scroll_above = INDEX:rep(size) .. "\27[%dA", "\27[1;%dr"
    send(make_room:format(size), SAVE_CURSOR, scroll_above:format(height - size), RESTORE_CURSOR)
    shown_at = height
  end

  local lines, next_line = {}, text:gmatch "[^\n]+"
  for i = 1, size do
    local place, line = ("\27[%d;1H\27[K"):format(height - size + i), next_line() or ""
    lines[i] = place .. (i == 1 and INVERSE .. line .. PLAIN or line)
  end
  send(SAVE_CURSOR, NO_WRAP, table.concat(lines), WRAP, RESTORE_CURSOR)
end

return panel
