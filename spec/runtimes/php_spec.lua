local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local suite = require "spec.runtimes.suite"

local SHAPES, PARSING = suite.PROGRAMS .. "shapes.php", suite.PROGRAMS .. "parsing.php"
local OPCACHE = { "-dopcache.enable_cli=1", "-dopcache.file_update_protection=0" }

local function is_whole_and_named(stack)
  local root = stack.own[#stack.own]
  return not stack.partial and root and root.symbol == "{main}" and not suite.has_unknown(stack)
end

local function symbols_from(name, stack)
  local symbols = {}
  for i = select(2, suite.find(stack.own, name)), #stack.own do
    symbols[#symbols + 1] = stack.own[i].symbol
  end
  return table.concat(symbols, " ")
end

-- Reflection knows nothing of closures and of files' own code.
local function has_wrong_frame(stack, known)
  for _, frame in ipairs(stack.own) do
    local place, line = known[frame.symbol], frame.line or 0
    local is_right = place and place.file == frame.file and line >= place[1] and line <= place[2]
    if not is_right and not frame.symbol:find "^[{[]" then
      print(frame.symbol, frame.file, frame.line)
      return true
    end
  end
end

for _, build in ipairs(suite.builds("/usr/bin/php", { "php=8.1", "php=8.5" }, "php")) do
  describe(("PHP (%s)"):format(build.title), function()
    local box = sandbox.each(before_each, after_each)

    local function stacks_of(shape, ...)
      needs.bpf()
      local command = shell.words(build.path(), { ... }, SHAPES, shape)
      local stacks = suite.stacks_in(box:record("-s", suite.SCRIPT, "--", command))
      return suite.with_function(stacks, "spin")
    end

    suite.declare(it, box, {
      name = "php",
      program = "known.php",
      command = function() return { build.path(), "known.php" } end,
    })

    it("names methods, closures, generators, fibers and functions in C", function()
      local stack = stacks_of("names")[25]
      assert.equal(
        "Shop\\spin Shop\\third Shop\\second Shop\\first "
          .. ("{closure:shapes.php:%d} "):format(suite.line_of("shapes.php", "closure"))
          .. "array_map Shop\\Till::__call Shop\\Till::open Fiber::start Shop\\names {main}",
        symbols_from("spin", stack)
      )
      local function index_of(name) return (select(2, suite.find(stack, name))) end
      assert.is_true(index_of "third" < index_of "zend_generator_resume")
      assert.is_true(index_of "zend_generator_resume" < index_of "array_map")
    end)

    it("has whole stacks of 600 frames", function()
      local function is_whole(stack) return #stack.own >= 604 and is_whole_and_named(stack) end
      assert.is_true(suite.share_with(stacks_of "deep", is_whole) > 0.95)
    end)

    for _, mode in ipairs { "off", "tracing", "function" } do
      it(("has its frames under opcache, with opcache.jit=%s"):format(mode), function()
        local has_opcache = shell.output({ build.path(), "-v" }):find "OPcache"
        local extension = has_opcache and {} or "-dzend_extension=opcache"
        local compiler = { "-dopcache.jit_buffer_size=16M", "-dopcache.jit=" .. mode }
        local stacks = stacks_of("compiled", extension, OPCACHE, compiler)
        local function is_right(stack)
          return symbols_from("spin", stack) == "Shop\\spin Shop\\compiled {main}"
            and not stack.partial
        end
        assert.is_true(suite.share_with(stacks, is_right) > 0.95)
      end)
    end

    if suite.is_thorough then
      it("gives the functions that reflection knows in PHP-Parser", function()
        needs.bpf()
        local program, known = { build.path(), "-derror_reporting=1", PARSING }, {}
        for name, file, first, last in shell.output(program):gmatch "(%S+) (%S*) (%d+) (%d+)\n" do
          known[name] = { tonumber(first), tonumber(last), file = file }
        end
        local stacks = suite.stacks_in(suite.watch(box, program, sandbox.binary, "record"))
        stacks = suite.while_running(stacks)
        local whole = suite.share_with(stacks, is_whole_and_named)
        local wrong = suite.share_with(stacks, function(it) return has_wrong_frame(it, known) end)
        print(("%d stacks, %.2f%% whole, %.3f%% wrong"):format(#stacks, 100 * whole, 100 * wrong))
        assert.is_true(whole >= 0.98 and wrong < 0.001)
      end)
    end
  end)
end

-- Workers are replaced all the time, so most begin during the recording.
local POOL = [[
[global]
error_log = fpm.log
[pool]
listen = fpm.socket
pm = static
pm.max_children = 2
pm.max_requests = 40
]]

describe("PHP's FPM", function()
  local box = sandbox.each(before_each, after_each)

  for title, is_cached in pairs { ["with opcache"] = 1, ["without opcache"] = 0 } do
    it("has its workers named through the master, " .. title, function()
      needs.bpf()
      needs.program "php"
      local version = shell.output({ "php", "-v" }):match "%d+%.%d+"
      local program = "/usr/sbin/php-fpm" .. version
      needs.program(program)
      box:write("fpm.conf", POOL)
      box:write("even.php", (shell.read(SHAPES):gsub("request", "even")))
      box:write("odd.php", (shell.read(SHAPES):gsub("request", "odd")))
      local master = box:spawn(
        { program, "-F", "-R", "-p", box.dir, "-y", box:path "fpm.conf", OPCACHE },
        "-dopcache.enable=" .. is_cached
      )
      shell.wait_until(
        function() return box:exists "fpm.log" and box:read("fpm.log"):find "ready to handle" end,
        "FPM to start"
      )
      local recorder = box:spawn(sandbox.binary, "record", "-s", suite.SCRIPT, "-p", master.pid)
      recorder:wait_for "recording"
      local client = { "php", suite.PROGRAMS .. "client.php", box:path "fpm.socket", 150 }
      expect.status(0, box:run(client, box:path "even.php", box:path "odd.php"))
      master:signal "QUIT"
      master:wait()
      local all = suite.stacks_in(recorder:wait())
      local stacks, workers = suite.with_function(all, "spin"), {}
      for _, stack in ipairs(stacks) do
        workers[stack.pid] = true
        for _, frame in ipairs(stack.own) do
          local kind = frame.symbol:match "even$" or frame.symbol:match "odd$"
          assert.is_true(not kind or frame.file == box:path(kind .. ".php"))
        end
      end
      assert.is_truthy(next(workers, (next(workers))))
      assert.is_true(suite.share_with(all, suite.has_unknown) < (is_cached == 1 and 0.02 or 0.5))
    end)
  end
end)
