local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.probes.support"

describe("a probe in the kernel", function()
  local box = sandbox.each(before_each, after_each)

  local function record(event, fields)
    return box:record("-e", event, support.printer(fields), "--", sandbox.workload "probed", "seek")
  end

  it("has the arguments and the result that BTF describes #guest #arm64", function()
    needs.kprobes()
    local events = "kprobe:null_lseek file->f_path.dentry->d_name.name:string "
      .. "file->f_inode->i_rdev offset orig,kretprobe:null_lseek"
    local output = support.printed(record(events, "name i_rdev offset orig retval"))
    local null = 2 ^ 20 + 3
    expect.contains(output, "kprobe:null_lseek null " .. null .. " 110 1\nkretprobe:null_lseek 0\n")
    assert.equal(444, box:perf_count())
    expect.contains(box:perf "script", "kprobe:null_lseek:", 'name="null"', "offset=110 orig=1")
    assert.equal(0, support.defined "null_lseek")
  end)

  it("runs hooks on a glob in order, by a link from Linux 6.7 #guest #oldest #preempt", function()
    needs.kprobes()
    needs.bpf()
    local result = box:script([[
      local offsets, last, in_order = hp.summary(), hp.map(), hp.sum()
      hp.kernel("kprobe:[kmn][sue][ylm]*_lseek", function(s)
        offsets:by(s.event):add(s.fields.arg2)
        last[s.event] = s.fields.arg2
      end)
      hp.kernel("kprobe:ksys_lseek", function(s)
        if last[s.event] == s.fields.arg2 then in_order:add() end
        last[s.event] = nil
      end)
      hp.on("record_end", function()
        local null = offsets:get "kprobe:null_lseek"
        print(null.count, null.max, offsets:get "kprobe:ksys_lseek".count, in_order:get())
      end)]], "-v", "--", sandbox.workload "probed", "seek")
    assert.equal("222 110 222 222\n", support.printed(result))
    local major, minor = shell.output({ "uname", "-r" }):match "(%d+)%.(%d+)"
    assert.equal(major * 100 + minor >= 607, result.stderr:find "functions: attached" ~= nil)
  end)

  it("names the arguments of a system call #guest #arm64", function()
    needs.kprobes()
    local names = "dfd filename arg3"
    local output = support.printed(record("kprobe:sys_openat " .. names, names))
    expect.contains(output, "kprobe:sys_openat -100 /dev/null 2\n")
  end)

  it("finds a module's function #guest", function()
    needs.guest()
    local event = "kprobe:v9fs_file_open file->f_path.dentry->d_name.name:string"
    expect.contains(support.printed(record(event, "name")), "kprobe:v9fs_file_open libc.so.6\n")
  end)

  it("names the nearest function #guest", function()
    needs.kprobes()
    expect.refusal(record("kprobe:null_lsek", ""), "did you mean 'null_lseek'")
  end)

  it("lists the real names for a misspelled one", function()
    needs.bpf()
    needs.tracepoints()
    expect.refusal(record("kprobe:vfs_raed file", ""), "did you mean 'vfs_read'")
    expect.refusal(record("kprobe:vfs_read cuont", ""), "file, buf, count, pos, arg1")
    expect.refusal(record("kprobe:vfs_read file->f_mod", ""), "did you mean 'f_mode'", "f_inode")
    expect.refusal(record("kprobe:sys_lseek ofset", ""), "fd, offset, whence")
  end)

  it("is refused, or works, according to the kernel's build", function()
    needs.tracepoints()
    local result = record("kprobe:null_lseek", "")
    if shell.exists "/sys/kernel/tracing/kprobe_events" then
      expect.status(0, result)
    else
      expect.refusal(result, "no kprobes", "use a tracepoint")
    end
  end)
end)
