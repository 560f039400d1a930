-- A flame graph, as one HTML file with zoom, search and a table of functions
--
--   hookperf flamegraph -- COMMAND
--   hookperf flamegraph --wall -p PID --duration 10s
--   hookperf flamegraph -i perf.data
--   hookperf record -s flamegraph -- COMMAND    # keeps perf.data too
--
-- It takes the events and the rate that you choose with -e and -F. SIGUSR1 draws what has been
-- recorded so far.
local hp = require "hookperf"
local profile = require "hookperf.profile"

local path = hp.option("output", "flamegraph.html", "the file to write; - is stdout")
local title = hp.option("title", "Flame graph", "the heading of the page")
local most = hp.option("most_stacks", 100000, "merge rarer ones", { min = 1, max = 1e9 })
local has_source = hp.option("source", false, "put the text of the sampled lines in the page")

-- Threads past these go by their name alone, so that a run which keeps starting them stays small.
local MOST_THREADS = 256
local threads, thread_count = {}, 0

---@param who profile.Who
---@return integer?
local function identify(who)
  local tid = who.tid or 0
  if not threads[tid] and tid ~= 0 and thread_count < MOST_THREADS then
    threads[tid], thread_count = tid, thread_count + 1
  end
  return threads[tid]
end

local file = assert(hp.output(path, { required = true }))
local profiles = profile.collect { identify = identify, has_times = true }

if path:find "%.svg$" then
  hp.notice "the flame graph is an HTML page, not SVG; a browser needs its name to end in .html"
end

profile.on_report(function()
  local about = { title = title, counted = "sample", has_source = has_source }
  if #profiles > 0 and not profile.flame_graph(file, about, profiles, most) then
    hp.notice("the rarest stacks are merged; to draw them, raise --most-stacks above %d", most)
  end
end, file)
