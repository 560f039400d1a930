--- The ways in which kernel code can lose something, apart from a full store. Programs count each.
local losses = {}

--- What is lost, and why, with the remedy.
---@type table<string, [string, string]>
losses.causes = {
  dropped_calls = {
    "call",
    "the buffer for calls from kernel hooks was full; make fewer, or enlarge it with -m",
  },
  unsent_stacks = {
    "stack",
    "the buffer for new stacks from kernel hooks was full, so stack_id was nil; enlarge it with -m",
  },
  unsent_rides = {
    "stack",
    "the buffer for unwound stacks was full, so their samples lack callers; enlarge it with -m",
  },
  untaken_stacks = {
    "stack",
    "the kernel was taking another on that CPU, so stack_id was nil; record the event instead",
  },
  crowded_runs = {
    "event",
    "too many runs of kernel hooks were under way on one CPU; hook fewer events at once",
  },
  busy_maps = {
    "update",
    "the kernel could not change a map just then; give the map a `size`, or hook fewer events",
  },
  chained_spans = {
    "call",
    "a function was called again by its own tail calls, and hp.span follows only the last of "
      .. "such a chain; give it `record = true`",
  },
  unset_trampolines = {
    "call",
    "the kernel follows only 64 nested calls that end in a jump through a pointer; build the "
      .. "program with -fno-optimize-sibling-calls",
  },
  restarted_spans = {
    "span",
    "another began in the same thread or with the same key, before the end came; if they nest or "
      .. "overlap, tell them apart with `key`",
  },
  unfound_globals = {
    "read",
    "the process has too many mappings to search for a library, so hp.global was nil; take the "
      .. "address from an argument of a probe",
  },
  unread_strings = {
    "string",
    "the pointer was bad or its page was not in memory, so the string was nil; read it at the "
      .. "call's return, with hp.span or in a one-liner that reads retval",
  },
  unsaved_arrows = {
    "span",
    "too many had begun and not ended; pass over those that never end with `entry`",
  },
  unreadable_calls = {
    "call",
    "they were inlined, and an argument that the hook reads was optimized away there; do without "
      .. "it, or build with -fno-inline",
  },
  unsaved_spans = {
    "call",
    "too many were under way at once for hp.span to follow the newer ones; follow fewer functions "
      .. "in one span, or give it `record = true`",
  },
}

--- Of those, the ones after which the hook has not run, so that a saved file lacks an event too.
losses.is_missed = {
  crowded_runs = true,
  chained_spans = true,
  unset_trampolines = true,
  restarted_spans = true,
  unsaved_arrows = true,
  unreadable_calls = true,
  unsaved_spans = true,
}

--- Why an event is missing from the file, or a part of it. The live run has had all of it.
---@type table<string, string>
losses.of_saving = {
  unsaved_events = "they came faster than they could be written, so a replay lacks them; hook "
    .. "fewer, or enlarge the buffer with -m",
  overlong_events = "they read more than 23 KiB, and a replay has nil for the rest; give hp.str "
    .. "and hp.bytes a smaller max, or end the loops sooner",
  oversized_hooks = "their hook is too large for the kernel once it saves what it reads, so a "
    .. "replay lacks them; split the hook",
}

---@type table<string, hookperf.Global>
losses.counters = {}
for _, causes in ipairs { losses.causes, losses.of_saving } do
  for name in pairs(causes) do
    losses.counters[name] = { name = name }
  end
end

return losses
