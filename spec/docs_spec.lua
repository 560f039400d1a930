local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("the manual", function()
  local box = sandbox.each(before_each, after_each)

  -- Saves each block that follows "`NAME`:", and runs each line of shell that starts with hookperf.
  local function follow(page)
    local text, outputs = shell.read(sandbox.root .. "/" .. page), {}
    shell.output { "cp", "-r", sandbox.root .. "/examples", box.dir }
    for lead, language, block in text:gmatch "(.-)```(%a*)\n(.-)```" do
      local name = lead:match "`([%w_]+%.%a+)`:%s*$"
      if name then
        box:write(name, block)
      end
      for line in (language == "sh" and block or ""):gmatch "%f[^\n%z]hookperf [^\n]*" do
        local result = box:run("sh", "-c", 'PATH="$0:$PATH"; ' .. line, sandbox.build)
        outputs[#outputs + 1] = expect.status(0, result).stdout
      end
    end
    return outputs
  end

  it("has a README that works as written", function()
    needs.bpf()
    local _, opened, slow, tested = unpack(follow "README.md")
    expect.contains(box:read "flamegraph.html", '"process_tokens"')
    expect.contains(opened, "check (tabnanny.py:")
    assert.matches("cat waited %d+ ms\n.*read latency:\n", slow)
    expect.contains(tested, "1 success / 0 failures")
  end)

  it("has a man page with every flag", function()
    local page = shell.read(sandbox.root .. "/docs/hookperf.1"):gsub("\\%-", "-")
    for _, command in ipairs { "record", "replay", "attach", "doctor" } do
      local help = expect.status(0, box:hookperf(command, "--help")).stdout
      local count = 0
      for flag in help:gmatch "\n  [%-%a, ]-(%-%-[%l%-]+)" do
        assert(page:find(flag:gsub("%-", "%%-") .. "%f[^%l%-]"), flag .. " is not in the man page")
        count = count + 1
      end
      assert.is_true(count > 1)
      assert.equal(select(2, help:gsub("\n  [^\n]-%-%-", "")), count)
    end
  end)

  it("shows the folders in the order that lint holds them to", function()
    local order = shell.read("tools/check-imports"):match "\nfolders='(.-)'"
    local shown = shell.read("docs/development.md"):match "\nsrc/(.-)\nlua/"
    assert.equal(order .. " ", (shown:gsub("^[^\n]*", ""):gsub("\n  (%l+)/[^\n]*", "%1 ")))

    box:write("src/stream/a.c", '#include "base/b.h"\n#include "symbols/c.h"\n')
    local result = expect.status(1, box:run(sandbox.root .. "/tools/check-imports"))
    assert.matches("^src/stream/a.c:2: stream/ may not import symbols/;.*", result.stdout)
    assert.equal(1, #shell.lines(result.stdout))
  end)

  it("is right that lint finds a cycle among the folders of src/bpf and lua/hookperf", function()
    box:write("src/bpf/load/a.c", '#include "bpf/maps/b.h"\n')
    box:write("src/bpf/maps/b.h", '#include "bpf/load/a.h"\n')
    box:write("lua/hookperf/kernel/live/init.lua", 'require "hookperf.stores.map"\n')
    box:write("lua/hookperf/stores/map.lua",
      'return function() require("hookperf.kernel.live") end')
    local found = expect.status(1, box:run(sandbox.root .. "/tools/check-imports")).stdout
    expect.contains(found, "bpf/maps/ may not import bpf/load/",
      "stores/ may not import kernel/live/")
    assert.equal(2, #shell.lines(found))
  end)

  it("has a guide to kernel hooks that works as written", function()
    needs.bpf()
    local sizes, failed, timers, files, naps, struct, _, replayed = unpack(follow "docs/kernel.md")
    assert.matches("^write size, dd:\n[^\n]*\n8 KiB +16.0 KiB +5 +#+\n$", sizes)
    expect.contains(failed, "cat: missing.txt: ENOENT\n")
    assert.matches("^until the timer fired:\n.*\nsleep +[1-5] ", timers) -- some may be skipped
    assert.matches("bytes read:.*\n/bin/sh +[%d.]+ .iB\n", files)
    assert.matches("^sh\tsleep\t25000000[01]\n$", naps) -- a newer sleep rounds up
    expect.contains(struct, "tv_nsec;")
    assert.equal(sizes, replayed)
  end)

  it("has a page on the language of kernel code that works as written", function()
    needs.bpf()
    local ancestors = unpack(follow "docs/kernel-language.md")
    assert.matches("\ntrue < sh < hookperf < ", ancestors)
  end)

  it("has pages on JSON and Prometheus that work as written", function()
    needs.bpf()
    expect.contains(follow("docs/json.md")[2], '{"comm":"true","str(filename)":"/etc/ld.so.cache"}')
    follow "docs/prometheus.md"
    expect.contains(box:read "reads.prom", "hookperf_read_latency_seconds_bucket{")
    expect.contains(box:read "writes.prom", 'sys_enter_write_count_total{comm="echo"} 1\n')
  end)

  it("has a page on specs whose own specs pass", function()
    needs.bpf() -- the last example compiles C against the kernel's types
    local sizes, _, captured, writes = unpack(follow "docs/testing.md")
    for _, output in ipairs { sizes, assert(captured), (assert(writes)) } do
      expect.contains(output, "1 success / 0 failures")
    end
  end)

  it("has a guide to runtimes that quotes the real module", function()
    local sources = shell.read "hooks/runtimes/perl.lua" .. shell.read "examples/perl_spec.lua"
    local count = 0
    for block in shell.read("docs/runtimes.md"):gmatch "```lua\n(.-)\n```" do
      assert(sources:find(block, 1, true), "the guide misquotes:\n" .. block)
      count = count + 1
    end
    assert.is_true(count >= 6)
  end)

  it("has a page on saving that works as written", function()
    needs.bpf()
    local live, replayed, failed, large, small = unpack(follow "docs/saving.md")
    expect.contains(replayed, "/etc/passwd\n")
    for _, line in ipairs(shell.lines(replayed)) do
      expect.contains(live, line .. "\n")
    end
    assert.is_nil(failed:find "/etc/passwd")
    assert.same({ "", "6\thello\n" }, { large, small })
  end)

  it("has a tutorial that works as written", function()
    needs.bpf()
    local live, replayed, filtered, summed = unpack(follow "docs/tutorial.md")
    assert.matches("sha256sum +%d+", replayed)
    for _, line in ipairs(shell.lines(replayed)) do
      expect.contains(live, line .. "\n")
    end
    assert.matches("^" .. ("dd\t65536\t%S*/libc%.so%.6\n"):rep(3) .. "$", filtered)
    assert.matches("^bytes written:\ndd +1 +192 KiB\n$", summed)
  end)
end)
