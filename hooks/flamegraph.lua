-- A flame graph, as one HTML file with zoom and search
--
--   hookperf record -s flamegraph -- COMMAND
--   hookperf replay -s flamegraph -i perf.data
--
-- It takes the events and the rate that you choose with -e and -F. Stacks follow frame pointers;
-- for code that was built without them, add --call-graph dwarf.
local flame = require "shelf.flame"
local hp = require "hookperf"
local output = require "shelf.output"
local profile = require "shelf.profile"

local path = hp.option("output", "flamegraph.html", "the file to write; - is stdout")
local title = hp.option("title", "Flame graph", "the heading of the page")

local file = assert(output.file(path))
local profiles = profile.collect()

hp.on("record_end", function()
  if #profiles > 0 then
    flame.write(file, { title = title, counted = "sample" }, profiles)
  end
end)
