-- The tools that follow files: statsnoop, syncsnoop, fslatency and filetop.
local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.hooks.support"

local CHORES = sandbox.workload "chores"
local REGULAR, PIPE = 0x81a4, 0x1180

local rows = support.rows

-- What a tool prints about a chore, without the process's id and name.
local function live(box, words, chore)
  local lines = support.live(box, words, "--", CHORES, chore)
  for i, line in ipairs(lines) do
    lines[i] = assert(line:match "^%d+ chores (.*)", line)
  end
  return lines
end

local function real_path(box) return (box:run("pwd", "-P").stdout:gsub("\n", "")) end

-- A call by a task whose descriptors, from 0, are those files.
local function call(run, name, fields, open, duration)
  local task = { files = { fdt = { max_fds = #open, fd = open } } }
  local event = "syscalls:sys_enter_" .. name
  run:span { event = event, comm = "db", task = task, fields = fields, duration = duration }
end

local function file(path, mode, kind)
  local inode = { i_mode = mode or REGULAR, i_sb = { s_type = { name = kind or "ext4" } } }
  return { f_inode = inode, ["*"] = path }
end

describe("statsnoop", function()
  local box = sandbox.each(before_each, after_each)

  local function stats(settings)
    local run = support.start("statsnoop", settings)
    call(run, "newfstatat", { filename = support.HOSTILE[1], flag = 0 }, {})
    call(run, "newfstatat", { filename = "", flag = 0x1000 }, {})
    call(run, "statx", { filename = "", flags = 0, retval = -2 }, {})
    call(run, "statfs", { pathname = "/secret", retval = -13 }, {})
    return rows((support.finish(run)))
  end

  it("shows each path with its result, and no question about a descriptor", function()
    local failed = { "7 db statx ENOENT ", "7 db statfs EACCES /secret" }
    assert.same({ "7 db fstatat 0 " .. support.HOSTILE_SHOWN, unpack(failed) }, stats())
    assert.same(failed, stats { failed = true })
  end)

  it("sees a program's questions #oldest #arm64", function()
    local lines = live(box, "statsnoop", "stat")
    local wanted = { "fstatat 0 made", "statx ENOENT absent", "statfs 0 ." }
    assert.same(wanted, { unpack(lines, #lines - 2) })
    assert.not_matches(" \n", table.concat(lines, "\n"))
  end)
end)

describe("syncsnoop", function()
  local box = sandbox.each(before_each, after_each)

  it("shows the calls that are slow enough, with their files", function()
    local run = support.start("syncsnoop", { ms = 0.5 })
    call(run, "fsync", { fd = 0 }, { file "/db/log" }, 499999)
    call(run, "fdatasync", { fd = 0, retval = -5 }, { file "/db/log" }, 5e5)
    call(run, "sync", {}, {}, 2e9)
    local wanted = { "7 db fdatasync EIO 500 us /db/log", "7 db sync 0 2 s -" }
    assert.same(wanted, rows((support.finish(run))))
  end)

  it("sees a program's syncs #oldest", function()
    local lines, made = live(box, "syncsnoop", "sync"), real_path(box) .. "/made"
    local shown = table.concat(lines, "\n"):gsub(" [%d.]+ %l?s ", " ")
    assert.equal(("fsync 0 %s\nfdatasync 0 %s\nfsync EBADF fd:999"):format(made, made), shown)
  end)
end)

describe("fslatency", function()
  local box = sandbox.each(before_each, after_each)

  -- The number of calls under each heading.
  local function counts(text)
    local found = {}
    for heading, bars in (text .. "\n"):gmatch "latency, ([^\n]*):(.-\n)\n" do
      for count in bars:gmatch "(%d+) +#" do
        found[heading] = (found[heading] or 0) + count
      end
    end
    return found
  end

  local function feed(settings)
    local run = support.start("fslatency", settings)
    local open = { file "/a", file("/b", REGULAR, "xfs"), file("pipe", PIPE, "pipefs") }
    call(run, "pread64", { fd = 0, retval = -5 }, open, 3e6)
    call(run, "copy_file_range", { fd_in = 0, fd_out = 1 }, open, 3e6)
    call(run, "write", { fd = 2 }, open, 1)
    call(run, "fsync", { fd = 2, retval = -22 }, open, 1)
    call(run, "fsync", { fd = 1 }, open, 1)
    call(run, "openat", { retval = 1 }, open, 1)
    call(run, "openat", { retval = -2 }, open, 1)
    return support.finish(run)
  end

  it("keeps file systems and operations apart, and leaves out pipes", function()
    local report, of_xfs = feed(), { ["xfs, write"] = 1, ["xfs, sync"] = 1, ["xfs, open"] = 1 }
    assert.matches("^latency, ext4, read:\n[^\n]*\n2.10 ms +4.19 ms +2 ", report)
    assert.same(of_xfs, counts((feed { type = "xfs" })))
    of_xfs["ext4, read"] = 2
    assert.same(of_xfs, counts(report))
  end)

  it("says so if nothing was of that type", function()
    assert.matches("of the type ext3 was used", (select(2, feed { type = "ext3" })))
  end)

  it("prints each interval apart", function()
    local run = support.start("fslatency", { interval = 1 })
    call(run, "read", { fd = 0 }, { file "/a" }, 1)
    run:advance(3.5)
    local report, remarks = support.finish(run)
    assert.same({ { ["ext4, read"] = 1 }, "" }, { counts(report), remarks })
  end)

  it("counts a program's writes and syncs #oldest", function()
    kernel.needs_kernel()
    local found = counts(expect.status(0, box:hookperf("fslatency", "--", CHORES, "copy")).stdout)
    local kind = shell.lines(box:run("findmnt", "-no", "FSTYPE", "-T", ".").stdout)
    kind = kind[#kind]
    assert.same({ 5, 1 }, { found[kind .. ", write"], found[kind .. ", sync"] })
    assert.is_true(found[kind .. ", read"] >= 4 and found[kind .. ", open"] >= 2)
  end)
end)

describe("filetop", function()
  local box = sandbox.each(before_each, after_each)

  local function feed(settings)
    local run, open = support.start("filetop", settings), { file "/big", file "/busy" }
    call(run, "write", { fd = 0, retval = 900 }, open)
    call(run, "read", { fd = 0, retval = -5 }, open)
    call(run, "sendfile64", { in_fd = 1, out_fd = 0, retval = 10 }, open)
    run:advance(1.5)
    call(run, "read", { fd = 1, retval = 0 }, open)
    local report, remarks = support.finish(run)
    return rows(report), remarks
  end

  it("ranks files, and says how many it leaves out", function()
    local big, busy = "7 db 0 0 2 910 /big", "7 db 2 10 0 0 /busy"
    assert.same({ big, busy }, (feed()))
    local lines, remarks = feed { sort = "reads", rows = 1 }
    assert.same({ busy }, lines)
    assert.matches("left out: 1;", remarks)
  end)

  it("counts each interval apart", function()
    local wanted = { "7 db 0 0 2 910 /big", "7 db 1 10 0 0 /busy", "7 db 1 0 0 0 /busy" }
    assert.same(wanted, (feed { interval = 1 }))
  end)

  it("gives the name of a file that has no path", function()
    local code = [[
      local ffi = require "ffi"
      ffi.cdef "int memfd_create(const char *, int); long write(int, const char *, size_t);"
      ffi.C.write(ffi.C.memfd_create("m", 0), "abc", 3)
    ]]
    local lines = support.live(box, "filetop", "--sort", "written", "--", "luajit", "-e", code)
    assert.matches(" luajit 0 0 1 3 /?memfd:m$", lines[1])
  end)

  it("gives whole paths, short or long #oldest", function()
    kernel.needs_kernel()
    for _, folder in ipairs { "near", (("d"):rep(200) .. "/"):rep(5) .. "far" } do
      local work = { "sh", "-c", 'mkdir -p "$1" && cd "$1" && exec "$0" copy', CHORES, folder }
      local lines = support.live(box, "filetop", "--sort", "written", "--", work)
      local path = real_path(box) .. "/" .. folder
      assert.equal(("chores 4 740 3 3000 %s/from"):format(path), lines[1]:match " (.*)")
      assert.equal(("chores 0 0 2 540 %s/to"):format(path), lines[2]:match " (.*)")
    end
  end)
end)
