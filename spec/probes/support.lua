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

-- The dynamic events whose definitions hold `text`.
function support.defined(text)
  local count = 0
  for line in shell.read("/sys/kernel/tracing/dynamic_events"):gmatch "[^\n]+" do
    count = count + (line:find(text, 1, true) and 1 or 0)
  end
  return count
end

return support
