-- Which saved events a hook gets when the script is no longer the one that saved them.
local expect = require "spec.support.expect"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.kernel.support"

local SEEK = "syscalls:sys_enter_lseek"

describe("a replay under edited code", function()
  local box = sandbox.each(before_each, after_each)

  local WORK = recipes.steps "lseek 1 lseek 2 lseek 2 lseek 3 lseek 3 lseek 3"

  local function run(source, ...)
    support.needs_kernel()
    box:write("script.lua", 'local hp = require "hookperf"; ' .. source)
    return expect.status(0, box:hookperf("./script.lua", ...))
  end

  local function save(source) run(source, "--save", "saved", WORK) end

  local function replays(source, stdout, stderr)
    local result = run(source, "-i", "saved")
    assert.same({ stdout, stderr or "" }, { result.stdout, result.stderr })
  end

  local function span(condition, printed, spec)
    local text = 'hp.span("%s", function(s) print(%s) end, { entry = function(s) return %s end }) '
    return text:format(spec or SEEK, printed or "s.fields.offset", condition)
  end

  describe("pairs hooks on one event by their code:", function()
    local ONE, TWO = span "s.fields.offset == 1", span "s.fields.offset == 2"

    it("spans that are removed or reordered", function()
      save(ONE .. TWO)
      replays(TWO, "2\n2\n")
      replays(TWO .. ONE, "1\n2\n2\n")
    end)

    it("by `entry` before the function", function()
      save(span("s.fields.offset == 1", "'first'") .. span("s.fields.offset == 2", "'second'"))
      replays(span("s.fields.offset == 2", "'first'"), "first\nfirst\n")
    end)

    it("by what one function captures, also through a helper", function()
      local source = [[
        for _, wanted in ipairs { %s } do
          local helpers = { is_wanted = function(s) return s.fields.offset == wanted end }
          %s
        end
      ]]
      save(source:format("1, 2, 3", span "helpers.is_wanted(s)"))
      replays(source:format("3, 1", span "helpers.is_wanted(s)"), "1\n3\n3\n3\n")
    end)

    it("by what an edited function still reads, also under another spec", function()
      local function hook(spec, printed)
        return ('hp.kernel("%s", function(s) print(%s) end) '):format(spec, printed)
      end
      save(hook(SEEK, "s.task.prio") .. hook(SEEK, "s.task.group_leader.comm"))
      for _, spec in ipairs { SEEK, "syscalls:sys_enter_lsee*" } do
        replays(hook(spec, "#s.task.group_leader.comm + 1"), ("6\n"):rep(6))
      end
    end)

    it("the pieces of a one-liner", function()
      support.needs_kernel()
      local function trace(...) return expect.status(0, box:hookperf("trace", ...)) end
      local first = { SEEK, "count(task.tgid % 1)" }
      local second = { SEEK, "count(task.group_leader.comm)" }
      trace(first, second, "--save", "saved", WORK)
      for _, pieces in ipairs { { second }, { second, first } } do
        local later = trace(pieces, "-i", "saved")
        assert.same({ trace(pieces, WORK).stdout, "" }, { later.stdout, later.stderr })
        assert.matches("steps +6\n", later.stdout)
      end
    end)
  end)

  describe("counts the calls that the saved `entry` passed over", function()
    local function notice(calls, them)
      local text = "hookperf: the file has no %s that the saved `entry` passed over or that had "
        .. "not ended; to have %s in the file, save with this code and these options\n"
      return text:format(calls, them or "them")
    end

    it("for another `entry`, also under another spec", function()
      save(span "s.fields.offset == 2")
      for _, spec in ipairs { SEEK, "syscalls:sys_enter_lsee*" } do
        replays(span("s.fields.offset == 3", nil, spec), "", notice "ends for 3 calls")
        replays(span("s.fields.offset < 3", nil, spec), "2\n2\n", notice("end for 1 call", "it"))
        replays(span("s.fields.offset % 2 == 0", nil, spec), "2\n2\n")
      end
    end)

    it("for a hook that has none", function()
      save(span "s.fields.offset == 2")
      for _, call in ipairs { "span", "kernel" } do
        local source = ('hp.%s("%s", function(s) print(s.fields.offset) end)'):format(call, SEEK)
        replays(source, "2\n2\n", notice "ends for 4 calls")
      end
    end)

    it("for another setting, unless that is a threshold", function()
      local function source(test, wanted)
        local condition = ("s.fields.count %s wanted"):format(test)
        return ("local wanted = %d; "):format(wanted)
          .. span(condition, "s.fields.count", "syscalls:sys_enter_write")
      end
      -- Only a size or a duration has a threshold.
      local writes = recipes.steps "say a say bb say bb say ccc say ccc say ccc"
      run(source("==", 3), "--save", "saved", writes)
      replays(source("==", 4), "", notice "ends for 3 calls")
      run(source(">=", 4), "--save", "saved", writes)
      replays(source(">=", 3), "3\n3\n4\n4\n4\n")
    end)

    it("but says nothing of a call that never ends, if the `entry` is the same", function()
      local source = span("s.fields.error_code == 0", "'ended'", "syscalls:sys_enter_exit_group")
      save(source)
      replays(source, "")
    end)
  end)
end)
