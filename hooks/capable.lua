-- Each check of a capability, and whether the process had it
--
--   hookperf capable --unique -- COMMAND
--   hookperf capable --denied -p PID
--
-- It shows which capabilities a program needs, or which one it lacks. A denial need not be an
-- error: the kernel asks for SYS_ADMIN whenever memory is mapped, only to choose a limit. SELinux
-- or AppArmor may still refuse what is granted here. Before Linux 6.14 it needs kprobes.
local hp = require "hookperf"

local only_denied = hp.option("denied", false, "show only the checks that fail")
local is_unique = hp.option("unique", false, "show each answer once for each program's name")

local TRACEPOINT = "capability:cap_capable"
local NAMES = {
  [0] = "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID",
  "SETPCAP", "LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW",
  "IPC_LOCK", "IPC_OWNER", "SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT",
  "SYS_ADMIN", "SYS_BOOT", "SYS_NICE", "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD",
  "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP", "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG",
  "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF", "CHECKPOINT_RESTORE",
}

local row = hp.columns({
  { "PID", width = 7 },
  { "UID", width = 5 },
  { "COMM", width = 16 },
  { "CAPABILITY", width = 18 },
  "RESULT",
}, { time = true })
local tell = hp.user(function(pid, uid, comm, capability, result)
  local name = NAMES[capability] or tostring(capability)
  row(pid, uid, comm, name, result == 0 and "granted" or "denied")
end)

local shown = hp.map()

---@param s hookperf.KernelSample
---@param result integer zero, or an error
local function checked(s, result)
  if only_denied and result == 0 then
    return
  elseif is_unique then
    if shown[{ s.comm, s.fields.cap, result }] then
      return
    end
    shown[{ s.comm, s.fields.cap, result }] = true
  end
  tell(s.pid, s.uid, s.comm, s.fields.cap, result)
end

if hp.can_attach(TRACEPOINT) then
  hp.kernel(TRACEPOINT, function(s) checked(s, s.fields.ret) end)
else
  hp.span("kprobe:cap_capable", function(s) checked(s, s.fields.retval) end)
end
