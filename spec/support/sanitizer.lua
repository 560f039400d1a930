-- The reports that ASan and UBSan leave in the directory that tools/run-spec-file gives them.
local lfs = require "lfs"
local shell = require "spec.support.shell"

local sanitizer = {}

local DIRECTORY = os.getenv "HOOKPERF_SPEC_REPORTS"

-- The text of each report written since the last call.
function sanitizer.take_reports()
  local reports = {}
  if DIRECTORY then
    for name in lfs.dir(DIRECTORY) do
      if name:match "^report%." then
        local path = DIRECTORY .. "/" .. name
        reports[#reports + 1] = shell.read(path)
        os.remove(path)
      end
    end
  end
  return reports
end

return sanitizer
