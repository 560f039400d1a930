-- Each shipped tool saves a live run, which an ordinary user replays on another kernel, with the
-- programs gone. Those that watch the whole machine are saved in a guest.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local SPIN, FUNCTION = "./steps spin 200", "--function ./steps:step_spin"
local ERRANDS = "./errands; ./chores stat; ./chores sync; ./chores copy"
local DISK = "dd if=/dev/vda of=/dev/vda iflag=direct oflag=direct bs=8k skip=1 seek=100 count=5"
local HOG = "cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir hog; "
  .. "echo 8M >hog/memory.max; (echo 0 >hog/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=64M)"

-- The words of a run, its workload, and texts that it has to print. A run may have several tools.
local HERE = {
  { "opensnoop", ERRANDS, "absent" },
  { "statsnoop", ERRANDS, "chores" },
  { "syncsnoop", ERRANDS, "fsync" },
  { "execsnoop", ERRANDS, "./chores copy" },
  { "killsnoop", ERRANDS, "USR1" },
  { "filetop", ERRANDS, "/from" },
  { "fslatency", ERRANDS, "latency" },
  { "vfsstat", ERRANDS, "TIME" },
  { "syscalls", ERRANDS, "openat" },
  { "capable", "chown 1 base.folded", "CHOWN" },
  { "gethostlatency", "./chores lookup", "chores" },
  { "memleak", "./leak", "main+" },
  { "funclatency " .. FUNCTION, SPIN, "step_spin" },
  { "locks", "./stuck deadlock idle end", "accounts", "ledger" },
  { "runqlen", SPIN, "threads waiting" },
  { "top", SPIN, "burn" },
  { "folded", SPIN, "step_spin" },
  { "flamegraph -o -", SPIN, "step_spin" },
  { "diff --base base.folded", SPIN, "burn" },
  { "pprof -o -", SPIN },
  { "jsonl", SPIN, "burn" },
  { "metrics -o -", SPIN, "steps" },
  { "timeline -o -", SPIN, "steps" },
}

local IN_GUEST = {
  { "offcpu -s runqlat", "./steps sleep 20 sleep 20", "step_sleep", "waits for a CPU" },
  { "biosnoop -s biolatency", DISK .. "; sleep 1", " vda ", "disk latency, vda" },
  { "oomkill", HOG, " dd " },
  { "tcpdrop", "./chores refused", "tcp_v4_rcv" },
  {
    "tcpconnect -s tcpaccept -s tcplife -s tcpretrans",
    "touch go; ./loopback 4 lossy",
    " 1000 ",
    "ESTABLISHED",
  },
}

-- docs/saving.md says why.
local CANNOT_BE_SAVED = { slowcall = true, threads = true }

local function save_line(index, run)
  local work = shell.quote { ("(%s) >/dev/null 2>&1; true"):format(run[2]) }
  return ('"$HP" %s --save %d.data -- sh -c %s >%d.live'):format(run[1], index, work, index)
end

describe("a tool's saved run", function()
  local box = sandbox.each(before_each, after_each)

  local function run_in(guest, lines)
    box:write("job.sh", ("HP=%s; set -e\n%s\n"):format(sandbox.binary, table.concat(lines, "\n")))
    local boot = { "spec/guest/boot", guest, "sh", "-c", "cd /run/exchange; sh job.sh 2>errors" }
    -- Under emulation it may take longer than a spec's other commands are allowed.
    local env = { "env", "HOOKPERF_GUEST_EXCHANGE=" .. box.dir, "HOOKPERF_GUEST_TIMEOUT=900" }
    local status = os.execute(shell.quote(shell.words(env, boot)))
    assert.equal(0, status, box:read "errors")
  end

  it("is tried for every tool", function()
    local tried = ""
    for _, runs in ipairs { HERE, IN_GUEST } do
      for _, run in ipairs(runs) do
        tried = ("%s %s "):format(tried, run[1])
      end
    end
    for name in lfs.dir(sandbox.root .. "/hooks") do
      name = name ~= "runtimes" and name:match "^%w+" -- the languages' modules are no tool
      assert(not name or CANNOT_BE_SAVED[name] or tried:find(" " .. name .. " "), name)
    end
  end)

  it("prints the same for an ordinary user on another kernel, with the binaries gone", function()
    needs.root()
    needs.program "qemu-system-x86_64"
    kernel.needs_kernel()
    local programs = { "steps", "errands", "chores", "leak", "loopback", "stuck" }
    local runs = { unpack(HERE) }
    for _, name in ipairs(programs) do
      shell.output { "cp", sandbox.workload(name), box.dir }
    end
    box:write("base.folded", "steps;main;other 100\n")
    for i, run in ipairs(HERE) do
      expect.status(0, box:run("env", "HP=" .. sandbox.binary, "sh", "-c", save_line(i, run)))
    end
    local saves, replays = {}, { "mkdir /tmp/saved; cp *.data *.folded /tmp/saved; cd /tmp/saved" }
    for _, run in ipairs(IN_GUEST) do
      runs[#runs + 1] = run
      saves[#saves + 1] = save_line(#runs, run)
    end
    run_in("oldest", saves)

    for _, name in ipairs(programs) do
      os.remove(box:path(name))
    end
    replays[#replays + 1] = 'cp "$HP" .; chown -R 65534 .'
    for i, run in ipairs(runs) do
      local line = "setpriv --reuid=65534 --regid=65534 --clear-groups ./hookperf %s -i %d.data >%s"
      replays[#replays + 1] = line:format(run[1], i, ("/run/exchange/%d.later"):format(i))
    end
    run_in("guest", replays)

    local differing = {}
    for i, run in ipairs(runs) do
      local live, later = box:read(i .. ".live"), box:read(i .. ".later")
      expect.contains(live, unpack(run, 3))
      if live ~= later then
        local difference = box:run("diff", i .. ".live", i .. ".later").stdout
        differing[#differing + 1] = run[1] .. "\n" .. difference
      end
    end
    assert.equal("", table.concat(differing, "\n"))
  end)
end)
