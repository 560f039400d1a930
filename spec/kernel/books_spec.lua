-- Each event of the target is in a result or in `lost`, however threads preempt each other.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

local THREADS, THRONG = 32, sandbox.workload "throng"
local STEP = THRONG .. ":step"
local MACHINES = "#guest #oldest #preempt #arm64"

local COUNT = "function() seen:add() end"
local IF_BUSY = 'function(s) if s.comm == "busy" then seen:add() end end'

local function hook(event, fn) return ("hp.kernel(%q, %s)"):format(event, fn or COUNT) end

-- It counts only the calls that it has paired with their own entries.
local function span(event, is_paired)
  return ("hp.span(%q, function(s) if %s then seen:add() end end)"):format(event, is_paired)
end

-- It keeps one event in ten, so that the rings have room.
local function filter(event, turn)
  return ([[
    hp.event(%q, { filter = function(s) return %s %% 10 == 0 end })
    hp.on("sample", function() seen:add(10) end)
  ]]):format(event, turn)
end

local C_PROGRAMS = [[
  #include <linux/bpf.h>
  #include <bpf/bpf_helpers.h>
  #include <hookperf.bpf.h>

  char LICENSE[] SEC("license") = "GPL";
  long count;

  SEC("%s") int program(long *context) { %s }
]]

-- Each has a name, a deed and a script. `more` is how many events a thread has beside its turns.
local ATTACHMENTS = {
  { "a system call", "seek", hook "syscalls:sys_enter_lseek", is_lossless = true },
  { "a system call's exit", "seek", hook "syscalls:sys_exit_lseek", is_lossless = true },
  {
    "a glob of system calls",
    "seek",
    hook("syscalls:sys_enter_*", "function(s) if s.fields.fd == 999 then seen:add() end end"),
    is_lossless = true,
  },
  {
    "all system calls",
    "seek",
    hook("raw_syscalls:sys_enter", "function(s) if s.fields.args[1]==999 then seen:add() end end"),
    is_lossless = true,
  },
  {
    "a span of system calls",
    "open",
    span(
      "syscalls:sys_enter_openat,syscalls:sys_enter_openat2",
      [[s.comm == "busy" and (hp.str(s.fields.filename) == "/dev/null") == (s.fields.retval >= 0)]]
    ),
    is_lossless = true,
  },
  {
    "a filter of a system call",
    "seek",
    filter("syscalls:sys_enter_lseek", "s.fields.offset"),
    is_lossless = true,
  },
  {
    "a filter in C",
    "seek",
    'hp.event "program.bpf.c"; hp.on("sample", function() seen:add(10) end)',
    c = { "tp/syscalls/sys_enter_lseek", "return (unsigned long)context[3] % 10 == 0;" },
    is_lossless = true,
  },
  { "a tracepoint", "rename", hook("task:task_rename", IF_BUSY), more = 1 },
  {
    "a tracepoint's program in C",
    "rename",
    [[local object = hp.bpf.load "program.bpf.c"
      hp.on("record_end", function() seen:add(object.globals.count - 1) end) -- less the exec]],
    c = { "tp/task/task_rename", "if (hp_is_target()) __sync_fetch_and_add(&count, 1); return 0;" },
    more = 3,
  },
  { "a uprobe", "call", hook("uprobe:" .. STEP), is_lossless = true },
  {
    "a uprobe that takes stacks",
    "call",
    hook("uprobe:" .. STEP, "function(s) if s.stack_id then seen:by(s.stack_id):add() end end"),
    is_lossless = true,
  },
  { "a uretprobe", "call", hook("uretprobe:" .. STEP), is_lossless = true },
  {
    "a span of a user function",
    "call",
    span("uprobe:" .. STEP, "s.fields.retval == s.fields.turn + 1"),
    is_lossless = true,
  },
  {
    "a filter of a uprobe",
    "call",
    filter("uprobe:" .. STEP, "s.fields.turn"),
    is_lossless = true,
  },
  { "a static probe", "mark", hook("usdt:" .. THRONG .. ":throng:mark"), is_lossless = true },
  { "a kprobe", "seek", hook "kprobe:sys_lseek", need = needs.kprobes },
  { "a kretprobe", "seek", hook "kretprobe:sys_lseek", need = needs.kprobes },
  {
    "a span of a kernel function",
    "seek",
    span("kprobe:sys_lseek", "s.fields.fd == 999 and s.fields.retval == -9"),
    need = needs.kprobes,
  },
  {
    "a span from one event to another",
    "call",
    span(("uprobe:%s -> uretprobe:%s"):format(STEP, STEP), "s.fields.retval == s.fields.turn + 1"),
    is_lossless = true,
  },
  {
    "a span whose key all the threads share",
    "seek",
    [[hp.span("syscalls:sys_enter_lseek", function() seen:add() end,
      { key = function() return 1 end })]],
  },
  { "a software event", "touch", hook("page-faults", IF_BUSY) },
  { "a watchpoint", "store", hook "mem:0x10000000:w:u" },
}

local SCRIPT = [[
  local seen = hp.sum()
  %s
  hp.on("record_end", function(rec)
    local total = 0
    for _, row in ipairs(seen:rows()) do total = total + row.value end
    print(total, rec.lost)
  end)
]]

describe("the books balance under " .. THREADS .. " threads", function()
  local box = sandbox.each(before_each, after_each)

  for _, kind in ipairs(ATTACHMENTS) do
    it(("for %s %s"):format(kind[1], MACHINES), function()
      support.needs_kernel()
      if kind.need then
        kind.need()
      end
      if kind.c then
        box:write("program.bpf.c", C_PROGRAMS:format(unpack(kind.c)))
      end
      box:write("script.lua", 'local hp = require "hookperf"; ' .. SCRIPT:format(kind[3]))
      -- Enough for each thread to be preempted several times.
      local turns = needs.is_guest() and 500 or 2000
      for _, cpus in ipairs { { "taskset", "-c", "0" }, {} } do
        local words = { sandbox.binary, "./script.lua", "--", THRONG, THREADS, turns, kind[2] }
        local result = expect.status(0, box:run(cpus, words))
        local seen, lost = result.stdout:match "^(%d+)\t(%d+)\n$"
        local expected = THREADS * (turns + (kind.more or 0))
        assert.equal(expected, seen + lost, result.stderr)
        assert.is_true(lost == "0" or not kind.is_lossless, result.stderr)
      end
    end)
  end
end)
