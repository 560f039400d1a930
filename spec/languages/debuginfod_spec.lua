local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- A server on loopback that prints its port, and then for each request does what its argument says.
local MOCK = [[
  const answers = {
    stall() {},
    trickle(response) {
      response.writeHead(200, { "Content-Length": 1000000 });
      setInterval(() => response.write("x".repeat(1000)), 100);
    },
    wrong(response) { response.end(require("fs").readFileSync("impostor")); },
  };
  const server = require("http").createServer((request, response) => {
    console.log("asked");
    answers[process.argv.at(1)](response);
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
]]

-- debuginfod listens on every address, so this confines it to loopback.
local ON_LOOPBACK = [[
  #define _GNU_SOURCE
  #include <netinet/in.h>
  #include <sys/syscall.h>
  #include <unistd.h>
  int bind(int fd, __CONST_SOCKADDR_ARG any, socklen_t size)
  {
      struct sockaddr_in four = *any.__sockaddr_in__;
      struct sockaddr_in6 six = {AF_INET6, four.sin_port, 0, {{{[10] = 255, 255, 127, 0, 0, 1}}}};

      four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
      return syscall(SYS_bind, fd, four.sin_family == AF_INET ? (void *)&four : &six, size);
  }
]]

describe("debuginfod", function()
  local box = sandbox.each(before_each, after_each)
  local LINES = {
    "--lua",
    [[local ids = {}
    hp.on("sample", function(s) ids[#ids + 1] = s.stack_id end)
    hp.on("record_end", function()
      for _, id in ipairs(ids) do
        local leaf = hp.stack(id, nil, { source = true })[1]
        print(leaf.symbol, leaf.file and leaf.file:match "[^/]*$")
      end
    end)]],
  }

  local function run(...)
    needs.program((...))
    return expect.status(0, box:run(...)).stdout
  end

  local function mock(behaviour)
    needs.program "node"
    local server = box:spawn("node", "-e", MOCK, behaviour)
    server:wait_for "\n"
    return server:output():match "%d+", server
  end

  local function free_port()
    local port, server = mock "stall"
    server:kill()
    server:wait()
    return port
  end

  -- The words that run a client of that server alone, with a cache of the spec's own.
  local function client(port, cache)
    local url = "DEBUGINFOD_URLS=http://127.0.0.1:" .. port
    return { "env", "no_proxy=127.0.0.1", url, "DEBUGINFOD_CACHE_PATH=" .. box:path(cache) }
  end

  local function using(port, ...)
    return { client(port, "cache"), { ... }, sandbox.binary }
  end

  local function serve()
    needs.program "debuginfod"
    box:write("loopback.c", ON_LOOPBACK)
    run("cc", "-shared", "-fPIC", "loopback.c", "-o", "loopback.so")
    local port, tries = free_port(), 0
    local server = box:spawn("env", "LD_PRELOAD=./loopback.so", "debuginfod", "--port", port,
      "--database=:memory:", "--concurrency=1", "-F", "served")
    shell.wait_until(function()
      tries = tries + 1 -- a cache remembers a miss
      local finder = { client(port, "try" .. tries), "debuginfod-find" }
      return box:run(finder, "debuginfo", "./app").status == 0
    end, "debuginfod to index its files")
    return port, server
  end

  local function notices(result)
    return select(2, result.stderr:gsub("may be missing", ""))
  end

  before_each(function()
    shell.output { "mkdir", box:path "served" }
  end)

  local function record_stripped()
    needs.perf_events()
    names.build(box, "served/app", "-g")
    run("strip", "-o", "app", "served/app")
    names.never("spin", box:record(names.USER_CLOCK, "-g", names.LEAVES, "--", "./app", "loop"))
  end

  it("names a stripped program, live and in replay, and later from its cache", function()
    record_stripped()
    local port, server = serve()
    names.mostly("spin (", box:run(using(port), "replay", names.LEAVES))
    run("rm", "-r", "cache")
    local live = box:run(using(port), "record", names.USER_CLOCK, "-g", LINES, "./app", "loop")
    assert.equal(0, notices(names.mostly("spin\tnested.c", live)))
    server:kill()
    server:wait()
    names.mostly("spin\tnested.c", box:run(using(port), "replay", LINES))
  end)

  it("supplies a program that is gone, with its unwind tables", function()
    record_stripped()
    box:record(names.USER_CLOCK, "--call-graph", "dwarf", "--", "./app", "loop")
    local port = serve()
    run("rm", "app")
    names.mostly("spin;inner;outer;main;", box:run(using(port), "replay", names.STACKS))
  end)

  it("is not loaded until a name is missing", function()
    needs.perf_events()
    local hook = [[hp.on("record_end", function()
      print(io.open("/proc/self/maps"):read "*a":find "libcurl")
    end)]]
    expect.output("nil\n", box:run(using(free_port()), "record", "--lua", hook, "--", "true"))
  end)

  it("costs one notice when it is dead", function()
    record_stripped()
    local result = names.never("spin", box:run(using(free_port()), "replay", LINES))
    expect.contains(result.stderr, "debuginfod cannot supply the debug file of", "DEBUGINFOD_URLS")
    assert.equal(1, notices(result))
  end)

  it("costs one notice when it stalls, and is asked again the next time", function()
    record_stripped()
    local port, server = mock "stall"
    for attempt = 1, 2 do
      local result = box:run(using(port, "DEBUGINFOD_TIMEOUT=1"), "replay", names.LEAVES)
      expect.contains(names.never("spin", result).stderr, "took too long", "DEBUGINFOD_TIMEOUT")
      assert.equal(1, notices(result))
      assert.equal(attempt, select(2, server:output():gsub("asked", "")))
    end
  end)

  it("shows the progress of a slow download, and ends it at the limit", function()
    record_stripped()
    local result = box:run(using(mock "trickle", "DEBUGINFOD_MAXTIME=5"), "replay", names.LEAVES)
    expect.contains(names.never("spin", result).stderr, "downloading the debug file", "too long")
  end)

  it("does not hold up a recording, and gives way to a signal afterwards", function()
    record_stripped()
    local port, server = mock "stall"
    local hook = [[hp.on("sample", function()
      if os.remove "asked" then print "still" end
    end)]]
    local recorder = box:spawn(using(port, "DEBUGINFOD_TIMEOUT=1000"), "record", names.USER_CLOCK,
      "-g", LINES, "--lua", hook, "--", "./app", "loop", 600000)
    server:wait_for "asked"
    box:write("asked", "")
    recorder:wait_for "still"
    recorder:signal "TERM"
    expect.contains(recorder:wait().stderr, "going on without debuginfod")
    expect.contains(recorder:wait().stdout, "nil\tnil\n")
  end)

  it("is not believed when it sends another build, a page or half a file, and is asked again",
    function()
    record_stripped()
    local port, whole = mock "wrong", box:read "served/app"
    names.build(box, "impostor", "-g", "-DSPIN=impostor")
    for _, answer in ipairs { box:read "impostor", "<html>log in</html>", whole:sub(1, 4096) } do
      box:write("impostor", answer)
      local result = names.never("impostor", box:run(using(port), "replay", names.LEAVES))
      expect.contains(result.stderr, "is another file or is cut short", "it was not kept")
    end
    box:write("impostor", whole)
    names.mostly("spin (", box:run(using(port), "replay", names.LEAVES))
  end)

  it("gives a probe its function and its parameters", function()
    record_stripped()
    local listed = box:run(using((serve())), "list", "events", "-v", "uprobe:./app:main")
    expect.contains(expect.status(0, listed).stdout, "    int argc\n")
  end)
end)
