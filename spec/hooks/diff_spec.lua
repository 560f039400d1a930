local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("diff", function()
  local box = sandbox.each(before_each, after_each)

  local function compare(base, samples, absolute)
    box:write("base", base)
    local settings = { base = box:path "base", output = box:path "out", absolute = absolute }
    return (support.feed("diff", settings, samples):gsub("^.-function\n", ""))
  end

  local function sample(period, ...)
    return { comm = "app", period = period, stack = { ... } }
  end

  local BASE = "app;main;parse 20\napp;main;write 70\napp;main;gone 10\n"
  local SAMPLES = { sample(400, "parse", "main"), sample(600, "write", "main") }

  it("compares shares, with the greatest growth first", function()
    local report = compare(BASE, SAMPLES)
    assert.equal("parse main gone write ", (report:gsub("[^\n]* (%S+)\n", "%1 ")))
    local row = { "20.00%", "40.00%", "+20.00", "20.00%", "40.00%", "+20.00", "parse" }
    assert.same(row, support.row(report, "parse"))
    assert.equal(400, support.stacks_of_page(box:read "out")["app;main;parse"])
  end)

  it("compares weights when told to", function()
    local report = compare(BASE, { sample(40, "parse", "main"), sample(70, "write", "main") }, true)
    assert.same({ "70.00%", "70.00%", "+0.00" }, { unpack(support.row(report, "write"), 1, 3) })
  end)

  it("puts first a function that is slower through what it calls", function()
    local report = compare("app;main;a;copy 50\napp;main;b;copy 50\n", {
      sample(50, "copy", "a", "main"), sample(100, "copy", "b", "main"),
    })
    assert.matches("^[^\n]* b\n", report)
  end)

  it("matches the names of another build, and of other folding tools", function()
    local base = "old;main;f.constprop.0.isra.1 1\nold;main;put(int);vfs_read_[k] 1\n"
      .. "old;main;[old+0x10] 1\nold;main;read@@GLIBC_2.2.5 1\n"
    local report = compare(base, {
      sample(1, "f.cold", "main"), sample(1, "read", "main"),
      sample(1, "vfs_read", { symbol = "put", signature = "put(int)" }, "main"),
      sample(1, { dso = "/bin/old", function_start = 0x20 }, "main"),
    })
    assert.equal(12, select(2, report:gsub("%+0%.00", "")))
    assert.equal(1, support.stacks_of_page(box:read "out")["[all threads];main;f"])
    assert.equal(compare(BASE, SAMPLES), compare(BASE:gsub("app;", ""), SAMPLES))
  end)

  it("reads a file as an editor may have saved it", function()
    local saved = "\239\187\191# before\r\n\r\n" .. BASE:gsub("\n", ".0 \r\n"):gsub("\r\n$", "")
    assert.equal(compare(BASE, SAMPLES), compare(saved, SAMPLES))
    assert.equal(compare(BASE, SAMPLES), compare(BASE:gsub("\n", "\r"), SAMPLES))
    assert.equal(compare(BASE, SAMPLES), compare(BASE:gsub("app;", "#1;"), SAMPLES))
  end)

  it("refuses a base that it cannot use, before the command runs", function()
    box:write("perf.data", build.file {})
    box:write("notes", "a;b 1\nhello\n")
    box:write("wide", "\255\254a\0")
    box:write("empty", "")
    box:write("pairs", "a;b 1 2\na;c 0 4\n")
    for name, cause in pairs {
      ["perf.data"] = "fold it first", notes = "line 2", wide = "UTF-16", empty = "holds none",
      absent = "No such file", ["."] = "Is a directory", pairs = "two weights",
    } do
      expect.refusal(box:record("-s", "diff", "--set", "base=" .. name, "touch", "ran"), cause)
    end
    expect.refusal(box:record("-s", "diff", "touch", "ran"), "--base FILE")
    assert.is_false(box:exists "ran" or box:exists "diff.html")
  end)
end)
