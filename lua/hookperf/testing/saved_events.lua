--- The part of a transcript that is for kernel hooks: a file's saved events as they are, each after
--- the notes, the stacks and the names that it may need.
local emulator = require "hookperf.kernel.emulator"
local ffi = require "ffi"
local hp = require "hookperf"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local stack_ids = require "hookperf.runtime.stack_ids"

local HEADER = ffi.sizeof "struct hp_saved_event" / 8
local LOWEST_CODE, HALF = 2 ^ 16, 2 ^ 47

---@param add fun(kind: string, entry: table)
return function(add)
  local size, notes_sent, is_sent = ffi.new "size_t[1]", 0, {}

  local function send_notes()
    local text = native.C.hp_saved_notes(native.run, size)
    if size[0] > notes_sent then
      add("notes", { text = ffi.string(text + notes_sent, size[0] - notes_sent) })
      notes_sent = size[0]
    end
  end

  ---@param word number with a sign, so that the kernel's addresses are exact too
  ---@param pid integer
  local function send_names(word, pid)
    local stack = stack_ids.is_of_hook(word) and hp.stack(word, nil, { source = true })
    if stack then
      add("names", { frames = stack, stack_id = word, final_id = stack_ids.final(word) })
      is_sent[word] = true
    elseif math.abs(word) >= LOWEST_CODE and math.abs(word) < HALF then
      is_sent[word] = hp.symbolize(word, pid).symbol and true
      if is_sent[word] then
        add("names", { frames = select(2, hp.symbolize(word, pid, { source = true })) })
      end
    end
  end

  hp.on("record_start", send_notes)
  emulator.divert_saved_events(function(record, time)
    local event = ffi.cast("const struct hp_saved_event *", record) --[[@as any]]
    local words = ffi.cast("const int64_t *", record) --[[@as any]]
    send_notes()
    for i = HEADER, event.size / 8 - 1 do
      local word = tonumber(words[i]) --[[@as number]]
      if not is_sent[word] then
        send_names(word, event.pid)
      end
    end
    local cgroup = int.unsigned(event.cgroup)
    local entry = { time = time, record = ffi.string(record, event.size) }
    entry.cgroup, entry.cgroup_path = cgroup, hp.cgroup_path(cgroup)
    add("saved", entry)
  end)
end
