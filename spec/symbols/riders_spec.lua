-- `--call-graph auto` where the kernel unwinds.
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

-- Prints each kind of stack in mark(), with repeats left out, and how often it came.
local TALLY = {
  "--lua",
  [[
    local counts = {}
    hp.on("sample", function(s) counts[s.stack_id] = (counts[s.stack_id] or 0) + 1 end)
    hp.on("record_end", function(rec)
      for id, count in pairs(counts) do
        local own, depth = {}, 0
        for _, frame in ipairs(hp.stack(id)) do
          if (frame.dso or ""):find "winding$" then
            own[#own + 1], depth = frame.symbol ~= own[#own] and frame.symbol or nil, depth + 1
          end
        end
        if own[1] == "mark" then print(table.concat(own, " "), depth, count) end
      end
      print("lost", rec.lost)
    end)
  ]],
}

-- Stops at the first sample in burn() that is whole.
local UNTIL_WHOLE = {
  "--lua",
  [[
    hp.on("sample", function(s)
      if s.symbol == "burn" and not s.partial then
        local symbols = {}
        for i, frame in ipairs(s:stack()) do symbols[i] = frame.symbol or "?" end
        print(table.concat(symbols, ";"))
        hp.stop()
      end
    end)
  ]],
}

-- Calls getppid after an epilogue, until the kernel has learnt the rule there, and then within it.
local EPILOGUE = [[
  #include <unistd.h>
  void twisty(int is_after);
  __asm__(".type twisty, @function; twisty: .cfi_startproc;"
          "sub $56, %rsp; .cfi_def_cfa_offset 64; mov $110, %eax; test %edi, %edi; jnz 1f;"
          ".cfi_remember_state; add $56, %rsp; .cfi_def_cfa_offset 8; .p2align 4; syscall; ret;"
          ".p2align 4; 1: .cfi_restore_state; syscall; add $56, %rsp; .cfi_def_cfa_offset 8; ret;"
          ".cfi_endproc; .size twisty, . - twisty");
  int main(void)
  {
      for (int i = 0; i < 60; i++) {
          twisty(i < 50);
          usleep(10000);
      }
      return 0;
  }
]]

describe("--call-graph auto, with BPF,", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function() shell.output { "cp", sandbox.workload "winding", box:path "winding" } end)

  local function record(event, ...)
    support.needs_kernel()
    return expect.status(0, box:record("-e", event, "--call-graph", "auto", ...))
  end

  for _, event in ipairs { "uprobe:./winding:mark", "syscalls:sys_enter_getppid" } do
    it(("has stacks of any depth at each %s #guest #oldest #arm64"):format(event), function()
      local result = record(event, TALLY, "--", "./winding", "deep", 3)
      assert.equal("mark descend deep main _start\t1004\t3\nlost\t0\n", result.stdout)
      assert.equal(result.stdout, box:hookperf("replay", TALLY).stdout)
    end)
  end

  it("keeps up with a flood, in a file that stock perf reads", function()
    local result =
      record("syscalls:sys_enter_getppid", TALLY, "-m", "32M", "./winding", "plain", 5e4)
    assert.equal("mark plain main _start\t4\t50000\nlost\t0\n", result.stdout)
    record("syscalls:sys_enter_getppid", "./winding", "elsewhere", 20)
    assert.same(names.chains(box), names.perf_chains(box))
  end)

  it("gives each sample of a software event its own stack #guest #oldest", function()
    local stacks = record("page-faults:u", "-c", 1, names.STACKS, "./winding", "deep", 1).stdout
    local depths = {} -- it touches a new page every few calls
    for own in stacks:gmatch "([^\n]*);deep;main;[^\n]*_start\n" do
      depths[#depths + 1] = select(2, own:gsub("descend", ""))
      assert.is_true(#depths == 1 or depths[#depths] >= depths[#depths - 1], own)
    end
    assert.is_true(#depths > 20 and depths[#depths] > 900, table.concat(depths, " "))
  end)

  for way, callers in pairs {
    deep = "descend;deep;main;",
    elsewhere = "handle;elsewhere;main;",
    untouched = "untouched;main;",
  } do
    it("takes over from a timer's copy, where that is not enough: " .. way, function()
      local job = { "sh", "-c", ("while ./winding %s burn; do :; done"):format(way) }
      expect.contains(record("cpu-clock:u", "-F", 499, UNTIL_WHOLE, "--", job).stdout, callers)
    end)
  end

  it("is not needed for a fiber", function()
    needs.perf_events()
    local flags = { names.USER_CLOCK, "--call-graph", "auto,64K" }
    names.mostly("whole", box:record(flags, names.ENDS, "./winding", "fiber", "burn"))
  end)

  it("does not take the rule after an epilogue for the epilogue's", function()
    support.needs_kernel()
    if jit.arch ~= "x64" then
      needs.excuse "the program is written for x86-64"
    end
    box:write("twisty.c", EPILOGUE)
    expect.status(0, box:run("cc", "-O1", "twisty.c", "-o", "twisty"))
    local event = { "-e", "syscalls:sys_enter_getppid" }
    local result = expect.status(0, box:hookperf("folded", event, "--", "./twisty"))
    assert.matches("^twisty;[^\n]*;main;twisty[^\n]* 60\n$", result.stdout)
  end)
end)
