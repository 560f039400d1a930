-- Where recordings and reports may be written, in a directory that another user can write to.
local expect = require "spec.support.expect"
local lfs = require "lfs"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local OTHER = 65534
local WRITE = "assert(assert(hp.output(%q)):write('new'):commit())"

describe("what another user has planted", function()
  local box = sandbox.each(before_each, after_each)

  local function plant(command, name)
    needs.root()
    needs.perf_events()
    box:write("victim", "precious")
    expect.status(0, box:run("sh", "-c", ("%s && chown -h %d %s"):format(command, OTHER, name)))
  end

  local WRITERS = {
    { "-o", "out" },
    { "--no-output", "-s", "flamegraph", "--set", "output=out" },
    { "--no-output", "--lua", WRITE:format "out" },
  }

  for what, case in pairs {
    ["a link"] = { "ln -s victim out", "out", "link" },
    ["a link to nothing"] = { "ln -s absent out", "out", "link" },
    ["a link behind the user's own"] = { "ln -s victim next && ln -s next out", "next", "link" },
    ["a FIFO"] = { "mkfifo out", "out", "FIFO" },
    ["a FIFO behind the user's own link"] = { "mkfifo next && ln -s next out", "next", "FIFO" },
    ["a device"] = { "mknod out c 1 3", "out", "device" },
  } do
    it("is refused before the command runs: " .. what, function()
      plant(case[1], case[2])
      for _, writer in ipairs(WRITERS) do
        local cause = ("%s is a %s that belongs to another user"):format(case[2], case[3])
        expect.refusal(box:record(writer, "touch", "ran"), "cannot write out: " .. cause)
      end
      assert.equal("precious", box:read "victim")
      assert.is_false(box:exists "ran" or box:exists "absent")
    end)
  end

  it("is refused on the way, unless it leads to that user's own directory", function()
    plant("mkdir real && ln -s real way", "way")
    expect.refusal(box:record("-o", "way/out", "true"), "way is a link that belongs to another")
    assert.is_false(box:exists "real/out")
    shell.output { "chown", OTHER, box:path "real" }
    expect.status(0, box:record("-o", "way/out", "true"))
    assert.is_true(box:exists "real/out")
  end)

  it("is refused when it appears during the run", function()
    plant("ln -s victim later", "later")
    local script = [[
      local file = assert(hp.output "out")
      hp.on("record_end", function() print(file:write("new"):commit()) end)
    ]]
    expect.contains(box:script(script, "mv", "later", "out").stdout, "nil\t", "another user")
    assert.equal("precious", box:read "victim")
  end)

  it("is replaced, not written into, if it is a hard link", function()
    plant("ln victim out", "out")
    expect.status(0, box:record("--lua", WRITE:format "out", "true"))
    assert.same({ "precious", "new" }, { box:read "victim", box:read "out" })
  end)

  it("is followed if that user ran sudo", function()
    plant("ln -s victim out", "out")
    local record = { sandbox.binary, "record", "--lua", WRITE:format "out", "true" }
    expect.status(0, box:run("env", "SUDO_UID=" .. OTHER, record))
    assert.equal("new", box:read "victim")
  end)
end)

describe("hp.output", function()
  local box = sandbox.each(before_each, after_each)

  before_each(function() box:write("out", "earlier") end)

  it("takes a buffer, alone or among other pieces, and leaves it as it is", function()
    needs.perf_events()
    local script = [[
      local text = require("string.buffer").new():put "a\0b"
      for _, path in ipairs { "out", "-" } do
        assert(hp.output(path)):write(text):write("<", text, 1, 2ULL ^ 60, ">"):commit()
      end
    ]]
    local expected = "a\0b<a\0b11152921504606846976>"
    expect.output(expected, box:script(script, "--no-output", "true"))
    assert.equal(expected, box:read "out")
  end)

  it("shows whole versions, and leaves no draft", function()
    needs.perf_events()
    local script = [[
      local file = assert(hp.output "out")
      local function show() print(io.open("out"):read(30)) end
      file:write(("x"):rep(1e6)); show(); file:discard()
      file:write("a", 1, 2ULL ^ 60); show(); file:commit(); show()
      file:write "b"; file:commit(); show()
      file:write(("never"):rep(1e5))
    ]]
    local result = box:script(script, "--no-output", "true")
    expect.output("earlier\nearlier\na11152921504606846976\nb\n", result)
    assert.same({ "out", "script.lua" }, recipes.files(box, "^%w"))
  end)

  it("leaves no draft when scripting ends in a crash", function()
    needs.perf_events()
    local script = [[
      local file = assert(hp.output "out"):write(("x"):rep(1e6))
      hp.on("record_end", function() require("ffi").cast("int *", 0)[0] = #file.path end)
    ]]
    expect.status(123, box:script(script, "--no-output", "true"))
    assert.same({ "out", "script.lua" }, recipes.files(box, "^%w"))
  end)

  it("writes where the user's own link leads, and keeps that file's mode", function()
    needs.perf_events()
    lfs.mkdir(box:path "sub")
    lfs.link("../out", box:path "sub/link", true)
    shell.output { "chmod", 600, box:path "out" }
    expect.status(0, box:record("--lua", WRITE:format "sub/link", "true"))
    assert.equal("new", box:read "out")
    assert.equal("rw-------", lfs.attributes(box:path "out", "permissions"))
    assert.equal("link", lfs.symlinkattributes(box:path "sub/link", "mode"))
  end)

  it("writes to descriptors, FIFOs and the longest name", function()
    needs.perf_events()
    local long, code = ("n"):rep(255), {}
    for i, path in ipairs { "/dev/stdout", "/dev/fd/3", "fifo", long } do
      code[i] = { "--lua", WRITE:format(path) }
    end
    local command = 'mkfifo fifo; cat fifo >piped & "$@" 3>third; wait'
    expect.output("new", box:run("sh", "-c", command, "-", sandbox.binary, "record", code, "true"))
    assert.same({ "new", "new", "new" }, { box:read "third", box:read "piped", box:read(long) })
  end)

  it("gives the reason for a path that leads nowhere", function()
    needs.perf_events()
    lfs.link("loop", box:path "loop", true)
    local script = [[
      for _, path in ipairs { "loop", "out/x", "no/x", "./" } do
        print(select(2, hp.output(path)))
      end
    ]]
    local reasons = expect.status(0, box:script(script, "true")).stdout
    expect.contains(reasons, "loop: Too many", "out/x: Not a dir", "no/x: No such", "./: Is a dir")
  end)
end)
