local expect = require "spec.support.expect"
local kernel = require "spec.kernel.support"
local needs = require "spec.support.needs"
local recipes = require "spec.support.recipes"
local sandbox = require "spec.support.sandbox"
local support = require "spec.testing.support"

local CHAIN = sandbox.workload "chain"

local WALK = [[
  hp.kernel("uprobe:CHAIN:visit", function(s)
    local node, total = s.fields.first, 0
    while node do
      total = total + node.number + node.square + node.state
      node = node.next
    end
    print(total)
  end)
]]

describe("a loop in kernel code", function()
  local box = sandbox.each(before_each, after_each)

  local function on_chain(source, ...)
    return kernel.printed(box, (source:gsub("CHAIN", CHAIN)), ...)
  end

  it("walks 1,000 nodes, and sends them as a list #guest #oldest #arm64 #preempt", function()
    local source = WALK
      .. [[
      local tell = hp.user(function(all, odd) print(#all, all[1000], #odd, odd[2].mask) end)
      hp.kernel("uprobe:CHAIN:visit", function(s)
        local link, numbers, odd = s.fields.first.link, {}, {}
        repeat
          local node = hp.container_of(link, "struct node", "link")
          numbers[#numbers + 1] = node.number
          if node.is_odd and #odd < 10 then odd[#odd + 1] = { mask = node.mask, comm = s.comm } end
          link = link.next
        until not link
        tell(numbers, odd)
      end)
    ]]
    assert.equal("334334666\n1000 1000 10 4\n", on_chain(source, CHAIN, 1000))
  end)

  it("has any number of branches, and loops and calls within it #guest #oldest #arm64", function()
    local body = [[
      local total = 0
      for i = 1, x do
        for j = i, i + 19 do total = total + weigh(j) end
        if s.comm:find("ep", 1, true) and s.fields.offset > 0 then total = total + 1 end
      end
      print(total)]]
    local head = "local function weigh(n) local w = 0 "
      .. ("if n % 7 == 3 then w = w + 2 end "):rep(20)
      .. "return w end"
    local total = 0
    for i = 1, 1024 do
      for j = i, i + 19 do
        total = total + (j % 7 == 3 and 40 or 0)
      end
    end
    assert.equal(total + 1024 .. "\n", kernel.everywhere(box, head, body, 1024))
  end)

  it("makes 65,536 turns, and one more is a fault #guest #oldest #arm64", function()
    local body = "local n = 0; while n < x do n = n + 1 end; print(n)"
    local printed, fault = kernel.everywhere(box, "", body, 65536, 65537, 1)
    assert.same(
      { "65536\n", "its loops have made 65536 turns in one run, which is the limit" },
      { printed, fault }
    )
  end)

  it("has the event and its stack, though it first asks for them inside #guest #oldest", function()
    local source = [[
      local stacks = hp.sum()
      hp.kernel("cpu-clock/period=1000000/", function(s)
        for i = 1, s.cpu + 20 do
          if i == 20 and s.ip > 0 then stacks:by(s.stack_id):add() end
        end
      end)
      hp.kernel("page-faults", function(s)
        for i = 1, s.cpu + 20 do stacks:by(i > 0):add(0) end
      end)
      hp.on("record_end", function()
        for _, frame in ipairs(hp.stack(stacks:rows()[1].keys[1])) do print(frame.symbol) end
      end)
    ]]
    expect.contains(kernel.printed(box, source, recipes.steps "spin 200"), "\nmain\n")
  end)

  it("counts down, by varying steps, and to a limit with a fraction", function()
    local body = [[
      local seen = {}
      for i = x, 1, -3 do seen[#seen + 1] = i end
      for i = 1, 0, x - 11 do seen[#seen + 1] = -i end
      for i = 1, limit do seen[#seen + 1] = 100 * i end
      for i = 1, math.huge do if i > x then print(i) break end end
      local a, b = 1, 2
      ::again:: a, b = b, a
      if #seen > 7 then seen[#seen] = nil; goto again end
      print(seen, a, b)]]
    local printed = kernel.everywhere(box, "local limit = 2.5", body, 10)
    assert.equal("11\n{ 10, 7, 4, 1, -1, 0, 100 } 1 2\n", printed)
  end)

  it("counts down past 0 from an unsigned value", function()
    local body = [[
      local seen, count = {}, hp.unsigned(x, 64)
      for i = count - 1, 0, -1 do seen[#seen + 1] = i end
      for i = math.min(count, 16), -2, -2 do seen[#seen + 1] = i end
      print(seen)]]
    assert.same({ "{ 2, 1, 0, 3, 1, -1 }\n" }, { kernel.everywhere(box, "", body, 3) })
  end)

  it("keeps the pointers that it has put in a list, live and in a spec", function()
    local source = [[
      hp.kernel("uprobe:CHAIN:visit", function(s)
        local nodes, node = {}, s.fields.first
        while node do nodes[#nodes + 1], node = node, node.next end
        nodes[#nodes + 1] = node
        print(nodes[2].number, nodes[3] and "more" or "end")
      end)
    ]]
    assert.equal("2 end\n", on_chain(source, CHAIN, 2))
    local run = support.start(box, (source:gsub("CHAIN", CHAIN)))
    run:sample { fields = { first = { number = 1, next = { number = 2, next = { ["&"] = 0 } } } } }
    support.printed(run, "2 end")
  end)

  it("says how to start a list anew", function()
    kernel.needs_kernel()
    local result = box:script([[
      hp.kernel("syscalls:sys_enter_write", function(s)
        local list = {}
        for i = 1, s.fields.count do if #list == 3 then list = {} end; list[#list + 1] = i end
      end)]], "true")
    expect.refusal(result, "for i = #list, 1, -1 do list[i] = nil end")
  end)

  it("is unrolled if its body needs the variable as a constant", function()
    local head = "local count, TESTS = 12, {}; "
      .. "for i = 1, count do TESTS[i] = function(x) return x * i end end"
    local body =
      "local total = 0; for i = 1, count do total = total + TESTS[i](x) end; print(total)"
    assert.equal("156\n", kernel.everywhere(box, head, body, 2))
    body = [[
      local t, total = {}, 0
      for i = 1, 2000 do total = total + i end
      for i = 1, count do t[i] = x * i end
      m[1] = t; t[1] = 0; m[2] = t
      print(total, m[1][1], m[2][1], m[2][12])]]
    assert.equal(
      "2001000 2 0 24\n",
      kernel.everywhere(box, "local count, m = 12, hp.map()", body, 2)
    )
  end)

  it("fills a list that a helper shares, and faults when that is full or has a gap", function()
    local head = "local function push(list, item) list[#list + 1] = item end"
    local body = [[
      local list = { "a" }
      for _ = 1, x do push(list, s.comm) end
      print(#list, list[1], list[x + 1], list[x + 2], list[0])]]
    assert.same({ "4 a steps nil nil\n", nil }, { kernel.everywhere(box, head, body, 3) })
    body = "local list = {}; for i = 1, x do list[i] = i end; print(#list)"
    assert.same(
      { "1024\n", "this list is full at 1024 items" },
      { kernel.everywhere(box, "", body, 1024, 1025) }
    )
    local _, fault = kernel.everywhere(box, "", "local list = {}; list[x] = 1", 2)
    assert.equal("a list is filled from 1 on, and can have no gap", fault)
  end)

  -- The instructions from a loop's head to its jump back.
  local function turn_length(listing, pattern)
    local longest = 0
    for at, target in listing:gmatch(pattern) do
      longest = math.max(longest, at - target + 1)
    end
    return longest
  end

  it("takes at most 1.5 times clang's instructions for four reads a node", function()
    kernel.needs_kernel()
    needs.program "clang"
    local result = expect.status(0, box:script(WALK:gsub("CHAIN", CHAIN), "-v", CHAIN, 1))
    if not result.stderr:find "may goto" then
      needs.skip "needs a kernel with loops of its own, from Linux 6.9"
    end
    box:write(
      "walk.c",
      [[
      struct node { struct node *next; long number, square, mask, link; char is_odd; int state; };
      static long (*read)(void *to, int size, const void *from) = (void *)4;
      #define READ(member) \
          ({ typeof(node->member) to; if (read(&to, sizeof to, &node->member)) return -1; to; })
      long walk(struct node *node) {
          long total = 0;
          for (int turn = 0; node && turn < 65536; turn++, node = READ(next))
              total += READ(number) + READ(square) + READ(state);
          return total;
      }
    ]]
    )
    expect.status(0, box:run("clang", "-O2", "-target", "bpf", "-c", "walk.c"))
    local size = box:run("readelf", "-sW", "walk.o").stdout:match "(%d+) FUNC"
    -- Its whole function, less what comes before the loop and after it.
    local theirs, ours = size / 8 - 8, turn_length(result.stderr, "(%d+)  goto (%d+)")
    assert(ours > 20 and ours <= 1.5 * theirs, ("%d against %d"):format(ours, theirs))
  end)
end)
