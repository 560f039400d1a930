-- Called inside `it`, each of these skips the spec, with a reason, unless its need is met.
local kernel = require "spec.support.kernel"
local shell = require "spec.support.shell"

local needs = {}

-- The `pending` that ends a spec is only in the spec's own environment, somewhere up the stack.
function needs.skip(reason)
  for level = 2, math.huge do
    local caller = assert(debug.getinfo(level, "f"), "needs must be called inside `it`")
    local pending = getfenv(caller.func).pending
    if pending then
      pending(reason)
    end
  end
end

-- A skip that neither kernel can cure, and that CI therefore lets pass.
function needs.excuse(reason)
  needs.skip(reason .. " (excused)")
end

-- Makes a need of a probe that returns true, or false and perhaps why. The probe runs once.
local function need(what, probe)
  local met, why
  return function()
    if met == nil then
      met, why = probe()
    end
    if not met then
      needs.skip("needs " .. what .. (why and ": " .. why or ""))
    end
  end
end

local function number_in(path)
  return tonumber(shell.read(path) or "")
end

local function in_guest()
  return shell.read("/proc/cmdline"):find("hookperf_guest", 1, true) ~= nil
end

needs.is_guest = in_guest

local CPU_CLOCK, CYCLES = 0, 0

needs.perf_events = need("perf events", function()
  return kernel.opens_event("software", CPU_CLOCK)
end)

needs.tracepoints = need("tracepoints", function()
  local id = number_in "/sys/kernel/tracing/events/syscalls/sys_enter_getppid/id"
  if not id then
    return false, "cannot read the system call events in /sys/kernel/tracing"
  end
  return kernel.opens_event("tracepoint", id)
end)

needs.kprobes = need("kprobes", function()
  needs.tracepoints()
  return shell.exists "/sys/kernel/tracing/kprobe_events", "this kernel has none"
end)

needs.bpf = need("BPF", function()
  if not shell.exists "/sys/kernel/btf/vmlinux" then
    return false, "this kernel has no BTF"
  end
  return kernel.loads_bpf()
end)

needs.root = need("root", function()
  return shell.output { "id", "-u" } == "0\n"
end)

-- That a user without privileges may record a command of their own.
needs.ordinary_user = need("perf events for ordinary users", function()
  needs.perf_events()
  local level = number_in "/proc/sys/kernel/perf_event_paranoid"
  return level <= 2, "kernel.perf_event_paranoid is " .. level
end)

-- perf 6.1 asks for kernel frames too, which newer kernels refuse to an ordinary user.
needs.stacks_in_perf = need("a perf that may record stacks", function()
  local words = { "perf", "record", "-g", "-e", "cpu-clock", "-o", "-", "true" }
  return shell.run(words).status == 0
end)

-- For what touches the whole machine: system-wide recording, sysctl, CPU hot-plug.
-- The spec also needs a guest's tag, such as #guest, or no guest runs it.
needs.guest = need("the guest kernel (make test-guest)", in_guest)

-- For what emulation would distort, such as rates and deadlines.
needs.host = need("the host kernel (make test)", function()
  return not in_guest()
end)

function needs.hardware_counters()
  local opened, why = kernel.opens_event("hardware", CYCLES)
  if not opened then
    needs.excuse("needs hardware counters: " .. why)
  end
end

function needs.cpus(count)
  local usable = tonumber(shell.output { "nproc" })
  if usable < count then
    needs.skip(("needs %d CPUs: there are %d"):format(count, usable))
  end
end

function needs.program(name)
  if shell.run({ "sh", "-c", 'command -v "$0"', name }).status ~= 0 then
    needs.skip("needs the program " .. name)
  end
end

-- Returns the path of a program. The arguments are those of tools/conda-program.
function needs.conda_program(...)
  local found = shell.run { "tools/conda-program", ... }
  if found.status ~= 0 then
    needs.skip(found.stderr)
  end
  return (found.stdout:gsub("\n", ""))
end

-- Returns the path of a Python that names its functions under -X perf.
function needs.python_with_perf()
  return needs.conda_program("python=3.13", "python3.13")
end

return needs
