local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("names from files", function()
  local box = sandbox.each(before_each, after_each)
  local nested = sandbox.workload "nested"

  local function live(...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, names.LEAVES, ...)
  end

  local function replay(...)
    return box:hookperf("replay", names.LEAVES, ...)
  end

  local function run(...)
    return expect.status(0, box:run(...))
  end

  for _, flags in ipairs {
    { "-fPIE", "-pie" },
    { "-fno-PIE", "-no-pie" },
    { "-static" },
    { "-Wl,-z,noseparate-code" },
    { "-Wl,--build-id=none" },
  } do
    it("are the same for a program built with " .. table.concat(flags, " "), function()
      names.build(box, "app", flags)
      local result = names.mostly("spin (" .. box:path "app" .. ")", live("--", "./app", "loop"))
      expect.output(result.stdout, replay())
    end)
  end

  it("come from .dynsym in a stripped program", function()
    names.build(box, "app", "-s", "-rdynamic", "-fno-omit-frame-pointer")
    needs.perf_events()
    local result = box:record(names.USER_CLOCK, names.STACKS, "-g", "--", "./app", "loop")
    names.mostly("?;?;main;", result)
  end)

  for _, flags in ipairs { { "-Wl,-z,lazy" }, { "-Wl,-z,now" }, { "-Wl,-z,ibtplt" } } do
    it("include each PLT entry, as objdump has them, with " .. flags[1], function()
      needs.program "objdump"
      names.build(box, "app", flags)
      local listing, wanted, offsets = run("objdump", "-d", "app").stdout, {}, {}
      for offset, name in listing:gmatch "\n(%x+) <([%w_]+@plt)>:" do
        offsets[#offsets + 1], wanted[#wanted + 1] = "0x" .. offset, name .. "\n"
      end
      local spin = listing:match "\n(%x+) <spin>:"
      local script = [[hp.on("sample", function(s)
        local leaf = hp.symbolize(s.ip, s.pid)
        if leaf.symbol ~= "spin" then return end
        for _, offset in ipairs { %s } do
          print(hp.symbolize(s.ip - leaf.offset - 0x%s + offset, s.pid).symbol)
        end
        hp.stop()
      end)]]
      assert.is_true(#wanted > 5)
      script = script:format(table.concat(offsets, ","), spin)
      local result = box:script(script, names.USER_CLOCK, "--", "./app", "loop")
      expect.output(table.concat(wanted), result)
    end)
  end

  it("include the vDSO, also for stock perf", function()
    local result = live("--", nested, "clock", 200)
    expect.contains(result.stdout, "time ([vdso])")
    expect.contains(names.perf_leaves(box).stdout, "time ([vdso])")
    expect.output(result.stdout, replay())
  end)

  it("are demangled, for C++ and Rust", function()
    needs.perf_events()
    local workload = sandbox.workload "mangled"
    names.mostly(
      "shapes::Circle<long>::grow;demo::shape::draw;demo::canvas::paint;main;",
      box:record(names.USER_CLOCK, names.STACKS, "--call-graph", "dwarf", "--", workload)
    )
    names.mostly("shapes::Circle<long>::grow", names.perf_leaves(box))
  end)

  it("stay as they were at the fork, when the parent maps something else there", function()
    local workload = sandbox.workload "remap"
    names.mostly("in_child (" .. workload .. ")", live("--", workload, nested))
    names.mostly("in_child (" .. workload .. ")", replay())
  end)

  it("are known to stock perf for a process that was running already", function()
    local process = box:spawn(nested, "loop", 60000)
    process:wait_for("running", "stderr")
    names.mostly("spin (" .. nested .. ")", live("-p", process.pid, "--duration", "300ms"))
    names.mostly("spin (" .. nested .. ")", names.perf_leaves(box))
  end)

  describe("that are stripped", function()
    local function split(...)
      needs.program "objcopy"
      names.build(box, "app", ...)
      run("objcopy", "--only-keep-debug", "app", "app.debug")
      run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app")
    end

    it("come from the debug link, if its checksum is right", function()
      split "-Wl,--build-id=none"
      names.mostly("spin (", live("--", "./app", "loop"))
      box:write(".debug/app.debug", box:read "app.debug")
      box:write("app.debug", box:read "app.debug" .. "changed")
      names.mostly("spin (", replay())
      run("rm", ".debug/app.debug")
      names.never("spin", replay())
    end)

    it("come from the debug file with their build id", function()
      split "-Wl,--build-id=0xabcdef0123456789"
      local directory = "root/usr/lib/debug/.build-id/ab"
      run("mkdir", "-p", directory)
      run("mv", "app.debug", directory .. "/cdef0123456789.debug")
      names.never("spin", live("--", "./app", "loop"))
      names.mostly("spin (", replay("--symfs", "root"))
    end)

    it("do not come from the debug file of another build", function()
      split()
      names.build(box, "app.debug", "-DSPIN=impostor")
      names.mostly("? (" .. box:path "app", names.never("impostor", live("--", "./app", "loop")))
    end)
  end)

  describe("that have changed since", function()
    for _, id in ipairs { "sha1", "none" } do
      it("are never the new file's, with build id " .. id, function()
        names.build(box, "app", "-Wl,--build-id=" .. id)
        names.build(box, "new", "-Wl,--build-id=" .. id, "-DSPIN=impostor")
        names.mostly("spin (", live("--", "./app", "loop"))
        for _, replace in ipairs { "cp", "mv" } do
          run(replace, "new", "app")
          names.mostly("? (" .. box:path "app" .. ")", names.never("impostor", replay()))
        end
      end)

      it("are the real ones while the process runs, with build id " .. id, function()
        names.build(box, "app", "-Wl,--build-id=" .. id)
        names.build(box, "new", "-Wl,--build-id=" .. id, "-DSPIN=impostor")
        local process = box:spawn("./app", "loop", 60000)
        process:wait_for("running", "stderr")
        run("mv", "new", "app")
        names.mostly("spin (", live("-p", process.pid, "--duration", "300ms"))
      end)
    end

    it("come from --symfs", function()
      names.build(box, "app")
      live("--", "./app", "loop")
      run("mkdir", "-p", "root" .. box.dir)
      run("mv", "app", "root" .. box.dir)
      names.never("spin", replay())
      names.mostly("spin (" .. box:path "app" .. ")", replay("--symfs", "root"))
    end)

    it("come from perf's build-id cache", function()
      needs.perf_events()
      names.build(box, "app")
      box:perf("record", names.USER_CLOCK, "--", "./app", "loop")
      run("rm", "app")
      names.mostly("spin (" .. box:path "app" .. ")", replay())
    end)

    it("are absent when a FIFO, a device or a fragment has taken the place", function()
      names.build(box, "app")
      live("--", "./app", "loop")
      local whole = box:read "app"
      for _, command in ipairs { { "mkfifo", "app" }, { "ln", "-s", "/dev/zero", "app" } } do
        run("rm", "app")
        run(command)
        names.never("spin", replay())
      end
      run("rm", "app")
      for _, size in ipairs { 0, 20, 1000, 5000, #whole - 100 } do
        box:write("app", whole:sub(1, size))
        names.never("spin", replay())
      end
    end)
  end)

  it("come from another mount namespace, and outlast it", function()
    needs.root()
    needs.perf_events()
    run("mkdir", "inside")
    local script = 'mount -t tmpfs none inside && cp "$0" inside/app && inside/app loop 500'
    local command = { "unshare", "--mount", "sh", "-c", script, nested }
    names.mostly(
      "spin;inner;outer;main;",
      box:record(names.USER_CLOCK, names.STACKS_AT_END, "--call-graph", "dwarf", "--", command)
    )
  end)

  it("cost no descriptor", function()
    needs.perf_events()
    for i = 1, 40 do
      run("cp", nested, "app" .. i)
    end
    local command = { "sh", "-c", "for app in ./app*; do $app loop 10; done" }
    local options = { names.USER_CLOCK, names.STACKS, "--call-graph", "dwarf", "--", command }
    box:record(options)
    local result = box:run("prlimit", "--nofile=16", sandbox.binary, "replay", names.STACKS)
    names.mostly("spin;inner;outer;main;", result)
  end)
end)
