local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

describe("capable", function()
  local box = sandbox.each(before_each, after_each)

  local function checks(settings)
    local samples = {}
    for i, check in ipairs { { 0, 0 }, { 21, -1 }, { 21, -1 }, { 21, 0 }, { 63, -1 } } do
      samples[i] = { pid = 7, uid = 5, comm = "sh", fields = { cap = check[1], ret = check[2] } }
    end
    local lines = support.rows((support.feed("capable", settings, samples)))
    return (table.concat(lines, ", "):gsub("7 5 sh ", ""))
  end

  it("names capabilities, and leaves out what it is asked to", function()
    local all = "CHOWN granted, SYS_ADMIN denied, SYS_ADMIN denied, SYS_ADMIN granted, 63 denied"
    assert.equal(all, checks())
    assert.equal("SYS_ADMIN denied, SYS_ADMIN denied, 63 denied", checks { denied = true })
    assert.equal(all:gsub("SYS_ADMIN denied, ", "", 1), checks { unique = true })
  end)

  it("sees a capability granted, and then denied #guest #oldest", function()
    needs.root()
    if box:hookperf("list", "events", "capability:cap_capable").status ~= 0 then
      needs.kprobes()
    end
    local work = "touch a; chown 1 a; setpriv --bounding-set=-chown chown 2 a; true"
    local lines = support.live(box, "capable", "--unique", "--", "sh", "-c", work)
    local answers = {}
    for _, line in ipairs(lines) do
      answers[#answers + 1] = line:match "^%d+ 0 chown CHOWN (.*)"
    end
    assert.same({ "granted", "denied" }, answers)
  end)
end)
