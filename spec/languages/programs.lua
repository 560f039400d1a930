-- Compiles the programs that these specs record, each once for a given compiler and source.
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local programs = {}

-- As -fuse-ld names them.
programs.LINKERS = { "bfd", "gold", "lld", "mold" }

local SOURCES = sandbox.root .. "/spec/languages/programs/"
local CACHE = (os.getenv "HOOKPERF_SPEC_CACHE" or sandbox.build .. "/spec-cache") .. "/programs/"

local versions = {}

local function version_of(compiler)
  if not versions[compiler] then
    needs.program(compiler)
    local is_go = compiler:match "[^/]*$" == "go"
    versions[compiler] = shell.output { compiler, is_go and "version" or "--version" }
  end
  return versions[compiler]
end

-- The path of the program that `COMMAND -o PROGRAM FILE` makes, as in
-- `programs.build("go build", "server.go")`. COMMAND is a list of words, or text to split at its
-- spaces. FILE is in spec/languages/programs, unless its `text` is given.
function programs.build(command, file, text)
  local words = command
  if type(command) == "string" then
    words = {}
    for word in command:gmatch "%S+" do
      words[#words + 1] = word
    end
  end
  text = text or assert(shell.read(SOURCES .. file), "there is no " .. SOURCES .. file)

  local recipe = table.concat({ version_of(words[1]), shell.quote(words), file, text }, "\n")
  local dir = CACHE .. shell.output({ "sha1sum" }, { stdin = recipe }):match "%x+"
  local program = dir .. "/" .. file:match "^[^.]+"
  if not shell.exists(program) then
    -- Another spec file may be building the same program, so files appear whole or not at all.
    shell.output { "mkdir", "-p", dir }
    local draft = shell.output({ "mktemp", "-p", dir }):match "[^\n]+"
    assert(os.rename(shell.write(draft, text), dir .. "/" .. file))
    local env = { GOCACHE = CACHE .. "go", GOFLAGS = "-buildvcs=false" }
    shell.output(shell.words(words, "-o", draft, file), { cwd = dir, env = env })
    assert(os.rename(draft, program))
  end
  return program
end

-- Builds as above, and copies the program into the sandbox under the name of FILE less its ending.
-- A uprobe belongs to a file, so each spec needs a copy that nothing else runs. Returns "./NAME".
function programs.install(box, command, file, text)
  local program = programs.build(command, file, text)
  shell.output { "cp", "--remove-destination", program, box.dir }
  return "./" .. program:match "[^/]+$"
end

return programs
