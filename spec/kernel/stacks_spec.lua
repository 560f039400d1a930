-- The ids of stacks in kernel code, for code without frame pointers.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local staged = require "spec.testing.support"
local support = require "spec.kernel.support"

local WINDING = sandbox.workload "winding"
local CALL = "syscalls:sys_enter_getppid"

-- A stack's own functions, with "-" for each stretch of others. Repeats are counted.
local PRELUDE = [[
  local function text(id)
    local names, repeats = {}, {}
    for _, frame in ipairs(hp.stack(id)) do
      local is_own = (frame.dso or ""):find "winding$" or (frame.dso or ""):find "[td]%.so$"
      local name = frame.kernel and "kernel" or is_own and frame.symbol or "-"
      if name ~= names[#names] then
        names[#names + 1] = name
      else
        repeats[#names] = is_own and (repeats[#names] or 1) + 1 or nil
      end
    end
    for i, count in pairs(repeats) do names[i] = names[i] .. "*" .. count end
    return table.concat(names, " ")
  end
  hp.on("record_end", function(rec) if rec.lost > 0 then print("lost", rec.lost) end end)
]]

-- Prints the first stack, which comes from a copy, and the first that the kernel unwinds by itself.
local LEARNING = PRELUDE
  .. [[
  local first, has_learnt
  local tell = hp.user(function(id, is_provisional)
    if not first then
      first = id
      print(text(id))
    end
    if not is_provisional and not has_learnt then
      has_learnt = io.open("go", "w")
      print(text(id))
      print(id == first)
    end
  end)
  local function learn(s) tell(s.user_stack_id, (s.user_stack_id or 0) >= 2 ^ 52 + 2 ^ 51) end
]]

local TO_ROOT = " main - _start"
local WAYS = {
  { "plain", "mark plain" .. TO_ROOT },
  { "deep", "mark descend*1000 deep" .. TO_ROOT, "#guest #oldest" },
  { "sized", "mark sized" .. TO_ROOT },
  { "aligned", "mark aligned" .. TO_ROOT },
  { "untouched", "mark untouched" .. TO_ROOT },
  { "signalled", "mark handler - handle signalled" .. TO_ROOT },
  { "elsewhere", "mark handler - handle elsewhere" .. TO_ROOT, "#guest #oldest #arm64" },
  { "fiber", "mark plain -", "#arm64" },
  { "threaded", "mark in_thread -" },
  { "followed", "mark plain followed" .. TO_ROOT, "#guest #arm64" },
}

describe("stack_id", function()
  local box = sandbox.each(before_each, after_each)

  local function printed(source, ...) return support.printed(box, source, ...) end

  -- A uprobe belongs to a file, so each spec probes a copy that nothing else runs.
  local function install() shell.output { "cp", WINDING, box:path "winding" } end

  for _, way in ipairs(WAYS) do
    it(("is whole from the first event on: %s %s"):format(way[1], way[3] or ""), function()
      install()
      local source = LEARNING .. ("hp.kernel(%q, learn)"):format(CALL)
      local result = printed(source, "--", "./winding", way[1])
      assert.equal(("- %s\n- %s\ntrue\n"):format(way[2], way[2]), result)
    end)
  end

  it("is unwound by the kernel through Python's stubs", function()
    box:write(
      "calls.py",
      "import os\ndef ask(): os.getppid()\nwhile not os.path.exists('go'): ask()\n"
    )
    local source = [[
      local tell = hp.user(function(id)
        for _, frame in ipairs(hp.stack(id)) do print(frame.symbol) end
        io.open("go", "w"):close()
      end)
      hp.kernel("syscalls:sys_enter_getppid", function(s)
        if (s.user_stack_id or 2 ^ 53) < 2 ^ 52 + 2 ^ 51 then tell(s.user_stack_id) end
      end)
    ]]
    local python = { needs.python_with_perf(), "-X", "perf", "calls.py" }
    local result = printed(source, "--no-runtimes", "--", python)
    assert.matches("py::ask.-py::<module>.-\n_start\n", result)
  end)

  it("is whole at a function's entry, at its return and in a span #oldest #arm64", function()
    install()
    for _, hook in ipairs {
      'hp.kernel("uprobe:./winding:mark", learn)',
      'hp.kernel("uretprobe:./winding:mark", learn)',
      'hp.span("uprobe:./winding:mark", learn, { stack = true })',
    } do
      os.remove(box:path "go")
      local stack = WAYS[1][2] .. "\n"
      assert.equal(
        stack .. stack .. "true\n",
        printed(LEARNING .. hook, "--", "./winding", "plain")
      )
    end
  end)

  local COUNTING = PRELUDE
    .. [[
    local counts = hp.sum()
    hp.kernel("syscalls:sys_enter_getppid", function(s)
      if s.comm == "winding" then counts:by(s.user_stack_id):add() end
    end)
    hp.on("record_end", function()
      local lines = {}
      for i, row in ipairs(counts:rows()) do
        lines[i] = ("%s %d %d\n"):format(text(row.keys[1]), row.value, counts:get(row.keys[1]))
        counts:delete(row.keys[1])
      end
      table.sort(lines)
      io.write(table.concat(lines), #counts:rows(), " left\n")
    end)
  ]]

  it("is one key for equal stacks, in a flood and in many processes", function()
    local job = ("for i in 1 2 3; do %s plain 20000 & %s deep 1; done; wait"):format(
      WINDING,
      WINDING
    )
    local expected = "- %s 3 3\n- %s 60000 60000\n0 left\n"
    assert.equal(expected:format(WAYS[2][2], WAYS[1][2]), printed(COUNTING, "--", "sh", "-c", job))
  end)

  it("tells apart libraries that take each other's place #guest", function()
    needs.program "cc"
    -- The calls are at equal offsets, in frames of different sizes.
    for name, size in pairs { first = 256, second = 512 } do
      box:write(
        name .. ".c",
        ([[
        __attribute__((noipa)) static void %s(void (*mark)(void)) {
          volatile char room[%d];
          room[0] = 0; mark(); room[0] = 1;
        }
        void enter(void (*mark)(void)) { %s(mark); __asm__(""); }
      ]]):format(name, size, name)
      )
      expect.status(0, box:run("cc", "-O2", "-shared", "-fPIC", "-o", name .. ".so", name .. ".c"))
    end
    local line = "- mark %s enter call_library swapping" .. TO_ROOT .. " 500 500\n"
    local result = printed(COUNTING, "--", WINDING, "swapping", 1000)
    assert.equal(line:format "first" .. line:format "second" .. "0 left\n", result)
  end)

  local HALVES = PRELUDE
    .. [[
    local tell = hp.user(function(...)
      for i = 1, 3 do print((text((select(i, ...))))) end
    end)
    hp.kernel("signal:signal_generate", function(s)
      tell(s.stack_id, s.kernel_stack_id, s.user_stack_id)
    end)
  ]]

  it("has two halves, live and in a replay", function()
    local user = "- handle signalled" .. TO_ROOT
    local expected = ("kernel %s\nkernel\n%s\n"):format(user, user)
    local event = { "-e", "signal:signal_generate", "--filter", "sig == 10" }
    local source = HALVES:gsub("tell%(s", "if s.fields.sig ~= 10 then return end %0")
    assert.equal(expected, printed(source, "--", WINDING, "signalled", 1))
    expect.status(0, box:record(event, "--call-graph", "auto", "--", WINDING, "signalled", 1))
    assert.equal(expected, box:hookperf("replay", "-s", "script.lua").stdout)
  end)

  it("gives equal halves one id in a spec", function()
    local run = staged.start(
      box,
      [[
      local counts = hp.sum("by half", { keys = hp.stack })
      hp.kernel("cpu-clock", function(s) counts:by(s.user_stack_id):add() end)
    ]]
    )
    run:sample { stack = { { symbol = "a", kernel = true }, "read", "main" } }
    run:sample { stack = { { symbol = "b", kernel = true }, "read", "main" } }
    run:finish()
    assert.matches("^by half:\n +read[^\n]*\n +main[^\n]*\n2\n$", run:output())
  end)

  it("is `ustack` and `kstack` in a one-liner", function()
    support.needs_kernel()
    local code = "if sig == 10 then count(ustack) count(kstack) end"
    local result =
      box:hookperf("trace", "signal:signal_generate", code, "--", WINDING, "signalled", 3)
    local user, kernel = expect.status(0, result).stdout:match "(.*)count%(kstack%):(.*)"
    assert.matches("signalled.*main.*\n3\n", user)
    assert.not_matches("kernel", user)
    assert.not_matches("winding", kernel)
    assert.matches("tgkill.*\n3\n", kernel)
  end)
end)
