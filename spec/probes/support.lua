-- What the specs of probes, filters and attaching share.
local expect = require "spec.support.expect"
local sandbox = require "spec.support.sandbox"
local shell = require "spec.support.shell"

local support = {}

support.source = sandbox.root .. "/spec/workloads/probed.c"

-- A uprobe belongs to a file, so each spec probes a copy that nothing else runs.
function support.install(box, name)
  shell.output { "cp", sandbox.workload "probed", box:path(name or "probed") }
end

-- The verbs of spec/workloads/probed.c, as the command of a recording.
function support.probed(...)
  return { "--", "./probed", ... }
end

-- A script that prints each sample's event and the fields of those names.
function support.printer(names)
  return { "--lua", ([[
    hp.on("sample", function(s)
      local values = {}
      for name in (%q):gmatch "%%S+" do values[#values + 1] = s.fields[name] end
      print(s.event, unpack(values))
    end)
  ]]):format(names) }
end

-- The output of a successful run, with spaces for tabs.
function support.printed(result)
  return (expect.status(0, result).stdout:gsub("\t", " "))
end

-- A script that prints a line for each event that has samples: its name and the values of `field`.
function support.lister(field)
  return { "--lua", ([[
    local values = {}
    hp.on("sample", function(s)
      values[s.event] = (values[s.event] or s.event) .. " " .. tostring(s.fields[%q])
    end)
    hp.on("record_end", function()
      local lines = {}
      for _, line in pairs(values) do lines[#lines + 1] = line .. "\n" end
      table.sort(lines)
      io.write(table.concat(lines))
    end)
  ]]):format(field) }
end

-- The count and the shortest time, in nanoseconds, in the report of funclatency.
function support.latency(result)
  local stdout = expect.status(0, result).stdout
  local calls, least, unit = stdout:match "max\n.- (%d+) +[%d.]+ %S+ +([%d.]+) (%S+)"
  return tonumber(calls), least and least * (({ ns = 1, ms = 1e6, s = 1e9 })[unit] or 1e3)
end

-- What each function of spec/workloads/returning.cc returns, as `lister` shows it.
support.RETURNS = {
  parse = "31 1 1 32 2 2 34 4 4 35 5 5",
  forward = "31 32 34 35",
  admit = "7 8 8 7",
  to_library = "1 0 1 0 1 0",
  leap = "1 2 4 5",
  choose = "11 8 10 320 66",
}

-- `code` may call add(slot, amount), which gives the new total in the map `slots`.
function support.write_bpf(box, name, code)
  box:write(name, [[
    #include <linux/bpf.h>
    #include <linux/ptrace.h>
    #include <bpf/bpf_helpers.h>
    #include <bpf/bpf_tracing.h>
    char LICENSE[] SEC("license") = "GPL";
    struct {
      __uint(type, BPF_MAP_TYPE_ARRAY);
      __uint(max_entries, 8);
      __type(key, __u32);
      __type(value, __s64);
    } slots SEC(".maps");
    static __noinline __s64 add(__u32 slot, __s64 amount) {
      __s64 *value = bpf_map_lookup_elem(&slots, &slot);
      if (!value) return 0;
      __sync_fetch_and_add(value, amount);
      return *value;
    }
  ]] .. code)
  return name
end

-- A script that prints the first `count` entries of the map `slots` at the end.
function support.slots(count)
  return { "--lua", ([[
    hp.on("record_end", function()
      local values = {}
      for slot = 1, %d do values[slot] = hp.bpf.map("slots"):get(slot - 1) end
      print(unpack(values))
    end)
  ]]):format(count) }
end

local function count_defined(text)
  local count = 0
  for line in shell.read("/sys/kernel/tracing/dynamic_events"):gmatch "[^\n]+" do
    count = count + (line:find(text, 1, true) and 1 or 0)
  end
  return count
end

-- The dynamic events whose definitions hold `text`. The kernel lists by position, so one of another
-- spec that goes during a reading can hide the next.
function support.defined(text)
  return math.max(count_defined(text), count_defined(text), count_defined(text))
end

return support
