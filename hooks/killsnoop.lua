-- Each signal that a process sends, to whom, and with what result
--
--   hookperf killsnoop
--   hookperf killsnoop -- COMMAND
--
-- TARGET is as the sender gave it: a process, a thread, a negated process group, or a pidfd.
-- Signal 0 only asks whether the target exists. The kernel's own signals, such as SIGSEGV, are not
-- shown. A command or -p chooses the senders; to learn who signals a process, give neither.
local files = require "hookperf.files"
local hp = require "hookperf"
local report = require "hookperf.report"

local CALLS = "kill,tkill,tgkill,rt_sigqueueinfo,rt_tgsigqueueinfo,pidfd_send_signal"

local SIGNALS = {
  "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
  "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
  "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
}

local row = hp.columns({
  { "PID", width = 7 },
  { "COMM", width = 16 },
  { "SIGNAL", width = 7 },
  { "TARGET", width = 8 },
  { "RESULT", format = report.result },
  { key = "PIDFD" },
}, { time = true })
local tell = hp.user(function(pid, comm, signal, target, pidfd, result)
  if pidfd and not hp.prints_json then
    target = "fd:" .. pidfd
  end
  row(pid, comm, SIGNALS[signal] or tostring(signal), target, result, pidfd)
end)

-- A field that only some of the calls have is nil in the others.
hp.span(files.entries(CALLS), function(s)
  local call = s.fields
  tell(s.pid, s.comm, call.sig, call.pid, call.pidfd, call.retval)
end)
