--- The notes in a file of saved kernel hooks: lines of JSON that say how to read its events, and
--- what the machine that saved them answered to the script's questions.
local ffi = require "ffi"
local native = require "hookperf.runtime.native"

local C = native.C

local notes = {}

--- Answers are written only once there is a hook to save. Until then they wait here.
---@type table[]?
local waiting = {}

---@param note table
local function write(note)
  local line = require("hookperf.base.json").encode(note) .. "\n"
  C.hp_save_notes(native.run, line, #line)
end

--- From the first of these on, the run writes a file even if it records no event.
---@param note table
function notes.add(note)
  for _, answer in ipairs(waiting or {}) do
    write(answer)
  end
  waiting = nil
  write(note)
end

local has_told_of_damage = false

function notes.tell_of_damage()
  if not has_told_of_damage then
    has_told_of_damage = true
    C.hp_log(true, "the file's notes on its kernel hooks are damaged; copy or save it again")
  end
end

local all, answers, bytes_read, size = {}, {}, 0, ffi.new "size_t[1]"

--- Those that have been read so far. The list only grows.
---@return table[]
function notes.all()
  local bytes = C.hp_saved_notes(native.run, size)
  if size[0] == bytes_read then
    return all
  end
  local whole_lines = ffi.string(bytes + bytes_read, size[0] - bytes_read):match "^.*\n" or ""
  bytes_read = bytes_read + #whole_lines
  for line in whole_lines:gmatch "[^\n]+" do
    local note = require "hookperf.base.json_reader"(line)
    if type(note) == "table" then
      all[#all + 1], answers[note.question or ""] = note, note.answer
    else
      notes.tell_of_damage()
    end
  end
  return all
end

-- A run may go on for weeks.
local MOST_ANSWERS = 20000
local has_noted, noted_count = {}, 0

---@param question string
---@param answer any
local function note_answer(question, answer)
  if has_noted[question] or noted_count == MOST_ANSWERS then
    return
  end
  has_noted[question], noted_count = true, noted_count + 1
  if waiting then
    table.insert(waiting, { question = question, answer = answer })
  else
    write { question = question, answer = answer }
  end
end

--- What `ask` gives on this machine; in a replay, what it gave on the one that saved the file.
---@generic T
---@param question string
---@param ask fun(): T
---@param is_sound hookperf.Schema
---@return T
function notes.answer(question, ask, is_sound)
  if not native.has_kernel and notes.all()[1] and is_sound(answers[question]) then
    return answers[question]
  end
  local answer = ask()
  if native.has_kernel and native.info.wants_file and answer ~= nil then
    note_answer(question, answer)
  end
  return answer
end

return notes
