--- `hookperf trace`: makes a kernel hook of each piece of code. docs/one-liners.md is its manual.
local check = require "hookperf.base.check"
local copy_of = require "hookperf.base.copy_of"
local deferring = require "hookperf.trace.deferring"
local hp = require "hookperf"
local names = require "hookperf.kernel.common.event_names"
local native = require "hookperf.runtime.native"
local options = require "hookperf.runtime.options"
local registry = require "hookperf.kernel.common.registry"
local report = require "hookperf.report"
local rewrite = require "hookperf.trace.rewrite"
local scripts = require "hookperf.runtime.scripts"

local MANUAL = [[
-- Ask the kernel a question, in one line of Lua
--
--   hookperf trace EVENT [CODE] [EVENT CODE]... [-p PID | -i FILE | -- COMMAND]
--
--   hookperf trace syscalls:sys_enter_openat 'print(comm, str(filename))'
--   hookperf trace 'syscalls:sys_enter_*' 'count(event)' -- make
--   hookperf trace syscalls:sys_enter_read 'hist(duration, comm)'
--   hookperf trace uprobe:libc:malloc 'if arg1 > 65536 then sum(arg1, stack) end' -p 1234
--
-- The code runs in the kernel at each event. Without code, each event is printed with its fields.
--
--   Names          event, time, pid, tid, ppid, uid, cpu, comm, ip, task, and the event's fields,
--                  which `hookperf list events -v EVENT` shows. fields.pid is the field
--   Stacks         stack, and its halves ustack and kstack
--   On an entry    duration and retval, which make the code run at the call's return
--   On 'A -> B'    duration, and the fields of both. The code runs at each B after an A
--   Aggregations   count(key...), sum(value, key...), and like sum: hist, summary, percentiles
--   Functions      print, str(pointer), bytes(pointer, length), cast(type, pointer), path(file),
--                  signed(x, bits), unsigned(x, bits), global(name), has_member(type, member),
--                  container_of(pointer, type, member), gid(), cgroup(), math.*, bit.*
]]

local MEMBER_NAMES = "event time pid tid ppid uid cpu comm ip task fields"
local MEMBERS = { stack = "stack_id", ustack = "user_stack_id", kstack = "kernel_stack_id" }
for name in MEMBER_NAMES:gmatch "%S+" do
  MEMBERS[name] = name
end

---@param path string from `s`
---@param chunk_name string
---@return function accessor kernel code that names it gets what it returns
local function accessor_of(path, chunk_name)
  local source = ("return function(s) return s.%s end"):format(path)
  local accessor = assert(loadstring(source, chunk_name))()
  registry.accessors[accessor] = true
  return accessor
end

--- The globals of a piece of code. A bare name stands for a member of `s`, or else a field.
---@param chunk_name string
---@param piece hookperf.Piece
---@param result_name string the field that `retval` stands for
---@param kept table<string, true> the members that are to come from `s.entry`
---@return table
local function environment_of(chunk_name, piece, result_name, kept)
  return setmetatable(copy_of(piece.globals), {
    __index = function(own, name)
      local member = MEMBERS[name] or name == "duration" and piece.is_span and name
      local path = member or ("fields." .. (name == "retval" and result_name or name))
      own[name] = accessor_of(kept[name] and "entry." .. name or path, chunk_name)
      return own[name]
    end,
  })
end

--- --save keeps the samples too, which perf and the other tools can read.
---@param spec string
---@param has_stacks boolean?
local function save(spec, has_stacks)
  if native.has_kernel and native.info.wants_file and not scripts.current().origin.client then
    native.shared.blanks_copies = true
    hp.event(spec, { call_graph = has_stacks and "fp" or nil })
  end
end

