-- Uses the tarball of `make dist` as on a server that has no packages for hookperf.
local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

-- Makes the root of $0 this process's, read-only, with the current directory as its /tmp.
local ENTER = [[
  mount --bind -o ro "$0" "$0"
  mount --bind . "$0/tmp"
  cd "$0"
  for directory in proc sys dev; do
    mount --rbind "/$directory" "$directory"
  done
  pivot_root . mnt
  umount --lazy /mnt
  exec env -i -C /tmp HOME=/tmp PATH=/tmp/bin:/usr/bin "$@"]]

describe("the tarball", function()
  local box = sandbox.each(before_each, after_each)

  local function output(...)
    return expect.status(0, box:run(...)).stdout
  end

  before_each(function()
    output("tar", "-xf", os.getenv "HOOKPERF_TARBALL", "--strip-components=1")
  end)

  it("has one program, which needs only glibc", function()
    assert.equal("./bin/hookperf\n", output("find", ".", "-type", "f", "-perm", "/111"))
    local libraries = {}
    for name in output("readelf", "-d", "bin/hookperf"):gmatch "Shared library: %[(lib.-)%]" do
      table.insert(libraries, name)
    end
    assert.same({ "libm.so.6", "libc.so.6" }, libraries)
    for minor in output("readelf", "-V", "bin/hookperf"):gmatch "GLIBC_2%.(%d+)" do
      assert(tonumber(minor) <= 35, "docs/install.md promises that glibc 2.35 will do")
    end
  end)

  it("has the man page, completion, and the licences of what is linked in", function()
    local function same(source, packed)
      assert.equal(shell.read(sandbox.root .. "/" .. source), box:read("share/" .. packed))
    end
    same("docs/hookperf.1", "man/man1/hookperf.1")
    same("tools/completion.bash", "bash-completion/completions/hookperf")
    same("LICENSE", "doc/hookperf/LICENSE")
    local LICENCES = "share/doc/hookperf/licences/"
    for name in ("luajit libbpf elfutils capstone libedit libiberty libzstd zlib"):gmatch "%S+" do
      expect.contains(box:read(LICENCES .. name), "Copyright")
      assert.matches("\n" .. name .. " %d", box:read(LICENCES .. "README"))
    end
    expect.contains(box:read(LICENCES .. "common/LGPL-3"), "GNU LESSER GENERAL PUBLIC LICENSE")
  end)

  it("has every file that its manual links to", function()
    local count = 0
    for _, page in ipairs(shell.lines(output("find", "share/doc", "-name", "*.md"))) do
      for target in box:read(page):gmatch "%]%(([^#):]+)[#)]" do
        output("test", "-e", page:match ".*/" .. target)
        count = count + 1
      end
    end
    assert.is_true(count > 100)
  end)

  for _, suite in ipairs { "bookworm", "trixie" } do
    it("draws a flame graph, probes a return and runs a one-liner on a bare " .. suite, function()
      needs.root()
      needs.bpf()
      local root = shell.output({ sandbox.root .. "/spec/guest/minimal", suite }):match "[^\n]+"
      local function inside(...)
        return output("unshare", "--mount", "sh", "-ec", ENTER, root, ...)
      end
      expect.contains(inside("cat", "/etc/os-release"), suite)
      output("cp", sandbox.workload "getppid", "bin")

      inside("hookperf", "flamegraph", "--", "sh", "-c", "head -c 50M /dev/zero | sha256sum")
      expect.contains(box:read "flamegraph.html", "<html", "sha256sum")

      -- Only the disassembler can find the function's `ret`.
      local returns = { "uretprobe:bin/getppid:main", "print('main gave', retval)" }
      assert.matches("main gave%s+0\n", inside("hookperf", "trace", returns, "--", "getppid"))

      local calls = { "syscalls:sys_enter_getppid", "count(comm)" }
      assert.matches("getppid%s+123\n", inside("hookperf", "trace", calls, "--", "getppid", 123))

      assert.matches("%[TRACE", inside("sh", "-c", 'hookperf record --lua "$0" true 2>&1',
        "require('jit.v').on() for _ = 1, 1000 do end"))
    end)
  end
end)
