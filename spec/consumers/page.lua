-- The flame graph's page in Chromium, and what a spec reads from it.
local Browser = require "spec.consumers.browser"
local assert = require "luassert"
local needs = require "spec.support.needs"
local sandbox = require "spec.support.sandbox"
local support = require "spec.hooks.support"

local CANVAS, ROW = "document.getElementById('graph')", 18

local Page = setmetatable({}, Browser)
Page.__index = Page

-- Opens a file of the sandbox.
function Page:open(name)
  needs.program "chromium"
  if not self.process then
    self:start(self.home)
  end
  self:resize(1024, 600)
  self:set_scheme "light"
  self:visit "about:blank"
  self:visit("file://" .. self.box:path(name or "flamegraph.html"))
end

-- Opens the page that a tool draws of fed samples. Returns what the tool printed.
function Page:show(samples, tool, settings)
  settings = settings or {}
  settings.output = self.box:path "flamegraph.html"
  local printed = support.feed(tool or "flamegraph", settings, samples)
  self:open()
  return printed
end

-- Goes to a state, as a link does.
function Page:go(fragment)
  self:evaluate(("void (location.hash = %q)"):format(fragment))
end

function Page:back()
  self:evaluate "new Promise(go => (addEventListener('popstate', () => go()), history.back()))"
end

function Page:search(text)
  self:type("/" .. text)
  return self:text "matched"
end

function Page:area_of(selector)
  return self:evaluate(
    ("document.querySelector(%q).getBoundingClientRect().toJSON()"):format(selector))
end

-- The place on the screen that is `part` of the way across, in a row counted from the bottom.
function Page:place(part, depth)
  local area = self:evaluate(CANVAS .. ".getBoundingClientRect().toJSON()")
  return area.left + part * area.width, area.bottom - depth * ROW - 3, area
end

function Page:place_from_top(part, depth)
  local x, _, area = self:place(part, 0)
  return x, area.top + depth * ROW + 8
end

function Page:click_on(selector)
  local area = self:area_of(selector)
  self:click(area.x + area.width / 2, area.y + area.height / 2)
end

-- The text of the first cells in each row of a table.
function Page:rows_of(id, cells)
  local query = "[...document.querySelectorAll('#%s tr:has(td)')]"
    .. ".map(row => [...row.cells].slice(0, %d).map(cell => cell.textContent))"
  return self:evaluate(query:format(id, cells))
end

-- What the canvas writes when it is drawn again.
function Page:labels()
  return self:evaluate [[{
    const pen = document.getElementById('graph').getContext('2d'), written = [];
    pen.fillText = text => written.push(text);
    document.getElementById('view').onscroll();
    delete pen.fillText;
    return written;
  }]]
end

function Page:tip_at(part, depth)
  local x, y = self:place(part, depth)
  self:point(x, y)
  return self:text "tip"
end

function Page:color_at(part, depth)
  local x, y, area = self:place(part, depth)
  local pixel = "[..." .. CANVAS .. ".getContext('2d').getImageData(%d, %d, 1, 1).data]"
  local red, green, blue, alpha = unpack(self:evaluate(pixel:format(x - area.x, y - area.y)))
  local most, least = math.max(red, green, blue), math.min(red, green, blue)
  return alpha == 0 and "none" or most - least < 16 and "grey"
    or most == red and (least == green and blue > green + 30 and "purple"
      or green - blue > 0.7 * (red - blue) and "yellow" or "warm")
    or least == blue and "green" or least == green and red > green + 30 and "purple"
    or green < red + 20 and "lilac" or "blue"
end

function Page:choose(text)
  self:evaluate "document.getElementById('thread').focus()"
  self:type(text)
  self:evaluate "document.getElementById('thread').blur()"
end

-- Gives each spec a page and a sandbox. Those of a file share a browser, which is slow to start.
return function(before_each, after_each, setup, teardown)
  local page = setmetatable({}, Page)
  after_each(function()
    local complaints = page.complaints
    page.complaints = {}
    assert.same({}, complaints or {})
  end)
  page.box = sandbox.each(before_each, after_each)
  teardown(function()
    if page.process then
      page:close()
    end
  end)
  page.home = sandbox.each(setup, teardown)
  return page, page.box
end
