-- The rows of `make bench`, and the lines that they print.
local sheet = { rows = {} }

function sheet.row(name, run) table.insert(sheet.rows, { name = name, run = run }) end

function sheet.time(seconds)
  return seconds >= 0.1 and ("%.3g s"):format(seconds) or ("%.3g ms"):format(seconds * 1e3)
end

function sheet.say(work, ours, peer, theirs, ratio)
  local times = ratio and ("%.3gx"):format(ratio) or ""
  print(("%-50s %10s  %-34s %10s %8s"):format(work, ours, peer or "", theirs or "", times))
end

function sheet.compare(work, ours, peer, theirs)
  sheet.say(work, sheet.time(ours), peer, sheet.time(theirs), theirs / ours)
end

function sheet.growth(small, large)
  sheet.say("  at ten times the size", sheet.time(large), "growth", nil, large / small)
end

return sheet
