-- Recordings with a great many of something, as lists of records for `build.file`.
local build = require "spec.replay.build"

local crowds = {}

local PARENT, PAGE, TOP = build.TID, 0x1000, 0x7f0000000000

-- A process with that many mappings, made from the top down as the kernel does. `options` may give
-- their `path`, and the number of `samples` that follow.
function crowds.mappings(count, options)
  local records, path = {}, options.path or "/lib/libcrowd.so"
  for i = 1, count do
    records[i] = build.mmap(i, { start = TOP - 2 * i * PAGE, size = PAGE, path = path, inode = i })
  end
  for i = 1, options.samples or 1 do
    records[count + i] = build.sample(count + i, { ip = TOP - 2 * (i % count + 1) * PAGE })
  end
  return records
end

-- Children of a process with many mappings. Each maps a page of its own, is sampled in one of its
-- parent's, and stays.
function crowds.forks(count, mappings)
  local records = crowds.mappings(mappings, { samples = 0 })
  for i = 1, count do
    local time, pid = mappings + i, PARENT + i
    table.insert(records, build.fork(time, pid, PARENT))
    table.insert(records, build.mmap(time, { tid = pid, start = TOP, size = PAGE, path = "/own" }))
    table.insert(records, build.sample(time, { tid = pid, ip = TOP - 2 * PAGE }))
  end
  return records
end

-- Processes that run generated code, sampled in turn. Also returns the text of their perf-PID.map.
function crowds.jit(processes, lines, rounds)
  local records, map = {}, {}
  for i = 1, lines do
    map[i] = ("%x 40 function_%d\n"):format(0x10000000 + 0x40 * i, i)
  end
  for i = 1, processes do
    local code = { tid = PARENT + i, start = 0x10000000, size = 2 ^ 28, path = "//anon" }
    records[i] = build.mmap(0, code)
  end
  for n = 1, processes * rounds do
    local sample = { tid = PARENT + 1 + n % processes, ip = 0x10000000 + 0x40 * (1 + n % lines) }
    table.insert(records, build.sample(n, sample))
  end
  return records, table.concat(map)
end

-- One sample for each number below `count`, whose stack is that number's digits, four times over.
-- Also returns the process's perf-PID.map, which names them digit0 to digit9.
function crowds.stacks(count)
  local code = { start = 0x1000, size = PAGE, path = "//anon" }
  local records, map = { build.comm(0, "app"), build.mmap(0, code) }, {}
  for digit = 0, 9 do
    map[#map + 1] = ("%x 100 digit%d\n"):format(0x1000 + digit * 0x100, digit)
  end
  local format = ("%%0%dd"):format(#tostring(count - 1))
  for number = 0, count - 1 do
    local chain = { build.USER }
    for digit in format:format(number):rep(4):reverse():gmatch "." do
      chain[#chain + 1] = 0x1010 + digit * 0x100
    end
    records[#records + 1] = build.sample(number + 1, { ip = chain[2], chain = chain })
  end
  return records, table.concat(map)
end

return crowds
