--- The program that `hookperf test` gives to luajit. `busted --lua=luajit` would do, but that
--- passes its arguments through a shell, unquoted.
local found, runner = pcall(require, "busted.runner")
if not found then
  local remedy = "run `apt install lua-busted`, or `luarocks --lua-version=5.1 install busted`"
  local cause = tostring(runner):match "[^\n]*":gsub(":$", "")
  io.stderr:write(("hookperf: LuaJIT cannot load busted (%s); %s\n"):format(cause, remedy))
  os.exit(125)
end

table.insert(arg, 1, "--ignore-lua")
runner { standalone = false }
