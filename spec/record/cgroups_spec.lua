local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.testing.support"

describe("a sample's cgroup", function()
  local box = sandbox.each(before_each, after_each)

  local GETPPID, ROOT = { "-e", "syscalls:sys_enter_getppid" }, "/sys/fs/cgroup"
  local BY_PATH = [[
    local calls = hp.sum("calls", { keys = hp.cgroup_path })
    hp.on("sample", function(s) calls:by(s.cgroup):add() end)
  ]]

  local function printed(result) return (expect.status(0, result).stdout:gsub(" +", " ")) end

  it("is left out unless it is wanted, and a replay then says so once", function()
    needs.tracepoints()
    expect.status(0, box:record(GETPPID, "--", sandbox.workload "getppid", 2))
    assert.is_nil(box:perf("evlist", "-v"):lower():find "cgroup")
    local script = 'hp.on("sample", function(s) print(s.cgroup, hp.cgroup_path(1)) end)'
    local result = expect.output("nil\tnil\nnil\tnil\n", box:hookperf("replay", "--lua", script))
    assert.equal(1, select(2, result.stderr:gsub("record with %-%-all%-cgroups", "")))
    result = box:hookperf("replay", "--lua", 'hp.on("sample", function(s) s:copy() end)')
    assert.is_nil(expect.status(0, result).stderr:find "cgroup")
  end)

  it("is fed by a spec as an id or a path", function()
    local run = support.load(box, [[
      hp.on("sample", function(s) print(s.cgroup and (hp.cgroup_path(s.cgroup) or s.cgroup)) end)
    ]])
    run:start()
    for _, cgroup in ipairs { "/a", 7, "/b", "/a" } do
      run:sample { cgroup = cgroup, fields = { text = "odd" } }
    end
    run:sample {}
    assert.equal("/a\n7\n/b\n/a\nnil\n", run:output())
  end)

  describe("#guest #oldest", function()
    -- The first was there before, and the second comes and goes.
    local WORK = ([[
      echo $$ >ROOT/.old/cgroup.procs; "$0" 3
      mkdir ROOT/.old/new; echo $$ >ROOT/.old/new/cgroup.procs; "$0" 2
      echo $$ >ROOT/cgroup.procs; rmdir ROOT/.old/new; "$0" 1
    ]]):gsub("ROOT", ROOT)
    local COMMAND = { "--", "bash", "-c", WORK, sandbox.workload "getppid" }
    local WANTED = "calls:\n/.old 3\n/.old/new 2\n/ 1\n"
    local ONLY_WORK = 'hp.on("filter", function(s) return s.comm == "getppid" end) '

    local function prepare()
      needs.guest()
      shell.write(ROOT .. "/cgroup.subtree_control", "+pids")
      lfs.mkdir(ROOT .. "/.old")
    end

    after_each(function() lfs.rmdir(ROOT .. "/.old") end)

    it("has its path live, in a replay, in a spec's replay and for perf", function()
      prepare()
      local stacks = { "--call-graph", "auto" }
      assert.equal(WANTED, printed(box:script(ONLY_WORK .. BY_PATH, GETPPID, stacks, COMMAND)))
      lfs.rmdir(ROOT .. "/.old")
      assert.equal(WANTED, printed(box:hookperf("replay", "--lua", BY_PATH)))
      assert.matches("%s2%s+/%.old/new", box:perf("report", "-n", "-g", "none", "--sort", "cgroup"))
      local run = support.load(box, BY_PATH)
      run:replay(box:path "perf.data")
      run:finish()
      assert.equal(WANTED, (run:output():gsub(" +", " ")))
    end)

    it("is the id that kernel code has, live and in a replay", function()
      prepare()
      local source = [[
        local calls = hp.sum("calls", { keys = hp.cgroup_path })
        hp.event "syscalls:sys_enter_getppid"
        hp.kernel("syscalls:sys_enter_getppid", function(s)
          if s.comm == "getppid" then calls:by(s.cgroup):add() end
        end)
      ]]
      assert.equal(WANTED, printed(box:script(source, "-o", "perf.data", COMMAND)))
      assert.equal(WANTED, printed(box:hookperf("replay", "--lua", source)))
    end)

    it("names the rows of top, also for waits, and labels the samples of pprof", function()
      prepare()
      local top = { "top", "--by", "cgroup" }
      local live = printed(box:hookperf(top, GETPPID, "--save", "perf.data", COMMAND))
      assert.matches(" 2 /%.old/new\n", live)
      assert.equal(live, printed(box:hookperf(top, "-i", "perf.data")))
      local nap = { "--", "sh", "-c", "echo $$ >" .. ROOT .. "/.old/cgroup.procs; exec sleep 0.2" }
      assert.matches("%d%% /%.old\n", printed(box:hookperf(top, "--wall", nap)))
      expect.status(0, box:hookperf("pprof", GETPPID, COMMAND))
      expect.contains(printed(box:run("gzip", "-dc", "profile.pb.gz")), "cgroup", "/.old/new")
    end)

    it("is read from perf's file, and from a snapshot under --all-cgroups", function()
      prepare()
      local replay = { "replay", "--lua", ONLY_WORK .. BY_PATH, "-i" }
      box:perf("record", "--all-cgroups", "-d", GETPPID, COMMAND)
      assert.equal(WANTED, printed(box:hookperf(replay, "perf.data")))
      local script = 'hp.keep_last(600) hp.on("record_end", function() hp.snapshot "last" end)'
      expect.status(0, box:script(script, "--all-cgroups", GETPPID, COMMAND))
      assert.equal(WANTED, printed(box:hookperf(replay, "last")))
    end)
  end)
end)
