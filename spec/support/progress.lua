-- busted's output handler: a line of marks for each file, then its skips and failures in full.
local busted = require "busted"
local sanitizer = require "spec.support.sanitizer"
local shell = require "spec.support.shell"

local MARKS = { passed = ".", failed = "F", skipped = "s", excused = "s" }
local HEAD, TAIL = 300, 200 -- the bytes of a failure's message that go into the results

local results = {} -- of { outcome, spec, detail }
local shown = 0 -- how many of them have had their detail printed
local uses = {} -- of each name, to tell apart the specs that a loop makes
local running -- the result of the spec that is under way

local function say(...)
  io.stdout:write(...)
  io.stdout:flush()
end

-- "spec/x_spec.lua: outer inner", the same on every kernel.
local function name_of(element)
  local words = {}
  while element and element.descriptor ~= "file" do
    table.insert(words, 1, element.name or element.descriptor)
    element = busted.parent(element)
  end
  local file = element and element.name or "busted"
  local name = #words > 0 and file .. ": " .. table.concat(words, " ") or file
  uses[name] = (uses[name] or 0) + 1
  return (uses[name] > 1 and ("%s (%d)"):format(name, uses[name]) or name):gsub("%c", " ")
end

local function fail(result, detail)
  result.detail = result.outcome == "failed" and result.detail .. "\n" .. detail or detail
  result.outcome = "failed"
end

local function conclude(result)
  for _, report in ipairs(sanitizer.take_reports()) do
    fail(result, report)
  end
  table.insert(results, result)
  say(MARKS[result.outcome])
end

local function show_details()
  for i = shown + 1, #results do
    local result = results[i]
    if result.outcome == "failed" then
      local detail = result.detail:gsub("%s+$", ""):gsub("\n", "\n    ")
      say("  FAILED ", result.spec, "\n    ", detail, "\n")
    elseif result.outcome ~= "passed" then
      say("  skipped ", result.spec, ": ", result.detail, "\n")
    end
  end
  shown = #results
end

-- A failure in one line, with its kernel and the lines of the spec that led to it. A long message
-- keeps both its ends, since an assertion puts the values last.
local function summary_of(detail)
  local message, traceback = detail:match "^(.-)stack traceback:(.*)"
  local lines = {}
  for line in (traceback or ""):gmatch "_spec%.lua:(%d+):" do
    lines[#lines + 1] = line
  end
  message = (message or detail):gsub("^%S*_spec%.lua:%d+: ", #lines > 0 and "" or "%0")
  message = message:gsub("%s+$", ""):gsub("%s*\n%s*", " | "):gsub("%s+", " ")
  if #message > HEAD + TAIL then
    message = message:sub(1, HEAD) .. " [...] " .. message:sub(-TAIL)
  end
  local where = #lines > 0 and ", line " .. table.concat(lines, " from ") or ""
  local kernel = shell.read("/proc/sys/kernel/osrelease"):match "%S+"
  return ("Linux %s%s: %s"):format(kernel, where, (message:gsub("[\128-\255]", "?")))
end

local function format_results()
  local lines = {}
  for i, result in ipairs(results) do
    local reason = result.outcome == "failed" and summary_of(result.detail) or result.detail or ""
    lines[i] = ("%s\t%s\t%s\n"):format(result.outcome, result.spec, (reason:gsub("%c", " ")))
  end
  return table.concat(lines)
end

local on = {}

on["file start"] = function(file)
  say(file.name, " ")
end

on["file end"] = function(file)
  -- From processes that outlived the last spec, or that a teardown ran.
  for _, report in ipairs(sanitizer.take_reports()) do
    conclude { outcome = "failed", spec = name_of(file), detail = report }
  end
  say((" %.1f s\n"):format(file.duration))
  show_details()
end

on["test start"] = function(spec)
  running = { outcome = "passed", spec = name_of(spec) }
end

on["test end"] = function(_, _, status)
  if status == "pending" and running.outcome == "passed" then
    running.outcome, running.detail = "skipped", "not written yet"
  end
  conclude(running)
  running = nil
end

function on.pending(_, _, message)
  local reason = message:gsub("^[^\n]-:%d+: ", "")
  running.outcome = reason:match "%(excused%)$" and "excused" or "skipped"
  running.detail = reason
end

-- Outside a spec, as in a `before_each` or a file that does not load, it counts by itself.
function on.error(element, _, message, trace)
  local detail = tostring(message) .. (trace and trace.traceback or "")
  if running then
    fail(running, detail)
  else
    conclude { outcome = "failed", spec = name_of(element), detail = detail }
  end
end

on.failure = on.error

-- tools/run-specs sums up the results of many files; busted run by hand sums up its own.
function on.exit()
  if shown < #results then -- a file that does not load never ends
    say "\n"
    show_details()
  end
  local path = os.getenv "HOOKPERF_SPEC_RESULTS"
  local sink = assert(path and io.open(path, "w") or io.popen("tools/tally", "w"))
  sink:write(format_results())
  sink:close()
end

local function subscribe()
  for event, handler in pairs(on) do
    local channel = {}
    for word in event:gmatch "%S+" do
      table.insert(channel, word)
    end
    busted.subscribe(channel, function(...)
      handler(...)
      return nil, true -- lets the other subscribers hear it too
    end)
  end
end

return function()
  return { subscribe = subscribe }
end
