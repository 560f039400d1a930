-- Holds this build to each release: their scripts run unchanged, and their files read the same.
-- `make test-released` unpacks and builds the releases first.
local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local WORK = recipes.steps "spin 60 numbered 40 sleep 20 getppid 30"

local RECORDINGS = {
  ["frame pointers"] = { "-g", "-e", "cpu-clock", "--switch-events" },
  ["DWARF stacks"] = { "--call-graph", "dwarf", "-e", "cpu-clock", "-F", "999" },
  ["tracepoints, compressed"] = { "-z", "-e", "syscalls:sys_*_lseek,raw_syscalls:sys_enter" },
  ["a probe"] = { "-e", ("uprobe:%s:step_numbered count:string"):format(sandbox.workload "steps") },
}

local function set_of(words)
  local set = {}
  for word in words:gmatch "%S+" do
    set[word] = true
  end
  return set
end

-- After the steps of CHANGELOG.md that concern it.
local function upgraded(spec) return (spec:gsub("{ children = true }", '{ sort = "total" }')) end

-- `specs` are those of spec/hooks that keep to the harness and to what a tool documents.
-- `everyone` has the tools whose hooks run for tasks outside the target too.
local RELEASES = {
  ["4657b9d"] = {
    recordings = {},
    -- Those of offcpu and runqlat write into the private maps of those tools.
    specs = "flamegraph folded funclatency jsonl metrics pprof slowcall syscalls timeline top",
    everyone = set_of "offcpu runqlat",
  },
  ["612213b"] = {
    recordings = {
      ["auto stacks"] = { "--call-graph", "auto", "-e", "cpu-clock", "-F", "999" },
      ["saved names"] = { "--names", "--call-graph", "auto", "-e", "cpu-clock", "-F", "999" },
    },
    specs = "diff flamegraph folded funclatency jsonl metrics offcpu pprof runqlat slowcall "
      .. "syscalls timeline top",
    everyone = set_of "biolatency biosnoop offcpu oomkill runqlat tcpaccept tcplife tcpretrans",
  },
}

local DUMP = [[
  local function show(value)
    if type(value) ~= "table" then return tostring(value) end
    local parts = {}
    for key, member in pairs(value) do parts[#parts + 1] = key .. "=" .. show(member) end
    table.sort(parts)
    return "{" .. table.concat(parts, " ") .. "}"
  end
  hp.on("sample", function(s)
    print(s.event, s.time, s.pid, s.tid, s.cpu, s.comm, s.ip, s.period, s.symbol, s.dso)
    print(show(s:copy().fields), show(s:stack()))
  end)
  for _, point in ipairs { "record_start", "fork", "exec", "exit", "switch", "record_end" } do
    hp.on(point, function(argument)
      if point == "switch" then argument.comm = nil end -- the releases lack it
      print(point, show(argument))
    end)
  end
]]

-- The settings and the command of those that need more than the usual work.
local NEEDS = {
  diff = { "--set", "base=base.folded" },
  funclatency = { "--set", ("function=%s:step_numbered"):format(sandbox.workload "steps") },
  slowcall = { "--set", ("function=%s:step_sleep"):format(sandbox.workload "steps") },
}

for release in shell.read("tools/released.mk"):match("RELEASES := ([^\n]*)"):gmatch "%S+" do
  local own = RELEASES[release]

  describe("the release " .. release, function()
    local box = sandbox.each(before_each, after_each)
    local root = sandbox.build .. "/released/" .. release
    local old = root .. "/build/hookperf"

    local function reads_the_same(what, flags)
      it("has recordings of " .. what .. " that read the same", function()
        needs.tracepoints()
        -- With the program gone, only the file can give its names.
        shell.output { "cp", sandbox.workload "steps", box.dir }
        local is_named = flags[1] == "--names"
        local work = is_named and { "--", "./steps", { unpack(WORK[2], 2) } } or WORK
        expect.status(0, box:run(old, "record", flags, work))
        os.remove(box:path "steps")
        for _, how in ipairs { {}, { "--lua", DUMP } } do
          local theirs = expect.status(0, box:run(old, "replay", how)).stdout
          assert.is_true(#theirs > 0)
          box:write("theirs", theirs)
          box:write("ours", expect.status(0, box:hookperf("replay", how)).stdout)
          expect.output("", box:run("diff", "theirs", "ours"))
        end
        if is_named then
          expect.contains(box:read "ours", "symbol=step_spin")
        end
      end)
    end

    for _, recordings in ipairs { RECORDINGS, own.recordings } do
      for what, flags in pairs(recordings) do
        reads_the_same(what, flags)
      end
    end

    for _, folder in ipairs { "examples", "hooks" } do
      for file in lfs.dir(root .. "/" .. folder) do
        local name = not file:find "_spec" and file:match "^(.*)%.lua$"
        if name or file == "one_file.bpf.c" then
          local tag = own.everyone[name] and " #guest" or ""
          it(("has %s/%s, which runs unchanged%s"):format(folder, file, tag), function()
            needs.bpf()
            if own.everyone[name] then
              needs.guest()
            end
            box:write("base.folded", "steps;main 1\n")
            shell.output { "cp", "-r", root .. "/" .. folder .. "/.", box.dir }
            local words = { "record", "-s", "./" .. file, NEEDS[name] or {}, WORK }
            local function files_after(binary)
              local before = table.concat(recipes.files(box, ""), " ")
              local result = expect.status(0, box:run(binary, words))
              local made = {}
              for _, found in ipairs(recipes.files(box, "")) do
                if not before:find(found, 1, true) then
                  made[#made + 1] = found:gsub("%d+", "N")
                  os.remove(box:path(found))
                end
              end
              return { made = made, has_printed = #result.stdout > 0 }
            end
            assert.same(files_after(old), files_after(sandbox.binary))
          end)
        end
      end
    end

    it("has specs of its scripts that pass with this harness", function()
      needs.bpf()
      local specs = { "examples" }
      for name in own.specs:gmatch "%S+" do
        local text = shell.read(("%s/spec/hooks/%s_spec.lua"):format(root, name))
        box:write(name .. "_spec.lua", upgraded(text))
        specs[#specs + 1] = box:path(name .. "_spec.lua")
      end
      -- Without the release's .busted, which would put its own harness on the path.
      box:write("config", "return {}")
      local words = { sandbox.binary, "test", "--config-file=" .. box:path "config", specs }
      local options = { cwd = root, env = { HOOKPERF_BUILD = "build" } }
      local result = shell.run(shell.words(words), options)
      assert.matches("%d%d successes / 0 failures / 0 errors", expect.status(0, result).stdout)
    end)
  end)
end
