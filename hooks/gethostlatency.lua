-- Each lookup of a host's name, with its result and the time that it took
--
--   hookperf gethostlatency
--   hookperf gethostlatency --ms 100 -p PID
--
-- It times getaddrinfo and the gethostbyname family in the C library, whether DNS, a file or a
-- cache answers. A program with a resolver of its own, as most in Go have, is not seen.
local hp = require "hookperf"
local report = require "hookperf.report"

local shortest = hp.option("ms", 0, "show only the lookups that take at least so long", { min = 0 })
local library = hp.option("library", "libc", "the file that has the resolver")

local ERRORS = {
  "BADFLAGS", "NONAME", "AGAIN", "FAIL", "NODATA", "FAMILY", "SOCKTYPE", "SERVICE", "ADDRFAMILY",
  "MEMORY", "SYSTEM", "OVERFLOW",
}
local FOUND, FAILED = 0, 1 -- beside getaddrinfo's own results, which are negative

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "LATENCY", width = 8, right = true, format = report.duration },
  { "RESULT", width = 14 },
  "HOST",
}, { time = true })
local tell = hp.user(function(pid, comm, duration, result, host)
  local failure = ERRORS[-result] and "EAI_" .. ERRORS[-result] or "failed"
  row(pid, comm, duration, result == FOUND and "ok" or failure, host)
end)

---@param names string
---@return string
local function probes(names)
  return (names:gsub("[^,]+", function(name) return ("uprobe:%s:%s"):format(library, name) end))
end

-- The library builds the plain functions on the reentrant ones, and one lookup is one line.
local is_inside = hp.map()

---@param s hookperf.SpanSample
---@param result integer
local function returned(s, result)
  is_inside[s.tid] = nil
  if s.duration >= shortest * 1e6 then
    tell(s.pid, s.comm, s.duration, result, hp.str(s.fields.arg1))
  end
end

---@param s hookperf.SpanSample
---@param answer any where it has put a pointer to the host, or NULL
local function reentrant_returned(s, answer)
  if not is_inside[s.tid] then
    returned(s, (hp.cast("unsigned long", answer)[0] or 0) ~= 0 and FOUND or FAILED)
  end
end

hp.kernel(probes "getaddrinfo,gethostbyname,gethostbyname2", function(s)
  is_inside[s.tid] = true
end)
hp.span(probes "getaddrinfo", function(s) returned(s, hp.signed(s.fields.retval, 32)) end)
hp.span(probes "gethostbyname,gethostbyname2", function(s)
  returned(s, hp.cast("char", s.fields.retval)[0] and FOUND or FAILED)
end)
hp.span(probes "gethostbyname_r", function(s) reentrant_returned(s, s.fields.arg5) end)
hp.span(probes "gethostbyname2_r", function(s) reentrant_returned(s, s.fields.arg6) end)

hp.on("exit", function(task) is_inside[task.tid] = nil end) -- it may have been cancelled in one
