--- The names that a line at the prompt sees: a script's top-level locals, its globals, and `hp`.
--- Once a top level has run, its locals live on only as upvalues, so that is where they are found.
local check = require "hookperf.base.check"
local hooks = require "hookperf.runtime.hooks"
local hp = require "hookperf"
local library = require "hookperf.runtime.library"
local scripts = require "hookperf.runtime.scripts"
local settings = require "hookperf.repl.settings"

---@alias hookperf.Locals table<string, { fn: function, index: integer }>

local scope = {}

-- A table with more entries than this is data, and is not searched for functions.
local ENTRIES_SEARCHED = 200

---@param script hookperf.Script
---@return hookperf.Locals
local function find_locals(script)
  local locals, queue, queued = {}, {}, {}
  local own_source = "@" .. (script.origin.source_path or script.path)
  local function consider(value, within_table)
    if type(value) == "function" and not queued[value] then
      queued[value] = true
      if debug.getinfo(value, "S").source == own_source then
        queue[#queue + 1] = value
      end
    elseif type(value) == "table" and not within_table then
      local key, member = next(value)
      for _ = 1, ENTRIES_SEARCHED do
        if rawequal(key, nil) then
          break
        end
        consider(member, true)
        key, member = next(value, key)
      end
    end
  end

  for _, hook in ipairs(hooks.all()) do
    if hook.script == script then
      consider(hook.fn)
      consider(hook.unit and hook.unit.key)
      consider(hook.unit and hook.unit.entry)
    end
  end
  consider(script.globals)
  -- Breadth first, so that of two locals with one name, the one nearer to a hook is meant.
  for _, fn in ipairs(queue) do
    for index = 1, debug.getinfo(fn, "u").nups do
      local name, value = debug.getupvalue(fn, index)
      locals[name] = locals[name] or { fn = fn, index = index }
      consider(value)
    end
  end
  return locals
end

---@param script hookperf.Script
---@return hookperf.Script script as it is now, after any reloads
---@return hookperf.Locals
local function present(script)
  script = scripts.latest(script)
  script.locals = script.locals or find_locals(script)
  return script, script.locals
end

--- The environment for one line. Functions that the line makes keep it, and follow reloads.
---@param chosen hookperf.Script
---@return table
function scope.globals(chosen)
  chosen.locals = nil
  return setmetatable({}, {
    __index = function(_, name)
      local script, locals = present(chosen)
      if locals[name] then
        return (select(2, debug.getupvalue(locals[name].fn, locals[name].index)))
      end
      local value = script.globals[name]
      return rawequal(value, nil) and name == "hp" and hp or value
    end,

    __newindex = function(_, name, value)
      local script, locals = present(chosen)
      local is_new = not locals[name] and rawequal(rawget(script.globals, name), nil)
      local command = scripts.running and scripts.running.point.name == "prompt"
        and settings.command_for(script, name)
      if command and is_new then
        check.fail("'%s' is an option, and no variable that hooks read; write `%s`", name, command)
      elseif command then
        local note = "note: that lasts until a reload; to change the option, write `%s`\n"
        io.stderr:write(note:format(command))
      end
      if locals[name] then
        debug.setupvalue(locals[name].fn, locals[name].index, value)
        -- A local that the script never assigns is a constant in compiled code.
        jit.flush()
        return
      elseif is_new and not rawequal(value, nil) then
        io.stderr:write(("note: '%s' is a new global in %s\n"):format(name, script.path))
      end
      script.globals[name] = value
    end,
  })
end

---@param chosen hookperf.Script
---@return table<string, any> names as keys
function scope.names(chosen)
  local script, locals = present(chosen)
  local names = { hp = true }
  for _, source in ipairs { locals, script.globals, library.common } do
    for name in next, source do
      names[name] = true
    end
  end
  return names
end

return scope
