-- Headless Chromium, driven with real input events over the DevTools protocol on two pipes.
local dkjson = require "dkjson"
local shell = require "spec.support.shell"

local FLAGS = {
  "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
  "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe",
  "--user-data-dir=chromium",
}

local Browser = {}
Browser.__index = Browser

function Browser:receive()
  local bytes = {}
  repeat
    bytes[#bytes + 1] = assert(self.answers:read(1), "Chromium has ended")
  until bytes[#bytes] == "\0"
  local message = dkjson.decode(table.concat(bytes, "", 1, #bytes - 1))
  local is_error = message.method == "Log.entryAdded" and message.params.entry.level == "error"
  if is_error or message.method == "Runtime.exceptionThrown" then
    table.insert(self.complaints, dkjson.encode(message.params))
  end
  return message
end

function Browser:call(method, params)
  self.id = self.id + 1
  local request = { id = self.id, method = method, params = params, sessionId = self.session }
  self.requests:write(dkjson.encode(request), "\0")
  self.requests:flush()
  local message
  repeat
    message = self:receive()
  until message.id == self.id
  return assert(message.result, dkjson.encode(message))
end

-- The value of a JavaScript expression, once the page has drawn what it had to.
function Browser:evaluate(expression)
  local settled = "new Promise(go => requestAnimationFrame(() => setTimeout(go))).then(() => %s)"
  local params = { expression = settled:format(expression), awaitPromise = true }
  params.returnByValue = true
  local answer = self:call("Runtime.evaluate", params)
  assert(not answer.exceptionDetails, dkjson.encode(answer))
  return answer.result.value
end

function Browser:visit(url)
  local is_there = "location.protocol === %q && document.readyState === 'complete'"
  self:call("Page.navigate", { url = url })
  shell.wait_until(function() return self:evaluate(is_there:format(url:match "^%l+:")) end, url)
end

function Browser:text(id)
  return self:evaluate(("document.getElementById('%s').textContent"):format(id))
end

function Browser:resize(width, height)
  local size = { width = width, height = height, deviceScaleFactor = 1, mobile = false }
  self:call("Emulation.setDeviceMetricsOverride", size)
end

function Browser:point(x, y)
  self:call("Input.dispatchMouseEvent", { type = "mouseMoved", x = x, y = y })
end

function Browser:click(x, y)
  for _, type in ipairs { "mousePressed", "mouseReleased" } do
    local event = { type = type, x = x, y = y, button = "left", clickCount = 1 }
    self:call("Input.dispatchMouseEvent", event)
  end
end

function Browser:drag(from_x, to_x, y)
  for i, type in ipairs { "mousePressed", "mouseMoved", "mouseReleased" } do
    local event = { type = type, x = i == 1 and from_x or to_x, y = y, button = "left" }
    self:call("Input.dispatchMouseEvent", event)
  end
end

-- Chromium itself acts on a key only if it has its code.
local CODES = { Tab = 9, Enter = 13, [" "] = 32 }

-- A key may start with "Shift+".
function Browser:press(...)
  for _, name in ipairs { ... } do
    local key, shifts = name:gsub("^Shift%+", "")
    local event = { key = key, modifiers = 8 * shifts, windowsVirtualKeyCode = CODES[key] }
    event.type, event.text = "keyDown", key == "Enter" and "\r" or key:match "^.$"
    self:call("Input.dispatchKeyEvent", event)
    if key == " " then
      event.type = "keyUp"
      self:call("Input.dispatchKeyEvent", event)
    end
  end
end

function Browser:set_scheme(scheme)
  local features = { { name = "prefers-color-scheme", value = scheme } }
  self:call("Emulation.setEmulatedMedia", { features = features })
end

function Browser:type(text)
  for key in text:gmatch "." do
    self:press(key)
  end
end

function Browser:screenshot(path)
  local encoded = self:call("Page.captureScreenshot").data
  shell.write(path, shell.output({ "base64", "-d" }, { stdin = encoded }))
end

function Browser:close()
  self.requests:close()
  self.process:wait()
  self.answers:close()
end

-- Its pipes and its profile go in the sandbox.
function Browser:start(box)
  shell.output { "mkfifo", box:path "requests", box:path "answers" }
  local as_root = shell.output { "id", "-u" } == "0\n" and { "--no-sandbox" } or {}
  local launcher = { "timeout", 300, "sh", "-c", 'exec "$@" 3<requests 4>answers', "-" }
  self.id, self.complaints = 0, {}
  self.process = box:spawn(launcher, "chromium", FLAGS, as_root)
  -- "e" keeps the pipes from the programs that a spec runs, so that closing them ends Chromium.
  self.requests = assert(io.open(box:path "requests", "we"))
  self.answers = assert(io.open(box:path "answers", "re"))

  local target = self:call("Target.createTarget", { url = "about:blank" })
  target.flatten = true
  self.session = self:call("Target.attachToTarget", target).sessionId
  for _, domain in ipairs { "Runtime", "Log", "Page" } do
    self:call(domain .. ".enable")
  end
end

return Browser
