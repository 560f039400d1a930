local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- The functions that -v says this of, in order of their names.
local function told(stderr, what)
  local names = {}
  for name in stderr:gmatch("uprobe:([^\n]-) " .. what) do
    names[#names + 1] = name
  end
  table.sort(names)
  return table.concat(names, " ")
end

local function moved(stderr) return told(stderr, "traps %d+ bytes? after") end

local function bounced(stderr) return told(stderr, "returns through") end

-- Gives a script note(s, number), and prints for each event how many those were and their sum.
local NOTES = [[
  local notes = hp.summary()
  local function note(s, number) notes:by(s.event):add(number) end
  hp.on("record_end", function()
    local lines = {}
    for _, row in ipairs(notes:rows()) do
      local name = row.keys[1]:gsub("^uprobe:", "")
      lines[#lines + 1] = ("%s %s %s\n"):format(name, row.value.count, row.value.total)
    end
    table.sort(lines)
    io.write(table.concat(lines))
  end)
]]

local function each(values)
  return (("in_clobber in_far in_frame in_guard in_loop in_near in_table "):gsub(" ", values))
end

describe("a kernel hook's probe", function()
  local box = sandbox.each(before_each, after_each)

  local function prepare()
    kernel.needs_kernel()
    if jit.arch ~= "x64" then
      needs.skip "probes move only on x86-64"
    end
  end

  local function run(script, ...)
    prepare()
    shell.output { "cp", sandbox.workload "entering", box:path "prog" }
    local result = expect.status(0, box:script(NOTES .. script, "-v", { ... }, "--", "./prog"))
    return result.stdout, result.stderr
  end

  it("moves only to where each call comes once #oldest #guest", function()
    local stdout, stderr = run [[hp.kernel("uprobe:./prog:in_*", function(s) note(s, 1) end)]]
    assert.equal(each " 3 3\n", stdout)
    assert.equal("in_clobber in_frame in_guard", moved(stderr))
  end)

  it("stays where it has an argument that would be gone", function()
    local stdout, stderr =
      run [[hp.kernel("uprobe:./prog:in_*", function(s) note(s, s.fields.arg1) end)]]
    assert.equal(each " 3 6\n", stdout)
    assert.equal("in_frame in_guard", moved(stderr))
  end)

  it("sees a call that faults at once", function()
    local script = [[hp.kernel("uprobe:./prog:faulting", function(s) note(s, s.fields.arg1) end)]]
    assert.equal("faulting 1 8\n", (run(script)))
  end)

  it("stays with that of a later hook, which has to run after it", function()
    local stdout, stderr = run [[
      local last = hp.map()
      hp.kernel("uprobe:./prog:in_*", function(s) last[s.tid] = s.fields.arg1 end)
      hp.kernel("uprobe:./prog:in_guard", function(s) note(s, s.stack_id and last[s.tid]) end)]]
    assert.equal("in_guard 3 6\n", stdout)
    assert.equal("in_frame", moved(stderr))
  end)

  it("takes the trampoline for a span, where nothing can unwind #oldest #guest", function()
    local stdout, stderr = run [[
      hp.span("uprobe:./prog:in_guard,uprobe:./prog:in_frame,uprobe:./prog:in_loop", function(s)
        note(s, s.fields.arg1 * s.fields.retval)
      end)]]
    assert.equal("in_frame 3 74\nin_guard 3 74\nin_loop 3 74\n", stdout)
    assert.equal("in_frame in_guard", moved(stderr))
    assert.equal("in_guard in_loop", bounced(stderr))
  end)

  for case, words in pairs {
    ["the hook reads where it is"] = { "s.ip" },
    ["the hook reads the stack"] = { "s.stack_id" },
    ["samples are taken"] = { "1", "-e", "cpu-clock" },
    ["the script may be reloaded"] = { "1", "--listen", "socket" },
  } do
    it("keeps a span at the return instructions if " .. case, function()
      local script = [[hp.span("uprobe:./prog:in_guard", function(s) note(s, %s > 0 and 1) end)]]
      local stdout, stderr = run(script:format(words[1]), unpack(words, 2))
      assert.same({ "in_guard 3 3\n", "" }, { stdout, bounced(stderr) })
    end)
  end

  it("lets a signal's handler throw through a span", function()
    prepare()
    box:write("throwing.cc", [[
      #include <csignal>
      extern "C" int load(int *from) { return *from; }
      int main() {
        std::signal(SIGSEGV, [](int) { throw 1; });
        try { int zero = 0; return load(&zero) + load(nullptr) + 1; } catch (int) { return 0; }
      }]])
    expect.status(0, box:run("g++", "-fnon-call-exceptions", "throwing.cc", "-o", "throwing"))
    local script = NOTES .. [[hp.span("uprobe:./throwing:load", function(s) note(s, 1) end)]]
    assert.equal("load 1 1\n", kernel.printed(box, script, "--", "./throwing"))
  end)

  -- One run watches another, so both see the same calls. Under a prompt no probe moves.
  local function compare(library, glob, command, hook)
    prepare()
    local found = shell.output({ "gcc", "-print-file-name=" .. library }):match "[^\n]+"
    shell.output { "mkdir", "-p", box:path "lib" }
    shell.output { "cp", found, box:path("lib/" .. library) }
    box:write("both.lua", ('local hp = require "hookperf"\n%s\n'):format(NOTES)
      .. hook:format(("uprobe:./lib/%s:%s"):format(library, glob)))
    local record = { sandbox.binary, "record", "--no-output", "-s", "both.lua" }
    local result = expect.status(0, box:run(
      record, "--listen", "socket", "--",
      "sh", "-c", '"$@" >inner', "sh", record, "-v", "--",
      "env", "LD_LIBRARY_PATH=lib", "sh", "-c", "exec " .. command .. " >/dev/null"
    ))
    assert.equal(result.stdout, box:read "inner")
    local count = 0
    for name in result.stdout:gmatch "([^\n]+) %S+ %S+\n" do
      count = count + (result.stderr:find(name .. " traps ", 1, true) and 1 or 0)
    end
    return count, result.stdout
  end

  local ENTRIES = [[
    hp.kernel("%s", function(s)
      local f = s.fields
      note(s, bit.band(s.ip + f.arg1 * 3 + f.arg2 * 5 + f.arg3 * 7 + f.arg4 * 11, 0xfffffff))
    end)]]
  local STRINGS = "std::__cxx11::basic_string*::_M_*"

  it("has the count, the arguments and the ip of one at the entry, in real libraries", function()
    assert.is_true(compare("libstdc++.so.6", STRINGS, "clang --version", ENTRIES) >= 3)
    assert.is_true(compare("libc.so.6", "_IO_*", "sort /etc/passwd", ENTRIES) >= 1)
  end)

  it("has the stacks of one at the entry, in a real library", function()
    local _, stacks = compare("libstdc++.so.6", STRINGS .. "create", "clang --version", [[
      local stacks = hp.sum()
      hp.kernel("%s", function(s) stacks:by(s.stack_id):add() end)
      hp.on("record_end", function()
        local totals, lines = {}, {}
        for _, row in ipairs(stacks:rows()) do
          local places = {}
          for i, frame in ipairs(hp.stack(row.keys[1])) do places[i] = tostring(frame.addr) end
          places = table.concat(places, " ")
          totals[places] = (totals[places] or 0) + row.value
        end
        for places, total in pairs(totals) do lines[#lines + 1] = total .. " " .. places end
        table.sort(lines)
        print(table.concat(lines, "\n"))
      end)]])
    assert.matches("^%d+ %d%S+ %d%S+ %d", stacks)
  end)

  it("shares one event with the others in its file #oldest #guest", function()
    local stdout, stderr = run [[
      hp.kernel("uprobe:./prog:in_*", function(s) note(s, 1) end)
      hp.kernel("uprobe:./prog:from_*", function(s) note(s, 2) end)]]
    assert.equal("from_far 3 6\nfrom_near 3 6\n" .. each " 3 3\n", stdout)
    assert.equal(1, select(2, stderr:gsub("tracefs: %-:", "")))
  end)

  it("is named if the kernel refuses it among the others", function()
    prepare()
    shell.output { "cp", sandbox.workload "entering", box:path "prog" }
    local trace = { sandbox.binary, "trace", "uprobe:./prog:in_guard,uprobe:./prog:refused" }
    local result = box:run("./prog", shell.quote(trace) .. " 'count()' -p $PPID --duration 1s")
    assert.matches("uprobe:refused", expect.status(1, result).stderr)
  end)

  it("goes on when a hook that shares its event is taken away", function()
    local stdout = run [[
      local first = hp.kernel("uprobe:./prog:in_*", function(s) note(s, 1) end)
      hp.kernel("uprobe:./prog:from_*,uprobe:./prog:in_guard", function(s) note(s, 2) end)
      hp.on("record_start", function() first["re" .. "move"](first) end)]]
    assert.equal("from_far 3 6\nfrom_near 3 6\nin_guard 3 6\n", stdout)
  end)
end)
