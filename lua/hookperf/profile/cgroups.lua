--- The cgroup of each thread in a profile, by its path.
local hp = require "hookperf"
local int = require "hookperf.base.int"
local native = require "hookperf.runtime.native"
local report = require "hookperf.report"

local C, run, stream = native.C, native.run, native.stream

local cgroups = {}

local MOST_REMEMBERED = 10000

--- Has samples recorded with their cgroups, where the kernel can.
---@param has_waits boolean a wait is no sample, so it gets the cgroup of its thread's last one
---@return fun(who: profile.Who): string? path_of the sample that is being delivered, or a thread
function cgroups.follow(has_waits)
  local paths = report.memo(function(id)
    return id ~= 0 and hp.cgroup_path(id) or false
  end, { most = MOST_REMEMBERED })
  local function of_sample()
    local id = C.hp_sample_cgroup(run, stream.samples + stream.cursor, false)
    return paths[int.unsigned(id)] or nil
  end
  native.shared.mentions_cgroups = true
  if not has_waits then
    return of_sample
  end

  local by_tid = {}
  hp.on("sample", function(s) by_tid[s.tid or 0] = of_sample() end)
  hp.on("exit", function(task) by_tid[task.tid] = nil end)
  return function(who) return by_tid[who.tid or 0] end
end

return cgroups
