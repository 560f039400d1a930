local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local PAGE = shell.read "docs/bpftrace.md"

local READ_DISK = "dd if=/dev/vda of=/dev/null iflag=direct bs=8k count=3"
local LOSE_PACKETS = "touch go; loopback 4 lossy"
local CALL_OPENSSL = [[luajit -e '
  local ffi = require "ffi"
  ffi.cdef "void *TLS_method(), *SSL_CTX_new(void *), *SSL_new(void *)"
  ffi.cdef "int SSL_write(void *, const char *, int)"
  local ssl = ffi.load "libssl.so.3"
  ssl.SSL_write(ssl.SSL_new(ssl.SSL_CTX_new(ssl.TLS_method())), "x", 1)']]
-- sync wakes the flusher, but does not wait for it to reach a bare disk.
local WRITE_BACK = "exec 3>/dev/vda; for i in 1 2 3 4 5; do echo >&3; sync; sleep 0.2; done"
local IN_CGROUP = [[group=/sys/fs/cgroup/$$; echo +memory >/sys/fs/cgroup/cgroup.subtree_control
  mkdir $group; trap 'rmdir $group' EXIT; export group
]]
local RUN_OUT = IN_CGROUP .. [[echo 8M >$group/memory.max
  sh -c 'echo $$ >$group/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=64M count=1'; true]]
local SWAP = IN_CGROUP .. [[mkswap /dev/vda; swapon /dev/vda
  sh -c 'echo $$ >$group/cgroup.procs; text=$(seq 20000); echo 64M >$group/memory.reclaim
    echo "$text" >/dev/null'
  swapoff /dev/vda]]

-- By the first cell of a command's row: a line of shell to watch, and a pattern for the answer.
-- Those with `everyone` watch the whole machine, as the page has it, and so run in the guest.
local ANSWERS = {
  ["List events, as with -l"] = { nil, "syscalls:sys_enter_openat " },
  ["See fields, as with -lv"] = { nil, "const char %*filename" },
  ["See a struct"] = { nil, "struct dentry %*dentry;" },
  ["Get JSON, as with -f json"] = { "exec errands", '"keys":%["errands"%],"value":%d' },
  ["Check the kernel, as with --info"] = { nil, "kernel hooks +ok" },
  script = { "sleep 0.01", "^watching\n.*sleep +[%d.]+ m?s\n.*lives:\n" },

  bashreadline = { "echo ': typed' | setsid -w bash --norc -i", "%d\t: typed\n" },
  biolatency = { READ_DISK, "disk latency, vda:.*#", everyone = true },
  biosnoop = { READ_DISK, " dd +vda +R%u* +16 +8192 ", everyone = true },
  biostacks = { READ_DISK, "disk latency:.*submit_bio.*#", everyone = true },
  bitesize = { READ_DISK, "dd:\n[^\n]*\n8192 +16383 +3 ", everyone = true },
  capable = { "touch a; chown 1 a", " chown +CHOWN +granted", is_in_guest = true },
  cpuwalk = { "steps spin 100", "count%(cpu%):\n *%d+ +%d+\n" },
  dcsnoop = { "test -e /tmp/absent; true", "sh\ttmp\thit\nsh\tabsent\tmiss\n", is_in_guest = true },
  execsnoop = { "env true", " env true\n" },
  gethostlatency = { "chores lookup", " ok +127.0.0.1\n" },
  killsnoop = { "errands", " errands +USR1 " },
  loads = { "steps cpu 0 spin 1200", "^%d+\t%d+\t%d+\n", everyone = true },
  mdflush = { "dd if=/dev/zero of=/dev/vda count=1 conv=fsync", "dd\t25%d\t0\n", everyone = true },
  naptime = { "steps sleep 20", "steps\t0\t20000000\n" },
  oomkill = { RUN_OUT, "%d +dd +%d+ +dd\n", everyone = true },
  opensnoop = { "errands", " ENOENT +absent" },
  pidpersec = { "exec steps fork 1 lseek 0", "^[%d :.-]+\ncount%(%): 1\n" },
  runqlat = { "steps sleep 1 sleep 1", "%d+ waits for a CPU", everyone = true },
  runqlen = { "steps spin 100", "^threads waiting:\n.*#" },
  setuids = { "setpriv --euid=7 true", "setpriv\tsyscalls:sys_enter_setresuid\t7\t0\n" },
  ssllatency = { CALL_OPENSSL, "SSL_write:\n.*s +1 +#" },
  sslsnoop = { CALL_OPENSSL, "^luajit\tuprobe:SSL_write\t%-1\t%d+\n$" },
  statsnoop = { "chores stat", " statx +ENOENT +absent\n" },
  swapin = { SWAP, "\nsh +%d+ +%d+\n", everyone = true },
  syncsnoop = { "chores sync", " fdatasync +0 [^\n]*/made\n" },
  syscount = { "steps getppid 900", "^[^\n]*\ngetppid +90%d " },
  tcpaccept = { "loopback 4", " loopback +127.0.0.1:%d+ +127.0.0.1:%d+\n" },
  tcpconnect = { "loopback 4", " loopback +127.0.0.1 +127.0.0.1:%d+\n" },
  tcpdrop = { LOSE_PACKETS, " PSH,ACK +SOCKET_FILTER +tcp_v4_rcv\n", everyone = true },
  tcplife = { "loopback 4", " 1000 +234 ", everyone = true },
  tcpretrans = { LOSE_PACKETS, " loopback [^\n]* ESTABLISHED\n", everyone = true },
  tcpsynbl = { "loopback 4", ", 1:\n[^\n]*\n +0 +0 +1 ", everyone = true },
  threadsnoop = { "errands", "errands %(%d+%) starts idle\n" },
  undump = { "chores unix", "chores\thello\n", everyone = true },
  vfscount = { "chores sync", "\nkprobe:vfs_fsync_range +%d\n", is_in_guest = true },
  vfsstat = { "errands", "\n%S+ +%d+ +%d+ +%d+ +[12]\n" },
  writeback = { WRITE_BACK, "%d+:0\t%d\t%d+\n", everyone = true },
  xfsdist = { "chores copy", "latency, %w+, sync:\n" },
}

describe("docs/bpftrace.md", function()
  local box = sandbox.each(before_each, after_each)

  local function run(command, work, everyone)
    kernel.needs_kernel()
    needs.root()
    for name, source in PAGE:gmatch "`([%w_]+%.lua)`:%s*```lua\n(.-)```" do
      box:write(name, source)
    end
    shell.output { "ln", "-s", sandbox.root .. "/examples", box.dir }
    local target = (everyone and " -a" or "") .. (work and ' -- sh -c "$1"' or "")
    local line = 'PATH="$0:$0/workloads:$PATH"; exec ' .. command .. target
    local result = expect.status(0, box:run("sh", "-c", line, sandbox.build, work or ""))
    return result.stdout
  end

  local labels, commands = { [PAGE:match "```sh\n(.-)\n```"] = "script" }, 1
  for label, command in PAGE:gmatch "\n| ([^|\n]-) |[^\n]- `(hookperf [^`]*)`" do
    labels[command], commands = labels[command] or label:gsub("`", ""), commands + 1
  end

  local namesakes = 0
  for name in PAGE:match("`hookperf NAME`:(.-)\n\n"):gmatch "`(%l+)`" do
    labels["hookperf " .. name], namesakes = name, namesakes + 1
  end

  for command, label in pairs(labels) do
    local answer = assert(ANSWERS[label], label)
    local is_in_guest = answer.everyone or answer.is_in_guest
    it("has a command that answers: " .. label .. (is_in_guest and " #guest" or ""), function()
      if is_in_guest then
        needs.guest()
      end
      assert.matches(answer[2], run(command, answer[1], answer.everyone))
    end)
  end

  it("has no command besides, and one for each of the 39 tools", function()
    local synopsis = 1
    assert.equal(commands + synopsis, select(2, PAGE:gsub("[`\n]hookperf [%l.]", "")))
    assert.equal(39, namesakes + select(2, PAGE:match("\n## Tools.-\n###"):gsub("\n| `", "")))
  end)

  for code in PAGE:match("| bpftrace | Code |.-\n\n"):gmatch "\n| `[^|]-| `(.-)` |" do
    local is_in_guest = code:find "global" -- not every kernel lists its variables
    it("has code that prints something: " .. code .. (is_in_guest and " #guest" or ""), function()
      if is_in_guest then
        needs.guest()
      end
      local command = "hookperf trace syscalls:sys_enter_openat " .. shell.quote { code }
      local printed = run(command, "exec chores stat")
      assert.matches("%w", printed)
      assert.not_matches("%f[%w]nil%f[%W]", printed)
    end)
  end
end)
