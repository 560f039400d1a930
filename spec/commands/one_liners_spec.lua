local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- For each question of the page: its equal in bpftrace, with that one's short names for probes,
-- and a pattern for the answer.
local QUESTIONS = {
  { [[bpftrace -l 'u:libc:mall*']], "uprobe:libc:malloc " },
  { [[bpftrace -lv t:syscalls:sys_enter_openat]], "\n    const char %*filename\n" },
  {
    [[bpftrace -e 't:syscalls:sys_enter_openat { printf("%s %s\n", comm, str(args->filename)) }']],
    "\nwc\t/etc/passwd\n",
  },
  { [[bpftrace -e 't:raw_syscalls:sys_enter { @[comm] = count() }']], "\nsort +%d+\n" },
  {
    [[bpftrace -e 't:syscalls:sys_enter_*write* { @[probe] = count() }']],
    "\nsyscalls:sys_enter_write +7\n",
  },
  { [[bpftrace -e 't:syscalls:sys_enter_write { @[comm] = sum(args->count) }']], "\ndd +3584\n" },
  {
    [[bpftrace -e 't:syscalls:sys_enter_write { @ = count() } i:s:1 { print(@); clear(@) }']],
    "count%(%):%s+%d\n.*count%(%):%s+%d\n",
  },
  { [[bpftrace -e 't:syscalls:sys_exit_read { @ = hist(args->ret) }']], "\n *65536 +131071 +7 " },
  {
    [[bpftrace -e 'u:libc:nanosleep { @s[tid] = nsecs } ]]
      .. [[ur:libc:nanosleep /@s[tid]/ { @[comm] = hist(nsecs - @s[tid]); delete(@s[tid]) }']],
    "sleep.* m?s +1 ",
  },
  {
    "bpftrace -e 'u:libc:malloc /arg0 > 65536/ { @[ustack] = sum(arg0) }'",
    "malloc.-\n *10%d%d%d%d%d\n",
  },
  { [[bpftrace -e 'p:hz:99 { @[comm, kstack, ustack] = count() }']], "read.-\ndd +%d+\n" },
  {
    [[bpftrace -e 't:sched:sched_process_exec { printf("%s %s %s\n", curtask->parent->comm, ]]
      .. [[comm, str(curtask->fs->pwd.dentry->d_name.name)) }']],
    "\nsh\tls\tetc\n",
  },
}

describe("docs/one-liners.md", function()
  local box = sandbox.each(before_each, after_each)
  local lines = {}
  for line in shell.read("docs/one-liners.md"):gmatch "```sh\n(.-)\n```" do
    lines[#lines + 1] = line
  end

  for i, line in ipairs(lines) do
    it("answers question " .. i, function()
      needs.tracepoints()
      needs.bpf()
      local result = box:run("sh", "-c", 'PATH="$0:$PATH"; exec ' .. line, sandbox.build)
      assert.matches(QUESTIONS[i][2], expect.status(0, result).stdout)
    end)
  end

  it("is no longer than bpftrace's equals, with no target on either side", function()
    assert.same({ 12, 12 }, { #lines, #QUESTIONS })
    local ours, theirs = 0, 0
    for i, line in ipairs(lines) do
      ours, theirs = ours + #line:gsub(" %-%- .*", ""), theirs + #QUESTIONS[i][1]
    end
    assert(ours <= theirs, ("%d characters against %d"):format(ours, theirs))
  end)
end)
