std = "luajit"
max_line_length = 100
codes = true
self = false -- a method need not use its object

include_files = { "**/*.lua", "*.rockspec", ".busted", ".luacheckrc" }
exclude_files = { "build" }

files["**/*_spec.lua"] = { std = "+busted" }
files["examples/writes_spec.lua"] = { max_line_length = 110 }
files["lua/hookperf/init.lua"] = { max_comment_line_length = 130 } -- an @overload cannot be folded
