-- What it takes to run Debian's PostgreSQL in a spec's directory.
local needs = require "spec.support.needs"
local shell = require "spec.support.shell"

local postgres = {}

postgres.AS_NOBODY = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }

-- The words that put its programs on the path.
function postgres.on_path(box)
  needs.root()
  local installed = box:run("sh", "-c", "ls -d /usr/lib/postgresql/*/bin/postgres").stdout
  local directory = installed:match "([^\n]*)/postgres\n$" or needs.skip "needs PostgreSQL"
  shell.output { "chown", "65534", box.dir }
  return { "env", "PATH=" .. directory .. ":" .. os.getenv "PATH" }
end

return postgres
