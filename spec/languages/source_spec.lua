local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local programs = require "spec.languages.programs"
local sandbox = require "spec.support.sandbox"
local symbolizers = require "spec.languages.symbolizers"

describe("inlined frames and lines agree with llvm-symbolizer", function()
  local box = sandbox.each(before_each, after_each)

  local function run(...)
    needs.program((...))
    return expect.status(0, box:run(...))
  end

  -- Records ./inventory, and returns what llvm-symbolizer says of it as it is now.
  local function record(reference)
    symbolizers.record(box, "inventory")
    return symbolizers.theirs(reference or box:path "inventory", symbolizers.ours(box, "inventory"))
  end

  local function agree(theirs, ...)
    symbolizers.agree(symbolizers.ours(box, "inventory", ...), theirs)
  end

  for _, case in ipairs {
    { "inventory.cc", "g++ -O2 -gdwarf-4" },
    { "inventory.cc", "g++ -O2 -gdwarf-5" },
    { "inventory.cc", "g++ -O3 -g -flto -no-pie" },
    { "inventory.cc", "clang++ -O2 -gdwarf-4" },
    { "inventory.cc", "clang++ -O2 -gdwarf-5 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections" },
    { "inventory.rs", "rustc -O -g" },
    { "inventory.rs", "rustc -O -Cdebuginfo=1 -Clto" },
    { "inventory.go", "go build" },
  } do
    it("for " .. case[2], function()
      programs.install(box, case[2], case[1])
      agree(record())
    end)
  end

  it("with sections compressed in each way", function()
    programs.install(box, "g++ -O2 -gdwarf-5", "inventory.cc")
    local theirs = record()
    run("mv", "inventory", "whole")
    for _, method in ipairs { "zlib", "zlib-gnu", "zstd" } do
      run("objcopy", "--compress-debug-sections=" .. method, "whole", "inventory")
      assert.is_true(#box:read "inventory" < #box:read "whole" * 0.75)
      agree(theirs)
    end
  end)

  for _, case in ipairs { { "-gdwarf-4" }, { "-gdwarf-5" }, { "-gdwarf-5", "--dwarf-5" } } do
    it("in a debug file that dwz has shrunk, with " .. table.concat(case, " "), function()
      programs.install(box, "g++ -O2 " .. case[1], "inventory.cc")
      local theirs = record()
      run("objcopy", "--only-keep-debug", "inventory", "inventory.debug")
      run("cp", "inventory.debug", "twin.debug")
      run("dwz", case[2] or {}, "-m", "shared.debug", "inventory.debug", "twin.debug")
      run("objcopy", "--compress-debug-sections=zstd", "shared.debug")
      run("objcopy", "--strip-all", "--add-gnu-debuglink=inventory.debug", "inventory")
      agree(theirs)
    end)
  end

  -- Each unit has its own share of a package, so the program gets a unit before its own.
  for _, case in ipairs {
    { "g++", "-gdwarf-4", "dwp" },
    { "g++", "-gdwarf-5" },
    { "clang++", "-gdwarf-4", "llvm-dwp" },
    { "clang++", "-gdwarf-5", "llvm-dwp" },
  } do
    local compiler, version, packager = unpack(case)
    it(("when split by %s %s"):format(compiler, version), function()
      box:write("first.cc", "#include <cstring>\nint first(char *s) { return *std::strchr(s, 1); }")
      local source = sandbox.root .. "/spec/languages/programs/inventory.cc"
      run(compiler, "-O2", version, "-gsplit-dwarf", "-c", "first.cc", source)
      run(compiler, "-o", "inventory", "first.o", "inventory.o")
      local theirs = record()
      agree(theirs)
      run("objcopy", "--compress-debug-sections=zstd", "inventory.dwo", "packed.dwo")
      if packager then
        run(packager, "-o", "inventory.dwp", "first.dwo", "inventory.dwo")
        run("rm", "inventory.dwo")
        agree(theirs)
        run("rm", "inventory.dwp")
      end
      run("mv", "packed.dwo", "inventory.dwo")
      agree(theirs)
    end)
  end

  for _, mode in ipairs { "exe", "pie" } do
    it("for a Go program without symbols or DWARF, built as " .. mode, function()
      local whole = programs.build("go build -buildmode=" .. mode, "inventory.go")
      run("objcopy", "--strip-all", whole, "inventory")
      local theirs = record(whole)
      for offset, frames in pairs(theirs) do
        theirs[offset] = frames:gsub("%.abi0 ", " "):gsub(" %./<", " <")
      end
      -- Go's own table and its DWARF differ a little, as over the wrappers that it generates.
      symbolizers.agree(symbolizers.ours(box, "inventory"), theirs, 0.99)
    end)
  end
end)
