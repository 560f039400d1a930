-- The kernel's unwinder beside the copy of the stack, on real programs.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local postgres = require "spec.languages.postgres"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local support = require "spec.kernel.support"

-- Page faults come from anywhere in a function. The size keeps the recorded events to the copy.
local COMPARISON = [[
  local EVENTS = "raw_syscalls:sys_enter,page-faults"
  local hooked, alone, copied, frames = hp.sum(), hp.sum(), {}, {}
  hp.event(EVENTS, { period = 1, call_graph = "auto,64K" })
  hp.kernel(EVENTS, function(s)
    local id = s.user_stack_id or 0
    hooked:by(id):add()
    alone:add(id < 2 ^ 52 + 2 ^ 51 and 1 or 0)
  end)
  hp.on("sample", function(s) copied[s.stack_id] = (copied[s.stack_id] or 0) + 1 end)

  local function text(id)
    local places = {}
    for _, frame in ipairs(hp.stack(id, frames) or {}) do
      places[#places + 1] = not frame.kernel and frame.dso
        and ("%s %s %s"):format(frame.dso, frame.symbol, frame.offset) or nil
    end
    return table.concat(places, "\n")
  end

  hp.on("record_end", function(rec)
    local left, all, equal = {}, 0, 0
    for id, count in pairs(copied) do
      local stack = text(id)
      left[stack] = (left[stack] or 0) + count
    end
    for _, row in ipairs(hooked:rows()) do
      local stack = text(row.keys[1])
      local shared = math.min(row.value, left[stack] or 0)
      left[stack], all, equal = (left[stack] or 0) - shared, all + row.value, equal + shared
    end
    hp.notice("figures: %d %d %d %d", all, equal, alone:get(), rec.lost)
  end)
]]

describe("the stacks of a kernel hook", function()
  local box = sandbox.each(before_each, after_each)

  local function equal_the_copies(...)
    support.needs_kernel()
    -- The rings hold all the copies, however late they are emptied. A copy has only native frames.
    local flags = { "-m", "256M", "--backlog", "2G", "--no-runtimes" }
    local result = box:script(COMPARISON, flags, "--", ...)
    local figures = expect.status(0, result).stderr
    local all, equal, alone, lost = figures:match "figures: (%d+) (%d+) (%d+) (%d+)"
    assert.is_true(tonumber(all) > 500 and tonumber(alone) > 0, figures)
    -- A sample that is lost leaves a stack without its like.
    assert.is_true(equal + lost >= 0.99 * all and tonumber(lost) < all / 2, figures)
  end

  it("equal the copies in redis", function()
    needs.program "redis-server"
    equal_the_copies(
      "sh",
      "-ec",
      [[
      redis-server --port 0 --unixsocket socket --save '' >/dev/null &
      until [ -e socket ]; do sleep 0.05; done
      redis-benchmark -s socket -q -c 4 -n 500 -r 100000 -d 1000 -t set,get,lpush,zadd,lrange_100
      redis-cli -s socket shutdown nosave
    ]]
    )
  end)

  it("equal the copies in PostgreSQL", function()
    local path = postgres.on_path(box)
    expect.status(0, box:run(path, postgres.AS_NOBODY, "initdb", "--no-sync", "-D", "data"))
    equal_the_copies(
      path,
      postgres.AS_NOBODY,
      "sh",
      "-ec",
      [[
      trap 'pg_ctl -D data -m immediate stop' EXIT
      pg_ctl -D data -l log -o "-k $PWD -c listen_addresses= -c fsync=off" start
      pgbench -h "$PWD" -i -I dtGp postgres
      pgbench -h "$PWD" -n -c 2 -t 50 postgres
    ]]
    )
  end)

  it("equal the copies in Python", function()
    needs.program "/usr/bin/python3"
    box:write("busy.py", shell.read "spec/languages/programs/busy.py")
    equal_the_copies("/usr/bin/python3", "busy.py")
  end)

  it(
    "equal the copies in C++",
    function()
      equal_the_copies(programs.install(
        box,
        "c++ -O2 -pthread",
        "tables.cc",
        [[
      #include <map>
      #include <regex>
      #include <thread>
      static void fill() {
        std::map<std::string, std::vector<std::string>> table;
        std::regex digits("([0-9]+)-([0-9]+)");
        for (int i = 0; i < 30000; i++) {
          std::string key = std::to_string(i) + "-" + std::to_string(i * 7);
          table[key].assign(3, std::regex_replace(key, digits, "$2 and $1, at some length"));
          try { if (i % 100 == 0) table.at("none"); } catch (const std::out_of_range &) {}
        }
      }
      int main() { std::thread other(fill); fill(); other.join(); }
    ]]
      ))
    end
  )

  it("equal the copies in Rust", function()
    local program = programs.install(box, "rustc -C opt-level=3", "busy.rs")
    equal_the_copies(program)
  end)

  for _, build in ipairs { { "go", "build" }, { "go", "build", "-ldflags=-s -w" } } do
    it("equal the copies after " .. table.concat(build, " "), function()
      -- Only the kernel can follow a signal from its own stack back to the goroutine's.
      equal_the_copies("env", "GODEBUG=asyncpreemptoff=1", programs.install(box, build, "busy.go"))
    end)
  end
end)

describe("a stack in C that Go has called", function()
  local box = sandbox.each(before_each, after_each)

  local SOURCE = [[
    package main
    /*
    #include <time.h>
    #include <unistd.h>
    __attribute__((noinline)) static void crunch(void) {
      for (volatile long i = 0; i < 200000000; i++) {}
      getppid();
      __asm__("");
    }
    static void enter(void) { crunch(); __asm__(""); }
    */
    import "C"
    //go:noinline
    func compress() { C.enter() }
    func main() { compress() }
  ]]

  it("goes on in the goroutine, in a profile and in a hook", function()
    support.needs_kernel()
    local program = programs.install(box, "go build", "mixed.go", SOURCE)
    local profile =
      box:hookperf("folded", "-e", "cpu-clock:u", "--call-graph", "auto,64K", "--", program)
    assert.matches("main.main;main.compress;[^\n]*;crunch ", expect.status(0, profile).stdout)
    assert.not_matches("stop short", profile.stderr)
    local hooked =
      box:hookperf("trace", "syscalls:sys_enter_getppid", "count(stack)", "--", program)
    assert.matches("crunch.*asmcgocall.*main.compress.*runtime.goexit", hooked.stdout)
  end)
end)
