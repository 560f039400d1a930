--- Kernel probes, user probes and static probes, as the compiler sees them.
local bit = require "bit"
local check = require "hookperf.base.check"
local named_types = require "hookperf.kernel.common.named_types"
local typed_fields = require "hookperf.kernel.compiler.fields"
local types = require "hookperf.types"
local ffi = require "ffi"
local machine = require "hookperf.kernel.live.machine"
local native = require "hookperf.runtime.native"
local pointers = require "hookperf.kernel.compiler.pointers"
local sample = require "hookperf.kernel.compiler.sample"
local strings = require "hookperf.kernel.compiler.strings"
local tracepoints = require "hookperf.kernel.live.tracepoints"
local value = require "hookperf.kernel.compiler.value"

local C = native.C

local probes = {}

---@class hookperf.ProbeSite
---@field found any its `const struct hp_site *`
---@field event hookperf.KernelEvent

--- A register as it is at the site's own traps, though it may take a shortcut.
---@param code hookperf.Code
---@param site hookperf.ProbeSite
---@param offset integer
---@return hookperf.Word
local function read_register(code, site, offset)
  local word, shortcut = code:load { base = "context", offset = offset }, site.event.shortcut
  local is_ip = offset == machine.registers.ip
  if not shortcut or shortcut.is_link and not is_ip then
    return word
  elseif is_ip and (shortcut.entry or shortcut.is_link) then
    shortcut.drop(code.batch)
  elseif bit.band(shortcut.changed, bit.lshift(1, offset / 8)) ~= 0 then
    shortcut.drop(code.batch)
  elseif is_ip then
    return code:compute(word, "-", shortcut.distance)
  elseif offset == site.found.stack_pointer.base then
    return code:compute(word, "+", shortcut.stack_depth)
  end
  return word
end

---@param code hookperf.Code
---@param site hookperf.ProbeSite
---@param fetch any a `const struct hp_fetch *`
---@return hookperf.Word word for a string, its address
---@return hookperf.Word failure zero unless something on the way could not be read
local function follow(code, site, fetch)
  local function register(offset) return read_register(code, site, offset) end
  local word = fetch.base == C.HP_NO_REGISTER and fetch.constant or register(fetch.base)
  local failure = 0 ---@type hookperf.Word
  if fetch.base ~= C.HP_NO_REGISTER and fetch.constant ~= 0 then
    word = code:compute(word, "+", fetch.constant)
  end
  if fetch.index ~= C.HP_NO_REGISTER then
    word = code:compute(word, "+", code:compute(register(fetch.index), "*", fetch.scale))
  end
  for i = 1, fetch.loads do
    word = code:compute(word, "+", fetch.offsets[i - 1])
    local failed = 0 ---@type hookperf.Word
    if i < fetch.loads then
      word, failed = pointers.peek(code, word, 8)
    elseif not fetch.is_text then
      word, failed = pointers.peek(code, word, fetch.size, fetch.shift)
    end
    failure = code:compute(failure, "|", failed)
  end
  return word, failure
end

--- A struct that is passed by value may be spread over registers, so it has no address. Each of
--- its members is fetched by itself.
---@param code hookperf.Code
---@param site hookperf.ProbeSite
---@param plan fun(expression: string): any
---@param expression string
---@param ctype hookperf.CType?
---@return hookperf.Value
local function read(code, site, plan, expression, ctype)
  if ctype and ctype.kind == "struct" then
    return value.special(
      {
        get = function(inner, key)
          local member = ctype.members[value.key(key)]
            or inner:refuse(
              "'%s' has no member %s; its members are: %s",
              expression,
              check.describe(value.key(key)),
              check.names(ctype.members)
            )
          return read(inner, site, plan, expression .. "." .. value.key(key), member.type)
        end,
      },
      ("'%s' is a struct; name one of its members: %s"):format(
        expression,
        check.names(ctype.members)
      )
    )
  end
  local is_pointer = ctype and ctype.kind == "pointer"
  local fetch = plan(is_pointer and expression .. ":x64" or expression)
  if fetch == nil then
    code:refuse("%s", native.failure())
  end
  local word, failure = follow(code, site, fetch)
  if fetch.is_text then
    local address = code:choose(failure, "==", 0, word, 0)
    return strings.read_text(code, address, typed_fields.LONGEST_TEXT)
  end
  local bits = fetch.bits > 0 and fetch.bits or 8 * fetch.size
  word = code:compute(word, ">>", fetch.loads == 0 and fetch.shift or 0)
  local is_typed = ctype and types.is_word(ctype) and ctype.kind ~= "integer"
  local found =
    pointers.scalar(code, word, is_typed and ctype or { is_signed = fetch.is_signed }, bits)
  return value.if_so(code, found, failure, "==", 0)
end

--- What a call's entry and its return have in common. Go moves a goroutine's stack, and moves the
--- goroutine from thread to thread.
---@param site hookperf.ProbeSite
---@param code hookperf.Code
---@return hookperf.Word[]
local function pairing(site, code)
  local found = site.found
  local depth = code:compute(follow(code, site, found.stack_pointer), "+", found.stack_offset)
  if not found.has_goroutine then
    return { depth }
  end
  local process = code:compute(code:ask "get_current_pid_tgid", ">>", 32)
  return {
    code:compute(follow(code, site, found.stack_top), "-", depth),
    follow(code, site, found.goroutine),
    process,
  }
end

--- A call may be abandoned, and its entry has to go when its thread or process has. So its owner is
--- the kernel's id for that, and in the low half the id by which hookperf can ask after it.
---@param site any
---@param code hookperf.Code
---@return hookperf.Word
local function owner_of(site, code)
  local both = code:ask "get_current_pid_tgid"
  local kernel_id = code:narrow(both, 32, false, site.has_goroutine and 32 or 0)
  local own_id = sample.member(code, site.has_goroutine and "pid" or "tid").bits
  return code:compute(code:compute(kernel_id, "<<", 32), "|", own_id --[[@as hookperf.Word]])
end

---@param sites any a `struct hp_sites *`
---@param index integer
---@param verdict integer
---@return hookperf.KernelEvent
function probes.describe(sites, index, verdict)
  local site, fields = sites.items[index], {}
  local probe_site = { found = site }
  local is_in_kernel = site.kind == C.HP_SITE_KERNEL_PROBE
  for i = 0, site.variable_count - 1 do
    local variable = site.variables[i]
    local name = ffi.string(variable.name)
    local ctype = variable.type ~= nil and types.of(variable.type) or nil
    fields[name] = function(code)
      return read(code, probe_site, function(expression)
        local fetch = C.hp_site_fetch(sites, index, expression, variable.is_declared)
        code.event.lacks_argument = fetch == nil and site.is_inlined
        return fetch
      end, name, ctype)
    end
  end
  probe_site.event = tracepoints.event(site, {
    fields = fields,
    ip = function(code) return read_register(code, probe_site, machine.registers.ip) end,
    note = native.string(site.note),
    verdict = verdict,
    lacks_kernel_stack = not is_in_kernel,
    is_preemptible = not is_in_kernel,
    owner = not is_in_kernel and function(code) return owner_of(site, code) end or nil,
    pairing = function(code) return pairing(probe_site, code) end,
    is_frameless = site.is_frameless,
    find_type = not is_in_kernel and function(name)
      local own, problem = named_types.find(
        name,
        function(text) return C.hp_site_type(sites, index, text) end
      )
      own = own or machine.find_type(name)
      return own, not own and problem or nil
    end or nil,
  })
  return probe_site.event
end

return probes
