--- Runs top levels: at the start, and later for the prompt's .load and .reload.
local arguments = require "hookperf.runtime.arguments"
local calls = require "hookperf.runtime.calls"
local environment = require "hookperf.loader.environment"
local ffi = require "ffi"
local hooks = require "hookperf.runtime.hooks"
local library = require "hookperf.runtime.library"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local scripts = require "hookperf.runtime.scripts"
local traceback = require "hookperf.runtime.traceback"

local C = native.C

local loader = {}

---@param path string
---@param dir string
---@param origin hookperf.Origin
---@return hookperf.Script
local function new(path, dir, origin)
  local script = { path = path, dir = dir, origin = origin, state = {}, options = {}, held = {} }
  script.module_files = {}
  script.globals = environment.new(script)
  return script
end

--- The Lua in a BPF object runs once that is loaded, and finds it in `...`.
---@param object string
---@param chunk function
---@return function
local function after_loading(object, chunk)
  return function() chunk(require("hookperf").bpf.load(object)) end
end

---@param script hookperf.Script
---@return string? problem
function loader.run(script)
  local origin = script.origin
  local path = origin.source_path or script.path
  local chunk, problem = environment.compile(origin.source, path, script.globals)
  if not chunk then
    return "the script does not load: " .. problem
  end
  calls.allow_long_call()
  script.is_loading = true
  local ok, result = calls.protect {
    point = { name = "top level", hooks = {}, named = {} },
    script = script,
    fn = function()
      (origin.object and after_loading(origin.object, chunk) or chunk)()
      if script.after_top_level then
        script.after_top_level()
      end
    end,
    label = "the top level of " .. script.path,
    client = origin.client,
  }
  script.is_loading, script.after_top_level = false, nil
  library.note_replacements(script)
  local thrown = not ok and calls.diagnose(result)
  if not thrown then
    return nil
  end
  local frames = #thrown.frames > 1 and traceback.format(thrown) or ""
  return ("%s: %s%s"):format(thrown.place or script.path, thrown.message, frames)
end

--- Runs a script that is part of hookperf, and that the prompt does not list.
---@param path string among the embedded files
---@return true? ok
---@return string? problem
function loader.run_embedded(path)
  local source = assert(native.string(C.hp_embedded_text(path)))
  local script = new(path:match "/(.*)", path:match "(.*)/", { source = source })
  local running = scripts.running
  scripts.running = { script = script } ---@diagnostic disable-line: missing-fields
  local chunk, problem = environment.compile(source, script.path, script.globals)
  local ok = chunk and chunk() == nil
  scripts.running = running
  return ok or nil, problem
end

--- A script with nothing in it, for a prompt that has no other to run lines in.
---@param path string
---@return hookperf.Script
function loader.blank(path)
  local script = new(path, ".", { source = "", is_inline = true })
  table.insert(scripts.all, script)
  return script
end

---@param text string a path or the name of a shipped tool; or code, if `is_inline`
---@param is_inline boolean?
---@return hookperf.Script? script
---@return string? problem
function loader.read(text, is_inline)
  local found = C.hp_script_read(text, is_inline or false)
  if found == nil then
    return nil, native.failure()
  end
  local script = new(ffi.string(found.path), ffi.string(found.directory), {
    source = ffi.string(found.source, found.size),
    file = native.string(found.file),
    name = not is_inline and not text:find "[/.]" and text or nil,
    is_inline = is_inline,
    object = native.string(found.object),
    source_path = native.string(found.source_path),
  })
  C.hp_script_free(found)
  return script
end

--- Runs a top level beside `old`, whose hooks give way only if it succeeds.
---@param script hookperf.Script
---@param old hookperf.Script?
---@return string? problem
local function run_beside(script, old)
  script.staged, script.predecessor = {}, old
  local problem = loader.run(script)
    or options.find_unknown({ script }, script.origin.settings or {})
  if problem then
    scripts.release(script, old)
  else
    hooks.swap(old, script)
    scripts.release(old, script)
  end
  script.staged, script.predecessor = nil, nil
  return problem
end

--- Adds a script to a run that has begun. Its own `record_start` hooks are called at once.
---@param script hookperf.Script
---@param client integer where its hooks print
---@return string? problem
function loader.run_late(script, client)
  script.origin.client = client
  local problem = run_beside(script, nil)
  if problem then
    return problem
  end
  table.insert(scripts.all, script)
  for _, hook in ipairs(hooks.points.record_start.hooks) do
    if hook.script == script and hook.live then
      calls.call(hook, arguments.run())
    end
  end
  return nil
end

--- Takes a script out of the run, with its hooks and what it has opened.
---@param script hookperf.Script
function loader.unload(script)
  hooks.remove_script(script)
  scripts.release(script, nil)
  for i = #scripts.all, 1, -1 do
    if scripts.all[i] == script then
      table.remove(scripts.all, i)
    end
  end
  script.is_unloaded = true
end

--- Runs the top level again, from the file as it is now, and swaps the script's hooks.
---@param old hookperf.Script
---@param how { settings: hookperf.Settings?, keeps_text: boolean? }? other options; no new file
---@return string? problem
function loader.reload(old, how)
  local origin, earlier = old.origin, old.origin.settings
  local source = origin.source
  how = how or {}
  if origin.object then
    return "the Lua in a BPF object cannot be reloaded; keep it in a script of its own"
  elseif origin.file and not how.keeps_text then
    local present, problem = loader.read(origin.file)
    if not present then
      return problem
    end
    origin.source = present.origin.source
  end
  local script = new(old.path, old.dir, origin)
  script.state, origin.settings = old.state, how.settings or earlier
  local problem = run_beside(script, old)
  if problem then
    origin.source, origin.settings = source, earlier
    return problem
  end
  for i, other in ipairs(scripts.all) do
    scripts.all[i] = other == old and script or other
  end
  old.successor, old.globals, old.locals = script, nil, nil
  return nil
end

return loader
