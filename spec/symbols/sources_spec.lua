local build = require "spec.replay.build"
local expect = require "spec.support.expect"
local names = require "spec.symbols.names"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"

describe("names", function()
  local box = sandbox.each(before_each, after_each)

  local function live(...)
    needs.perf_events()
    return box:record(names.USER_CLOCK, names.LEAVES, ...)
  end

  local function replay(...)
    return box:hookperf("replay", names.LEAVES, ...)
  end

  local function run(...)
    needs.program((...))
    return expect.status(0, box:run(...)).stdout
  end

  it("come from .gnu_debugdata, unless it is damaged", function()
    names.build(box, "whole")
    run("objcopy", "--only-keep-debug", "whole", "mini")
    run("xz", "mini")
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "whole", "app")
    names.mostly("spin (", live("--", "./app", "loop"))
    box:write("mini.xz", box:read("mini.xz"):sub(1, -200))
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "whole", "app")
    names.never("spin", replay())
  end)

  describe("of a symbol without a size, in a stripped library,", function()
    local LIBRARY = [[
      #define LOOP for (volatile long i = 0; i < 50000000; i++)
      asm(".text; .globl marker; .type marker, @function; marker: nop");
      static __attribute__((noipa)) void hidden(void) { LOOP; }
      void entry(void) { hidden(); asm(""); }
      static __attribute__((noipa, used)) void body(void) { LOOP; }
      asm(".globl sizeless; .type sizeless, @function; sizeless = body; .size sizeless, 0");
    ]]

    local function leaves(called, ...)
      box:write("lib.c", LIBRARY)
      box:write("app.c", ("void %s(void); int main(void) { %s(); }"):format(called, called))
      run("cc", "-O1", "-fno-toplevel-reorder", "-shared", "-fPIC", "-s", "lib.c", "-olib.so", ...)
      run("cc", "app.c", "./lib.so", "-o", "app")
      return live("--", "./app")
    end

    it("do not spread to the hidden function after it", function()
      for _, flags in ipairs { {}, { "-fno-asynchronous-unwind-tables", "-fno-unwind-tables" } } do
        names.mostly("? (" .. box:path "lib.so", names.never("marker", leaves("entry", flags)))
      end
    end)

    it("cover its own unwind range", function()
      names.mostly("sizeless (", leaves "sizeless")
    end)
  end)

  describe("from a flat --symfs folder", function()
    local function moved(...)
      names.build(box, "app", ...)
      live("--", "./app", "loop")
      run("mkdir", "flat")
      run("mv", "app", "flat/app")
      names.never("spin", replay())
    end

    it("go by build id, whatever a file is called", function()
      moved()
      run("mv", "flat/app", "flat/renamed")
      names.build(box, "flat/app", "-DSPIN=impostor")
      run("mkfifo", "flat/fifo")
      names.mostly("spin (" .. box:path "app", replay("--symfs", "flat"))
    end)

    for _, flags in ipairs { "-Wl,-z,separate-code", "-Wl,-z,noseparate-code", "-static" } do
      it("need only the debug file of a program built with " .. flags, function()
        moved(flags)
        local whole = replay("--symfs", "flat")
        run("objcopy", "--only-keep-debug", "flat/app", "flat/symbols")
        run("objcopy", "--strip-all", "flat/app")
        expect.output(names.mostly("spin (", whole).stdout, replay("--symfs", "flat"))
        run("rm", "flat/app")
        names.mostly("spin (", replay("--symfs", "flat"))
      end)
    end

    it("go by name, layout and checksum without a build id", function()
      moved "-Wl,--build-id=none"
      run("objcopy", "--only-keep-debug", "flat/app", "flat/app.debug")
      run("objcopy", "--strip-all", "--add-gnu-debuglink=flat/app.debug", "flat/app")
      names.mostly("spin (", replay("--symfs", "flat"))
      names.build(box, "flat/app", "-Wl,--build-id=none", "-static", "-DSPIN=impostor")
      names.mostly("? (" .. box:path "app", replay("--symfs", "flat"))
    end)
  end)

  describe("of code that was copied to anonymous memory", function()
    local huge_text = sandbox.workload "huge_text"

    it("are those of its file", function()
      local result = names.mostly("copied (" .. huge_text, live("--", huge_text))
      expect.output(result.stdout, replay())
    end)

    it("are so too if that happened before the recording", function()
      local process = box:spawn(huge_text, 60000)
      process:wait_for("running", "stderr")
      names.mostly("copied (" .. huge_text, live("-p", process.pid, "--duration", "300ms"))
    end)

    it("are not those of a library that was unloaded from there", function()
      box:write("lib.c", "void gone(void) { for (volatile long i = 0; i < 50000000; i++); }")
      box:write("app.c", [[
        #include <dlfcn.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void)
        {
            char saved[256];
            void *library = dlopen("./lib.so", RTLD_NOW);
            char *code = dlsym(library, "gone");
            long offset = (long)code % getpagesize();

            memcpy(saved, code, sizeof(saved));
            dlclose(library);
            mmap(code - offset, offset + 256, 7, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0);
            __builtin___clear_cache(memcpy(code, saved, sizeof(saved)), code + sizeof(saved));
            ((void (*)(void))code)();
        }
      ]])
      run("cc", "-O1", "-shared", "-fPIC", "lib.c", "-o", "lib.so")
      run("cc", "-include", "unistd.h", "app.c", "-o", "app", "-ldl")
      names.mostly("? (/tmp/perf-", names.never("gone", live("--", "./app")))
    end)
  end)

  describe("of another machine's kernel", function()
    local ID, MOVED_TO = ("\171"):rep(20), 0xffffffff9a000000ULL
    local KERNEL = [[
      void _text(void) {}
      static inline __attribute__((always_inline)) void relax(void) { asm("inside: nop"); }
      void schedule(void) { relax(); }
    ]]
    local FRAMES = {
      "--lua",
      [[hp.on("sample", function(s)
        for _, f in ipairs(s:stack { source = true }) do print(f.symbol, f.line, f.dso) end
      end)]],
    }

    local function link(output, id)
      box:write("kernel.c", (KERNEL:gsub("inside:", ".hidden inside; inside:")))
      run("cc", "-O1", "-g", "-nostdlib", "-static", "-Wl,-e,_text,--build-id=0x" .. id:rep(20),
        "kernel.c", "-o", output)
    end

    -- One sample in the inlined call, from a boot that put the kernel elsewhere.
    local function write_recording()
      local symbols = run("nm", "image")
      local function address(name) return tonumber(symbols:match("(%x+) . " .. name), 16) end
      local ip = MOVED_TO + (address "inside" - address "_text")
      local mapping = build.u32(-1, 0) .. build.u64(MOVED_TO, 0x100000, MOVED_TO)
        .. build.u32(#ID) .. ID .. build.u32(5, 0) .. "[kernel.kallsyms]_text\0\0"
        .. build.u64(0, 0, 0, build.ID)
      local KERNEL_WITH_BUILD_ID = 0x4001
      box:write("perf.data", build.file {
        build.record(10, mapping, KERNEL_WITH_BUILD_ID),
        build.sample(1, { kernel = true, ip = ip, chain = { build.KERNEL, ip } }),
      })
    end

    it("come from its vmlinux, with lines, and from no other", function()
      local NAMED = "relax\t2\t[kernel.kallsyms]\nschedule\t3\t[kernel.kallsyms]\n"
      link("image", "ab")
      write_recording()
      link("vmlinux", "cd")
      expect.output("nil\tnil\t[kernel.kallsyms]\n", box:hookperf("replay", FRAMES))
      expect.output(NAMED, box:hookperf("replay", FRAMES, "--symfs", "."))
      run("mv", "image", "vmlinux")
      expect.output(NAMED, box:hookperf("replay", FRAMES))
    end)
  end)
end)
