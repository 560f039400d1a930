local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.testing.support"

local PERL = sandbox.root .. "/examples/perl.memory"
local HEAD = "hookperf memory 1\n"

local PARTS = {
  attach = 'return { version = file:symbol "PL_version" }',
  kind = "walk",
  find = "thread:frame(thread:read(c.version, 1))",
  describe = 'return "v" .. a',
}

-- It takes the place of the shipped one.
local function module(changes)
  return (
    ([[require("hookperf").runtime {
      name = "perl", files = { "perl" },
      attach = function(process, file) @attach end,
      @kind = function(thread, c) @find end,
      describe = function(process, c, a, b) @describe end,
    }]]):gsub("@(%l+)", setmetatable(changes, { __index = PARTS }))
  )
end

describe("a runtime in a spec", function()
  local box = sandbox.each(before_each, after_each)

  local function load(changes, options) return support.load(box, module(changes), options) end

  local function packed(name, text)
    shell.output { "gzip", box:write(name, text) }
    return box:path(name .. ".gz")
  end

  it("is the script's own, before a shipped one", function()
    local run = load {}
    local threads = run:stacks(PERL)
    assert.same({ { runtime = "perl", symbol = "v36" } }, threads[1].stack)
    assert.same({ 1, "perl", threads[1].pid }, { #threads, threads[1].comm, threads[1].tid })
    assert.equal("", run:output "stderr")
  end)

  it("raises at once if the kernel could not run its walk", function()
    support.raises("testing.load: script.lua:4: ", load, { find = "print(tostring(c.version))" })
    support.raises("has no member 'process'", load, { find = "thread.process:read(1)" })
    load { find = "thread:frame(thread.pointer + thread.pc + thread.sp, thread:register(3))" }
  end)

  for _, case in ipairs {
    { { attach = "error 'no Perl'" }, "no Perl" },
    { { attach = "return {}" }, "the constant 'version'" },
    { { kind = "step", find = "", attach = "return 5" }, "the constants" },
    { { describe = "return 5" }, "the symbol" },
    { { describe = "while true do end" }, "timeout" },
  } do
    it("shows the fault: " .. case[2], function()
      local run = load(case[1])
      assert.same({}, run:stacks(PERL)[1].stack)
      assert.equal(1, #run:faults())
      assert.same({ "runtime", "perl" }, { run:faults()[1].point, run:faults()[1].name })
      expect.contains(run:faults()[1].message, case[2])
    end)
  end

  it("raises a fault under strict", function()
    local run = load({ describe = "error 'no name'" }, { strict = true })
    support.raises("no name", run.stacks, run, PERL)
  end)

  it("ends a walk in a circle without frames, which is no fault", function()
    local run = load { find = "thread:frame(1); while thread:read(c.version, 1) ~= 0 do end" }
    assert.same({ 1, {} }, { #run:stacks(PERL)[1].stack, run:faults() })
  end)

  it("says why a module declines, and what the file lacks", function()
    local run = load { attach = 'file:symbol "PL_op"; process:read(file.base); return nil, "new"' }
    run:stacks(PERL)
    local said = run:output "stderr"
    expect.contains(said, "file:symbol('PL_op') was not saved", "reads memory that", "perl: new")
  end)

  for name, changes in pairs {
    attach = { attach = 'assert(process:read(file:symbol "PL_version", 1) > 0) ' .. PARTS.attach },
    walk = { describe = 'return ("v"):rep(10 / a < 11 and 1)' },
    describe = {
      find = "thread:frame(1)",
      describe = 'return assert(process:read(c.version, 1) == 36) and "v"',
    },
  } do
    it("finds a module that trusts what is read by " .. name, function()
      local run = load(changes)
      assert.same({ 1, {} }, { #run:stacks(PERL)[1].stack, run:faults() })
      run:scribble(PERL)
      assert.equal(1, #run:faults())
      local story = "round %d+, which before `" .. name .. "` had written 0x%x+ at"
      assert.matches(story, run:output "stderr")
    end)
  end

  -- What an expression gives in `attach`, for a process that has those bytes at 4096.
  local function with_memory(bytes, expression)
    local index = '{"arch":"","processes":[{"pid":1,"pages":[1],"gaps":[0,2],"threads":[],'
      .. '"files":[{"path":"perl","base":0,"answers":{}}]}]}'
    local page = bytes .. ("\0"):rep(4096 - #bytes)
    local run = load { attach = ("print(%s)"):format(expression) }
    run:stacks(packed("memory" .. #recipes.files(box, "^memory"), HEAD .. index .. "\n" .. page))
    return run:faults()[1] and run:faults()[1].message or run:output()
  end

  it("reads text of each width as UTF-8", function()
    local function text(bytes, ...)
      return with_memory(bytes, ("process:text(%d, %d, %d)"):format(...))
    end
    assert.equal("a\u{e9}\n", text("a\xe9", 4096, 2, 1))
    assert.equal("\u{20ac}\u{1f600}\xff\n", text("\xac\x20\x3d\xd8\x00\xde\xff\xdc", 4096, 4, 2))
    assert.equal("\u{1f600}?\n", text("\x00\xf6\x01\x00\xff\xff\xff\xff", 4096, 2, 4))
    assert.equal("nil\n", text("abc", 4096, 1, 3))
    assert.equal("nil\n", text("", 8190, 2, 2))
  end)

  it("tells which form of call an address follows", function()
    local function forms(code)
      local ask = "process:follows_call(@, 'direct'), process:follows_call(@, 'register'), "
        .. "process:follows_call(@)"
      return with_memory(code, (ask:gsub("@", 4096 + #code)))
    end
    local is_x86 = jit.arch == "x64"
    assert.equal("true\tfalse\ttrue\n", forms(is_x86 and "\xe8\1\2\3\4" or "\1\0\0\x94"))
    assert.equal("false\ttrue\ttrue\n", forms(is_x86 and "\xff\xd1" or "\x20\0\x3f\xd6"))
    assert.equal("false\tfalse\t" .. tostring(is_x86) .. "\n", forms "\xff\x15\1\2\3\4")
    assert.equal("false\tfalse\tfalse\n", forms "\x90\x90\x90\x90")
    expect.contains(with_memory("", "process:follows_call(1, 'far')"), "'direct' or 'register'")
  end)

  it("takes the saved steps, and tells when one finds another caller", function()
    local function step(pc, sp, caller)
      local text = '{"members":{"pc":%d,"sp":%d},"registers":[7],"caller":[%s]}'
      return text:format(pc, sp, caller)
    end
    local index = ([[{"arch":"","processes":[{"pid":1,"pages":[1],"gaps":[],
      "files":[{"path":"perl","base":0,"answers":{}}],
      "threads":[{"tid":1,"comm":"","steps":[%s,%s]}]}]}]])
      :format(step(1, 4096, "2,4104"), step(2, 4104, "0,false"))
      :gsub("%s", "")
    local path = packed("steps", HEAD .. index .. "\n\2" .. ("\0"):rep(4095))
    local function thread_with(size)
      local find = [[
        thread:frame(thread.pc * thread:register(0))
        local caller = thread:stack(thread.sp)
        if caller == 0 then return 0 end
        return caller, thread.sp + ]] .. size
      local thread = load({ attach = "return {}", kind = "step", find = find }):stacks(path)[1]
      return { thread.stack[1].symbol, thread.stack[2].symbol, #thread.stack, thread.partial }
    end
    assert.same({ "v7", "v14", 2 }, thread_with(8))
    assert.same({ "v7", "v14", 2, true }, thread_with(16))
  end)

  it("refuses a file that is damaged or is something else", function()
    local run, whole = load {}, shell.read(PERL)
    local plain = shell.output { "zcat", PERL }
    local function refuses(cause, path) support.raises(cause, run.stacks, run, path) end
    refuses("is damaged; make one with", box:write("cut", whole:sub(1, -100)))
    refuses("is damaged", box:write("flipped", whole:sub(1, 999) .. "xy" .. whole:sub(1002)))
    refuses("is damaged", packed("short", plain:sub(1, -2)))
    refuses("is damaged", packed("odd", (plain:gsub('"tid":%d+', '"tid":[]', 1))))
    refuses("is from a later version", packed("later", (plain:gsub("1", "2", 1))))
    refuses("is no file of saved memory", box:write("empty", ""))
    refuses("is no file of saved memory", packed("text", "hello\n"))
    refuses("Is a directory", box.dir)
    refuses("there is no absent in the working directory or beside the spec", "absent")
  end)

  it("has frames that a sample may have too, always with their source", function()
    local run = support.start(box, [[
      hp.on("sample", function(s)
        for _, f in ipairs(s:stack()) do print(f.symbol, f.runtime, f.file, f.line, f.inlined) end
      end)
    ]])
    run:sample {
      stack = {
        { symbol = "read", file = "read.c", line = 1 },
        { symbol = "get", runtime = "java", file = "A.java", line = 2, inlined = true },
        { symbol = "run", runtime = "java", file = "B.java", line = 3 },
      },
    }
    support.printed(run, "read nil nil nil nil", "get java A.java 2 true", "run java B.java 3 nil")
  end)

  describe("has its memory saved", function()
    local WAITS = { "--after", 0.2, "--", "sleep", 600 }

    local function waiting_perl()
      needs.program "/usr/bin/perl"
      local process = box:spawn("/usr/bin/perl", "-e", 'syswrite STDOUT, "ready\n"; sleep 600')
      process:wait_for "ready"
      shell.wait_until(function()
        return shell.read(("/proc/%d/stat"):format(process.pid)):find "%) S "
      end, "Perl to sleep")
      return process.pid
    end

    it("by threads, with a module of -s, for its owner alone", function()
      box:write("mine.lua", module { describe = 'return "mine"' })
      local words = { "threads", "-s", "mine.lua", "--save-memory", "saved", "-p", waiting_perl() }
      expect.contains(expect.status(0, box:hookperf(words)).stdout, "    mine (perl)\n")
      assert.equal("600\n", shell.output { "stat", "-c", "%a", box:path "saved" })
      assert.matches("^v%d+$", load({}):stacks(box:path "saved")[1].stack[1].symbol)
    end)

    it("also when the module faults, to try it again", function()
      box:write("mine.lua", module { describe = "error 'no name'" })
      box:hookperf("threads", "-s", "./mine.lua", "--save-memory", "saved", "-p", waiting_perl())
      assert.equal(1, #load({}):stacks(box:path "saved")[1].stack)
    end)

    it("or is told why not", function()
      needs.perf_events()
      expect.refusal(box:hookperf("threads", "--save-memory", "saved", WAITS), "give yours with -s")
      assert.is_false(box:exists "saved")
      local words = { "threads", "-p", waiting_perl(), "--save-memory" }
      expect.refusal(box:hookperf(words, "absent/saved"), "cannot write absent/saved")
      expect.refusal(box:hookperf(words, "-"), "cannot go to stdout")
    end)
  end)
end)