---@param spec string
---@param code string
---@param chunk_name string
---@param size integer?
---@return hookperf.Aggregation[]
local function add_hook(spec, code, chunk_name, size)
  local finding = code:find "[\27\194\226]" and require("hookperf.base.pasted").find(code)
  if finding then
    check.fail("in the code `%s`, %s", code, finding)
  end
  local from, to = names.split(spec)
  local ends = to or names.exit_of(spec)
  local piece = rewrite(code, {
    globals = scripts.current().globals,
    accessor = function(member) return accessor_of(member, chunk_name) end,
    event = spec,
    size = size,
    end_kind = to and "event" or ends and "return",
  })
  native.shared.mentions_cgroups = native.shared.mentions_cgroups or piece.words.cgroup ~= nil
  local result_name = spec:find "syscalls:sys_exit" and "ret" or "retval"
  local chunk, problem = load("return function() " .. piece.text .. "\nend", chunk_name, "t")
  if not chunk then
    local advice = code:find "^[%w_-]+:[%w_*:./]+$"
      and "; to trace several events, put commas between them"
    check.fail(
      "the code `%s` is not Lua: %s%s",
      code,
      tostring(problem):match "%d: (.*)",
      advice or ""
    )
  end
  ---@cast chunk function
  local function function_with(kept)
    return setfenv(chunk, environment_of(chunk_name, piece, result_name, kept))()
  end
  local has_stacks = piece.names.stack or piece.names.ustack or piece.names.kstack
  if ends and piece.is_span then
    save(ends)
    hp.span(spec, function_with {}, { stack = has_stacks })
  elseif piece.reads_text and deferring.is_possible(spec) then
    deferring.add_hooks(spec, function_with {}, function_with(deferring.KEPT), has_stacks)
  else
    hp.kernel(spec, function_with {})
  end
  save(from or spec, has_stacks)
  return piece.aggregations
end

--- Each report stands under the time at which its interval ended.
---@param seconds number
---@param aggregations hookperf.Aggregation[]
---@param as_json boolean whose lines have a time of their own
local function report_every(seconds, aggregations, as_json)
  local gap = as_json and "" or "\n"
  local function print_time()
    if not as_json then
      print(report.date(hp.now()))
    end
  end
  hp.every(seconds, function()
    local is_first = true
    for _, aggregation in ipairs(aggregations) do
      local drained = aggregation:drain()
      if #drained > 0 then
        if is_first then
          print_time()
        end
        print(tostring(drained) .. gap)
        is_first = false
      end
    end
  end)
  -- What the last interval has gathered is printed after this, as any aggregation is.
  hp.on("record_end", function()
    for _, aggregation in ipairs(aggregations) do
      if #aggregation:rows() > 0 then
        return print_time()
      end
    end
  end)
end

---@param operands string[]? events and their code; by default, those of the command line
return function(operands)
  local aggregations = {}
  operands = operands or options.operands
  local every = hp.option("every", nil, "print and empty the aggregations this often, as in 1s")
  local size = hp.option("size", nil, "how many keys each aggregation has room for")
  local as_json = hp.prints_json -- reading it is what makes a script take --json
  scripts.current().manual = MANUAL
  if native.info.describing then
    return
  elseif #operands == 0 then
    check.fail "name an event, as in `hookperf trace syscalls:sys_enter_openat`; see --help"
  end
  size = size and check.integer(tonumber(size) or size, 1, 2 ^ 27, "--size")
  for i = 1, #operands, 2 do
    local chunk_name = #operands > 2 and "=code " .. (i + 1) / 2 or "=code"
    local has_code = (operands[i + 1] or ""):find "%S"
    if not has_code and names.split(operands[i]) then
      add_hook(operands[i], "print(comm, tid, event, duration)", chunk_name)
    elseif not has_code then
      require("hookperf.trace.printing")(operands[i])
      save(operands[i])
    else
      for _, aggregation in ipairs(add_hook(operands[i], operands[i + 1], chunk_name, size)) do
        aggregations[#aggregations + 1] = aggregation
      end
    end
  end
  if every then
    local seconds = native.C.hp_parse_time(every)
    if seconds <= 0 then
      check.fail("--every: %s", native.failure())
    end
    report_every(seconds, aggregations, as_json)
  end
end
