local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"
local tmux = require "spec.support.tmux"

describe("--repl on a terminal", function()
  local box = sandbox.each(before_each, after_each)
  local PROMPT = "hookperf>$"
  local SCRIPT = [[
    local hp = require "hookperf"
    local threshold, totals = 7, { by_thread = {}, by_time = {} }
    hp.on("sample", function() return threshold, totals end)
    hp.on("record_end", function() print "the report" end)
  ]]

  -- The terminal's settings are saved before and after, to be compared.
  local function start(finally, ...)
    needs.perf_events()
    needs.program "tmux"
    box:write("script.lua", SCRIPT)
    local command = shell.quote(shell.words(sandbox.binary, ...))
    local script = "stty -g >before; %s; status=$?; sleep 0.2; stty -g >after; echo status $status"
    local terminal = tmux.open(box, finally, script:format(command))
    terminal:await(PROMPT)
    return terminal
  end

  local function record(finally, ...)
    local options = { "record", "--repl", "-s", "script.lua", "--hook-timeout", "5m", ... }
    return start(finally, options, "--", "sh", "-c", "echo $PPID >pid; cat >stolen; exec sleep 600")
  end

  it("completes names, members and commands, and lists the choices", function()
    local terminal = record(finally)
    terminal:type "thresh\t + #tot\t.by_\t"
    terminal:await "hookperf> threshold %+ #totals%.by_t$"
    terminal:press "Tab"
    terminal:await "\nby_thread +by_time\nhookperf> threshold %+ #totals%.by_t$"
    terminal:enter "i\t"
    terminal:await("by_time\n7\n" .. PROMPT)
    terminal:enter ".ho\t"
    terminal:await "hookperf> %.hooks\n#"
    terminal:type 'hp.on("record_s\t'
    terminal:await 'hp%.on%("record_start$'
  end)

  it("takes code over several lines, and Ctrl-C drops what is unfinished", function()
    local terminal = record(finally)
    terminal:enter "for i = 1, 2 do"
    terminal:enter 'print("é" .. i)'
    terminal:enter "end"
    terminal:await('\n +%.%.%.> print%("é" %.%. i%)\n +%.%.%.> end\né1\né2\n' .. PROMPT)
    terminal:enter "if true then"
    terminal:await "%.%.%.>$"
    terminal:type "half"
    terminal:press "C-c"
    terminal:await("half^C\n" .. PROMPT)
    terminal:enter "6 * 7"
    terminal:await("\n42\n" .. PROMPT)
  end)

  it("draws a .watch in place, below what hooks print, and leaves it whole at a key", function()
    local terminal = record(finally)
    terminal:enter "word = 'early' function lines() is_shown = true return word:rep(30, '\\n') end"
    terminal:await("'lines' is a new global[^>]*" .. PROMPT)
    terminal:enter "timer = hp.every(0.1, function()"
    terminal:enter "if is_shown then word = 'late' print 'hook' timer:remove() end end)"
    terminal:await("'timer' is a new global[^>]*" .. PROMPT)
    terminal:enter ".watch lines()"
    local above = "%(%)\nnote[^\n]*\nhook\n"
    terminal:await(above .. ("late\n"):rep(22) .. "%(8 more lines%) %(press a key to stop%)$")
    terminal:type "q"
    terminal:await(above .. ("late\n"):rep(30) .. PROMPT)
    terminal:enter ".watch error 'once'"
    terminal:await("'once'\nerror: once\n" .. PROMPT)
  end)

  it("lets Ctrl-C end an endless line and nothing else, and .quit the recording", function()
    local terminal = record(finally)
    terminal:enter "io.open('running', 'w'):close(); while true do pcall(loop) end"
    shell.wait_until(function() return box:exists "running" end, "the line")
    terminal:press "C-c"
    terminal:await("error: interrupted\n" .. PROMPT)
    terminal:enter "threshold"
    terminal:await("\n7\n" .. PROMPT)
    terminal:enter ".quit"
    terminal:await "the report\n.*status 0$"
    assert.equal(box:read "before", box:read "after")
    assert.equal("", box:read "stolen")
  end)

  it("keeps the line being typed whole under a script's output", function()
    local terminal = record(finally)
    local long = '#"' .. ("x"):rep(100)
    terminal:enter "n = 0; t = hp.every(0.02, function() n = n + 1; print('tick', n) end)"
    terminal:type(long)
    local seen = tonumber(terminal:text():match ".*tick +(%d+)" or 0)
    terminal:await("tick +" .. seen + 10 .. "\n")
    terminal:enter '", t:remove()'
    terminal:await("\nhookperf> " .. long .. '", t:remove%(%)\n.*100\n')
    assert.equal(1, select(2, terminal:text():gsub('#"x', "")))
  end)

  it("ends on Ctrl-D, and remembers lines for the next time", function()
    local terminal = record(finally)
    terminal:enter "40 + 2"
    terminal:await("42\n" .. PROMPT)
    terminal:press "C-d"
    terminal:await "status 0$"
    terminal:tmux "kill-server"
    os.remove(box:path "tmux.socket")
    terminal = record(finally)
    terminal:press("Up", "Enter")
    terminal:await "hookperf> 40 %+ 2\n42\n"
  end)

  for signal, status in pairs { TERM = 0, KILL = 137 } do
    it("puts the terminal back after SIG" .. signal, function()
      local terminal = record(finally)
      terminal:enter "hp.target.pid"
      terminal:await("%d\n" .. PROMPT)
      local workload = terminal:text():match "\n(%d+)\n"
      local recorder = shell.wait_until(function() return tonumber(box:read "pid") end, "the pid")
      shell.output { "kill", "-" .. signal, recorder }
      terminal:await("status " .. status .. "$")
      if recipes.is_running(workload) then
        shell.output { "kill", workload }
      end
      assert.equal(box:read "before", box:read "after")
    end)
  end

  it("opens after the last sample in replay", function()
    needs.tracepoints()
    box:record(recipes.GETPPID, recipes.steps "getppid 123")
    local terminal = start(finally, "replay", "--repl", "-s", "script.lua")
    terminal:enter "hp.stats().samples"
    terminal:await("\n123\n" .. PROMPT)
    terminal:press "C-d"
    terminal:await "the report\nstatus 0$"
  end)

  it("opens in replay where a script has stopped it, and keeps that status", function()
    needs.tracepoints()
    box:record(recipes.GETPPID, recipes.steps "getppid 123")
    local stop = "hp.on('sample', function() hp.stop(3) end)"
    local terminal = start(finally, "replay", "--repl", "--lua", stop)
    terminal:enter "hp.stats().samples"
    terminal:await("\n1\n" .. PROMPT)
    terminal:press "C-d"
    terminal:await "status 3$"
  end)

  it("is what attach gives too, and leaving that ends nothing", function()
    needs.perf_events()
    local options = { "--listen", "socket", recipes.steps "say ready sleep 600000" }
    local recorder = box:spawn(sandbox.binary, "record", options)
    recorder:wait_for "ready"
    local terminal = start(finally, "attach", "socket")
    terminal:enter "hp.sta\t\t"
    terminal:await "state +stats"
    terminal:enter ".quit"
    terminal:await "status 0$"
    assert.equal("1\n", box:hookperf("attach", "socket", "-e", "hp.stop() return 1").stdout)
    assert.equal(0, recorder:wait().status)
  end)
end)
