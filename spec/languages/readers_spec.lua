local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

describe("a parameter", function()
  local box = sandbox.each(before_each, after_each)

  local function traced(program, name, expressions)
    needs.bpf()
    local event = ("uprobe:%s:%s"):format(program, name)
    return box:hookperf("trace", event, "print(" .. expressions .. ")", "--", program)
  end

  for _, level in ipairs { "-O0", "-O2 -fno-inline -fno-ipa-cp -fno-ipa-sra" } do
    it("of Fortran is read through its reference, at " .. level, function()
      local program = programs.install(box, "gfortran -g " .. level, "solve.f90", [[
        subroutine solve(n, k, grid)
          integer, intent(in) :: n, grid(2, 3)
          integer, value :: k
          if (n + k + grid(1, 1) < 0) stop 1
        end subroutine
        program main
          interface
            subroutine solve(n, k, grid)
              integer, intent(in) :: n, grid(2, 3)
              integer, value :: k
            end subroutine
          end interface
          call solve(7, 42, reshape([1, 2, 3, 4, 5, 6], [2, 3]))
        end program
      ]])
      expect.output("7\t42\n", traced(program, "solve_", "n, k"))
    end)
  end

  it("of Rust is found in a debug build's frame", function()
    local program = programs.install(box, "rustc -g", "weigh.rs", [[
      fn small(grams: i32) -> i32 { std::convert::identity(grams) }
      fn wide(grams: i64) -> i64 { std::convert::identity(grams) }
      fn mixed(name: &str, pair: (u8, i64),
        last: u16) -> usize { name.len() + pair.0 as usize + last as usize }
      fn main() { small(250); wide(-5); mixed("flour", (3, 4), 9); }
    ]])
    expect.output("250\n", traced(program, "weigh::small", "grams"))
    expect.output("-5\n", traced(program, "weigh::wide", "grams"))
    expect.output("5\t4\t9\n", traced(program, "weigh::mixed", "name.length, pair.__1, last"))
  end)
end)

describe("a Go program", function()
  local box = sandbox.each(before_each, after_each)

  local function build(name)
    return programs.build("go build", name .. ".go", ([[
      package main
      var total int
      //go:noinline
      func %s() { for i := 0; i < 200000000; i++ { total += i } }
      func main() { %s() }
    ]]):format(name, name))
  end

  it("is told from another that was written over it, by its own build id", function()
    needs.perf_events()
    shell.output { "cp", build "alpha", box:path "app" }
    local command = ("./app; cp -p %s app; ./app"):format(build "beta")
    expect.status(0, box:record(names.USER_CLOCK, "--", "sh", "-c", command))
    local after = expect.status(0, box:hookperf("replay", names.LEAVES)).stdout
    local first_run, second_run = after:match "^(.-)(main%.beta.*)$"
    assert.is_true(select(2, first_run:gsub("%? %S+/app%)", "")) > 20)
    assert.not_matches("%? %S+/app%)", second_run)

    shell.output { "cp", "--remove-destination", build "beta", box:path "app" }
    assert.equal(after, box:hookperf("replay", names.LEAVES).stdout)
  end)

  local INLINED = { "--lua", [[hp.on("sample", function(s)
    local frame = s:stack { source = true }[1]
    if frame.inlined then print(frame.symbol, frame.line) end
  end)]] }

  -- Debian 12's Go is from before the layout that Go 1.27 changed.
  local function build_with_newer_go()
    local found =
      shell.run { sandbox.root .. "/tools/conda-program", "go-nocgo=1.26", "go", "--fetch" }
    if found.status ~= 0 then
      needs.skip("there is no Go 1.26: " .. found.stderr)
    end
    return programs.build({ found.stdout:match "[^\n]+", "build" }, "inventory.go")
  end

  -- Strips the program, and moves `gofunc` from word 40 of the runtime's moduledata to another.
  local function install_with_gofunc_at(whole, word)
    local address = shell.output({ "nm", whole }):match "(%x+) %a runtime%.firstmoduledata"
    local start, offset =
      shell.output({ "objdump", "-h", whole }):match "%.go%.module +%x+ +(%x+) +%x+ +(%x+)"
    local at = tonumber(address, 16) - tonumber(start, 16) + tonumber(offset, 16)
    local bytes = shell.read(whole)
    local function copy(from, to)
      bytes = bytes:sub(1, at + 8 * to) .. bytes:sub(at + 8 * from + 1, at + 8 * from + 8)
        .. bytes:sub(at + 8 * to + 9)
    end
    copy(40, word)
    copy(39, 40)
    shell.output { "objcopy", "--strip-all", box:write("changed", bytes), box:path "inventory" }
  end

  it("has lines for inlined code in the layout of Go 1.27, and in an unknown one a notice",
    function()
    needs.perf_events()
    local whole = build_with_newer_go()
    shell.output { "objcopy", "--strip-all", whole, box:path "inventory" }
    expect.status(0, box:record(names.USER_CLOCK, "-g", "--", "./inventory"))
    local wanted = expect.status(0, box:hookperf("replay", INLINED)).stdout
    assert.matches("runtime%.%S+\t%d+\n", wanted)
    assert.not_matches("\tnil\n", wanted)

    install_with_gofunc_at(whole, 43)
    assert.equal("", expect.output(wanted, box:hookperf("replay", INLINED)).stderr)
    install_with_gofunc_at(whole, 47)
    local result = expect.output("", box:hookperf("replay", INLINED))
    expect.contains(result.stderr, "a version of Go whose tables hookperf does not know")
  end)
end)
