-- `luarocks make` in a checkout. docs/install.md lists the libraries that it needs.
rockspec_format = "3.0"
package = "hookperf"
version = "0.1.0-1"
source = { url = "git+file://." }

description = {
  summary = "perf record with Lua inside",
  detailed = [[
    Records Linux perf events into an ordinary perf.data, and calls Lua hooks while it does. They
    read and write BPF maps, drop samples, take snapshots and print reports. The same script runs
    live, over a saved file, and under busted.
  ]],
  license = "MIT",
  labels = { "linux", "profiling", "bpf" },
}

supported_platforms = { "linux" }
-- The program links LuaJIT by itself; the modules go into the tree that LuaJIT searches.
dependencies = { "lua == 5.1" }

build = {
  type = "make",
  variables = { CFLAGS = "$(CFLAGS) -g" },
  install_variables = { PREFIX = "$(PREFIX)", BINDIR = "$(BINDIR)", LUADIR = "$(LUADIR)" },
  copy_directories = { "docs", "examples" },
}
