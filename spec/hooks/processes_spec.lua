-- The tools that follow processes and their files: opensnoop, execsnoop, killsnoop, vfsstat and
-- oomkill.
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

local ERRANDS = sandbox.workload "errands"
local HOSTILE, SHOWN = support.HOSTILE[1], support.HOSTILE_SHOWN

local rows = support.rows

local function live(box, ...)
  local lines, result = support.live(box, ...)
  return lines, result.stderr:match "pid=(%d+) fd=(%d+)"
end

local function call(run, name, fields)
  run:span { event = "syscalls:sys_enter_" .. name, pid = 7, comm = HOSTILE, fields = fields }
end

describe("opensnoop", function()
  local box = sandbox.each(before_each, after_each)

  local function opens(settings)
    local run = support.start("opensnoop", settings)
    call(run, "openat", { filename = HOSTILE, retval = 3 })
    call(run, "openat2", { filename = "/secret", retval = -13 })
    call(run, "openat", { filename = 0, retval = -14 })
    return rows((support.finish(run)))
  end

  it("shows each path with its descriptor or error", function()
    local who = "7 " .. SHOWN
    assert.same({ who .. " 3 " .. SHOWN, who .. " EACCES /secret", who .. " EFAULT ?" }, opens())
    assert.same({ who .. " EACCES /secret", who .. " EFAULT ?" }, opens { failed = true })
  end)

  it("sees a program's opens", function()
    local lines, pid, fd = live(box, "opensnoop", "--", ERRANDS)
    assert.equal(("%s errands %s made"):format(pid, fd), lines[#lines - 1])
    assert.equal(pid .. " errands ENOENT absent\\x1b[1m", lines[#lines])
  end)
end)

describe("execsnoop", function()
  local box = sandbox.each(before_each, after_each)

  it("keeps arguments apart, and says where it has cut them", function()
    local function exec(arguments)
      local mm = { arg_start = { ["&"] = 4096, ["*"] = arguments }, arg_end = 4096 + #arguments }
      return { pid = 7, ppid = 1, uid = 1000, task = { mm = mm } }
    end
    local samples = { exec "ls\0-l\0a b\0\0it's\27\0", exec("x\0" .. ("y"):rep(5000) .. "\0") }
    assert.same({
      [[7 1 1000 ls -l 'a b' '' 'it'\''s\x1b']],
      "7 1 1000 x " .. ("y"):rep(4094) .. " ...",
    }, rows((support.feed("execsnoop", nil, samples))))
  end)

  it("sees a command and its child", function()
    local lines = live(box, "execsnoop", "--", "sh", "-c", 'env true "$0"; :', "a\nb")
    local parent = assert(lines[1]:match [[^(%d+) %d+ 0 sh %-c 'env true "$0"; :' 'a\x0ab'$]])
    local child = assert(lines[2]:match("^(%d+) " .. parent .. [[ 0 env true 'a\x0ab'$]]))
    assert.same({ ([[%s %s 0 true 'a\x0ab']]):format(child, parent) }, { unpack(lines, 3) })
  end)
end)

describe("killsnoop", function()
  local box = sandbox.each(before_each, after_each)

  it("names signals and errors", function()
    local run = support.start "killsnoop"
    call(run, "kill", { pid = -20, sig = 15 })
    call(run, "tgkill", { tgid = 20, pid = 21, sig = 34, retval = -3 })
    call(run, "pidfd_send_signal", { pidfd = 5, sig = 31 })
    local who = "7 " .. SHOWN
    local wanted = { who .. " TERM -20 0", who .. " 34 21 ESRCH", who .. " SYS fd:5 0" }
    assert.same(wanted, rows((support.finish(run))))
  end)

  it("sees a program's signals", function()
    local lines, pid, fd = live(box, "killsnoop", "--", ERRANDS)
    assert.same({
      ("%s errands USR1 %s 0"):format(pid, pid),
      ("%s errands 0 %s 0"):format(pid, pid),
      ("%s errands USR1 fd:%s EBADF"):format(pid, fd),
    }, lines)
  end)
end)

describe("vfsstat", function()
  local box = sandbox.each(before_each, after_each)

  it("counts each interval apart, and the rest at the end", function()
    local run = support.start("vfsstat", { interval = 2 })
    for _, name in ipairs { "read", "pread64", "readv", "writev", "openat", "openat2" } do
      run:sample { event = "syscalls:sys_enter_" .. name }
    end
    run:advance(4.5)
    run:sample { event = "syscalls:sys_enter_fdatasync" }
    assert.same({ "3 1 2 0", "0 0 0 0", "0 0 0 1" }, rows((support.finish(run))))
  end)

  it("counts a program's writes and syncs", function()
    local lines = live(box, "vfsstat", "--interval", 1000, "--", ERRANDS)
    assert.matches("^%d+ 41 %d+ 2$", table.concat(lines, "\n")) -- one write is the message
  end)
end)

describe("oomkill", function()
  local box = sandbox.each(before_each, after_each)

  it("shows a victim that was killed, and no other signal or exit", function()
    local function signal(cpu, sig, pid, comm)
      local fields = { sig = sig, pid = pid, comm = comm }
      return { event = "signal:signal_generate", cpu = cpu, fields = fields }
    end
    local function mark(cpu, pid)
      return { event = "oom:mark_victim", cpu = cpu, pid = 7, comm = "hog", fields = { pid = pid } }
    end
    local printed = support.feed("oomkill", nil, {
      signal(0, 9, 20, HOSTILE),
      signal(1, 9, 21, "other"),
      signal(0, 17, 22, "parent"),
      mark(0, 20),
      mark(0, 20),
      mark(1, 23),
    })
    assert.same({ "20 " .. SHOWN .. " 7 hog" }, rows(printed))
  end)

  it("sees a process outgrow its cgroup #guest", function()
    needs.guest()
    box:write(
      "hog.sh",
      [[
      cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && mkdir hog || exit 1
      echo 8M >hog/memory.max
      sh -c 'echo pid=$$ fd=0 >&2; echo $$ >hog/cgroup.procs
        exec dd if=/dev/zero of=/dev/null bs=64M count=1'
      rmdir hog
    ]]
    )
    local lines, pid = live(box, "oomkill", "--", "sh", "hog.sh")
    assert.same({ ("%s dd %s dd"):format(pid, pid) }, lines)
  end)
end)
