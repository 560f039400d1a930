local expect = require "spec.support.expect"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.probes.support"

describe("a program's types", function()
  local box = sandbox.each(before_each, after_each)

  -- Each source is a file of its own, in C or in C++ by the compiler.
  local function build(command, ...)
    needs.bpf()
    needs.program(command[1])
    local files = {}
    for i, source in ipairs { ... } do
      files[i] = ("part%d.%s"):format(i, command[1]:find "+" and "cc" or "c")
      box:write(files[i], source)
    end
    expect.status(0, box:run(command, "-g", "-w", files, "-o", "app"))
  end

  local function traced(expressions)
    return box:hookperf("trace", "uprobe:./app:use", "print(" .. expressions .. ")", "--", "./app")
  end

  local function recorded(arguments, names)
    local event = { "-e", "uprobe:./app:use " .. arguments }
    local result = box:record(event, support.printer(names), "--", "./app")
    result.stdout = result.stdout:gsub("^uprobe:use\t", "")
    return result
  end

  it("are listed as they were declared", function()
    local members = {
      "const char *const names[2][3];",
      "int (*grid)[4];",
      "volatile enum mood mood;",
      "void (*handler)(int, const struct all *, ...);",
      "count_t count : 5;",
      "char rest[];",
    }
    build({ "gcc" }, ([[
      enum mood { GLUM = -4, GLAD }; typedef int count_t;
      struct all { %s } all;
      int main(void) {}
    ]]):format(table.concat(members)))
    local function list(name)
      return box:hookperf("list", "types", name, "./app")
    end
    expect.output("struct all {\n    " .. table.concat(members, "\n    ") .. "\n}\n",
      list "struct all")
    expect.output("enum mood {\n    GLUM = -4,\n    GLAD = -3,\n}\n", list "enum mood")
    expect.output("typedef int count_t;\n", list "count_t")
  end)

  it("have arrays of arrays, and only those of char are text", function()
    build({ "gcc" }, [[
      struct board { int grid[2][3]; char names[2][8]; unsigned char mac[4]; }
          board = {{{1, 2, 3}, {4, 5, 6}}, {"ann", "bob"}, "a\0bc"};
      void use(struct board *p) {}
      int main(void) { use(&board); }
    ]])
    expect.output("6\tbob\t4\ta\n", traced "p.grid[1][2], p.names[1], #p.mac, str(p.mac)")
  end)

  it("and the kernel's have one rule for unsigned char", function()
    build({ "gcc" }, [[void use(void *p) {} int main(void) { use((char[14]){"a\0bcde"}); }]])
    expect.output("6\n", traced "#hp.cast('struct ethhdr', p).h_dest")
  end)

  it("may have a bit-field that spans nine bytes #oldest", function()
    build({ "gcc" }, [[
      struct __attribute__((packed)) wide { char a : 7; long low : 62; unsigned long high : 64; }
          wide = {-1, -1234567890123456789, 0xfedcba9876543210};
      void use(struct wide *p, struct wide copy) {}
      int main(void) { use(&wide, wide); }
    ]])
    local values = "-1234567890123456789\t18364758544493064720\n"
    expect.output(values, recorded("p->low p->high", "low high"))
    expect.contains(box:perf("script"), "low={")
    expect.contains(box:hookperf("replay").stdout,
      " low=-1234567890123456789 high=0xfedcba9876543210")
    expect.output(values, traced "p.low, p.high")
    expect.output(values, traced "copy.low, copy.high")
    support.write_bpf(box, "keep.bpf.c", [[
      SEC("exec=./app;func=use p->low p->high") int keep(void *ctx, int err, long low, long high) {
        return !err && low == -1234567890123456789 && high == 0xfedcba9876543210;
      }
    ]])
    expect.output("uprobe:use\n", box:record("-e", "keep.bpf.c", support.printer "", "--", "./app"))
    local event = { "-e", "uprobe:./app:use p->low", "--filter", "low < 0" }
    expect.refusal(box:record(event, "--", "./app"), "nine bytes", "filter hook")
  end)

  it("end a recorded string where its array ends #oldest", function()
    build({ "gcc" }, [[
      struct named { char full[4], part[4], rest[]; } named = {"abcd", "ef", "ghijkl"};
      void use(struct named *p) {}
      int main(void) { use(&named); }
    ]])
    expect.output("abcd\tef\tghijkl\n", recorded("p->full p->part p->rest", "full part rest"))
    expect.contains(box:perf "script", 'full="abcd" part="ef"')
  end)

  it("give nil for a recorded string behind a bad pointer", function()
    build({ "gcc" }, [[
      struct named { char *name; };
      void use(struct named *p) {}
      int main(void) {
        use(&(struct named){(char[]){"ann"}}), use(0), use(&(struct named){0});
        use(&(struct named){(char[]){""}});
      }
    ]])
    local script = { "--lua", 'hp.on("sample", function(s) print(s.fields.name) end)' }
    local event = { "-e", "uprobe:./app:use p->name" }
    expect.output("ann\nnil\nnil\n\n", box:record(event, script, "--", "./app"))
    expect.output("ann\nnil\nnil\n\n", box:hookperf("replay", script))
  end)

  describe("keep their sign under --filter:", function()
    for filter, kept in pairs {
      ["b < 0"] = "-4 -2",
      ["b >= -2 && b != 0 && b <= 100"] = "-2 3",
      ["b == -4 || b > 2 || b == 6 || b < -4"] = "-4 3",
      ["b & 8"] = "-4 -2",
      ["high < -2 || high == 3"] = "-4 3",
    } do
      it(filter .. " #oldest", function()
        build({ "gcc", "-O2" }, [[
          struct flags { int a : 5, b : 3; }; struct pair { int low, high; };
          __attribute__((noipa)) void use(struct flags *p, struct pair pair) {}
          int main(void) {
            for (int i = 0; i < 4; i++) {
              int n = (int[]){-4, -2, 0, 3}[i];
              use(&(struct flags){-1, n}, (struct pair){-1, n});
            }
          }
        ]])
        local event = { "-e", "uprobe:./app:use p->b pair.high", "--filter", filter }
        local result = box:record(event, support.lister "b", "--", "./app")
        expect.output("uprobe:use " .. kept .. "\n", result)
      end)
    end
  end)

  it("hide a base's member, and find one in a virtual base", function()
    build({ "g++" }, [[
      struct Root { int id = 7; }; struct Base : virtual Root { int size = 1; };
      struct Derived : Base { int size = 2; }; struct Last : Derived { long pad[3]; };
      void use(Derived *d) {}
      int main() { Last last; use(&last); }
    ]])
    expect.output("2\t1\t7\n", traced "d.size, d['Base::size'], d.id")
    expect.output("2\t1\n", recorded("d->size hidden=d->Base::size", "size hidden"))
    expect.refusal(recorded("d->id", "id"), "virtual base", "kernel hook")
  end)

  it("that a file only declares are those of the same namespace", function()
    build({ "g++", "-O2" },
      [[namespace net { struct Config; } volatile long sink;
        void use(net::Config *c) { sink = (long)c; }]],
      "struct Config { int timeout; } unrelated;",
      "namespace net { namespace { struct Config { int timeout; } own; } void *kept = &own; }",
      [[namespace net { struct Config { int retries, timeout; } config{3, 42}; }
        void use(net::Config *); int main() { use(&net::config); }]])
    expect.output("42\n", recorded("c->timeout", "timeout"))
  end)

  it("that a file only declares are refused where C files differ about them", function()
    build({ "gcc" }, "struct node; void use(struct node *n) {}",
      "struct node { int key, size; } other;",
      "struct node { int size; } node = {5}; void use(struct node *); int main() { use(&node); }")
    expect.refusal(recorded("n->size", "size"), "define it in different ways")
    expect.refusal(traced "n.size", "define it in different ways")
  end)

  it("are found by their tag, though an earlier file has such a typedef", function()
    build({ "gcc" }, "typedef long node; node other; void use(void *n) {}",
      "struct node { int key, size; } node = {4, 5}; void use(void *); int main() { use(&node); }")
    expect.output("5\n", traced "hp.cast('struct node', n).size")
    expect.output("typedef long int node;\n", box:hookperf("list", "types", "node", "./app"))
  end)

  it("that are pointers to members take their registers", function()
    build({ "g++" }, [[
      struct C { int x; void m() {} };
      void use(void (C::*method)(), int a, int C::*member, int b, decltype(nullptr), int c) {}
      int main() { use(&C::m, 1, &C::x, 2, nullptr, 3); }
    ]])
    expect.output("1\t2\t3\n", traced "a, b, c")
  end)

  local PAIR = [[
    struct pair { long first, second; } pair = {1, 2};
    volatile long sink;
    __attribute__((noinline)) void use(int k, struct pair *p) { sink = k; sink = p->first; }
    int main(int count, char **words) { use(41 + count, &pair); }
  ]]

  it("are read from sections that zstd has compressed", function()
    build({ "gcc", "-O2" }, PAIR)
    expect.status(0, box:run("objcopy", "--compress-debug-sections=zstd", "app"))
    expect.output("42\t2\n", traced "k, p.second")
  end)

  for _, case in ipairs {
    { "gcc", "-gdwarf-4", "dwp" },
    { "gcc", "-gdwarf-5" },
    { "clang", "-gdwarf-4", "dwp" },
    { "clang", "-gdwarf-5" },
  } do
    for _, level in ipairs { "-O0", "-O2" } do
      it("are read from split DWARF: " .. table.concat(case, " ") .. " " .. level, function()
        local source =
          PAIR:gsub("__attribute__", "static %0"):gsub("sink = k;", "sink = rand(); %0")
        build({ case[1], case[2], level, "-gsplit-dwarf", "-c" }, "int rand(void);" .. source)
        expect.status(0, box:run("sh", "-c", "mv app part1.o && cc part1.o -o app"))
        if case[3] then
          needs.program(case[3])
          expect.status(0, box:run("sh", "-c", case[3] .. " -o app.dwp *.dwo && rm *.dwo"))
        end
        expect.output("42\n", traced "k")
      end)
    end
  end
end)
