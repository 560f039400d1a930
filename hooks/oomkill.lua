-- Each process that is killed for lack of memory, and the one that asked for more
--
--   hookperf oomkill
--   hookperf oomkill -- COMMAND
--
-- It sees the limits of cgroups as well as the machine's. With a command or -p, a kill is shown if
-- either process is a target. KILLED is the id outside any container, as in the kernel's log.
local hp = require "hookperf"

local SIGKILL = 9

local tell = hp.user(hp.columns({
  { "KILLED", width = 7 },
  { "COMM", width = 16 },
  { "FOR", width = 7 },
  { "COMM", key = "FOR_COMM" },
}, { time = true }))

-- Before Linux 6.9, mark_victim gives only an id. The name comes from the signal that goes out just
-- before, on the same CPU. A task that is marked without a signal was exiting anyway.
local last_killed = hp.map()

hp.kernel("signal:signal_generate", function(s)
  if s.fields.sig == SIGKILL then
    last_killed[s.cpu] = { pid = s.fields.pid, comm = s.fields.comm }
  end
end, { everyone = true })

hp.kernel("oom:mark_victim", function(s)
  local victim = last_killed[s.cpu]
  last_killed[s.cpu] = nil
  if victim and victim.pid == s.fields.pid and (hp.is_target() or hp.is_target(victim.pid)) then
    tell(victim.pid, victim.comm, s.pid, s.comm)
  end
end, { everyone = true })
