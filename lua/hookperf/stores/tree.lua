--- The rows that an aggregation keeps in user space: a tree, with a level for each key.
local check = require "hookperf.base.check"
local int = require "hookperf.base.int"
local keys = require "hookperf.stores.keys"
local kinds = require "hookperf.stores.kinds"
local stores = require "hookperf.stores"

---@class hookperf.Node: hookperf.AggregationRow
---@field store hookperf.Aggregate
---@field keys any[]
---@field below table<any, hookperf.Node>?
---@field width integer? how many those are. Most have one, and are smaller without this member
---@field state any once something has been added
---@field root hookperf.Node? while it is in the tree

local tree = {}

local UNKNOWN, NO_CHILDREN = keys.UNKNOWN, {}

---@class hookperf.AggregationRow
local Node = {}
Node.__index = Node

---@param store hookperf.Aggregate
---@return hookperf.Node
function tree.new_root(store)
  local root = setmetatable({ store = store, keys = {} }, Node) --[[@as hookperf.Node]]
  root.root = root
  return root
end

---@param store hookperf.Aggregate
---@param key any
---@return any
local function intern(store, key)
  local interned = type(key) == "nil" and UNKNOWN or keys.intern(key)
  if type(interned) == "nil" then
    check.fail("%s: a key cannot be %s", store.label, check.describe(key))
  end
  return interned
end

---@param node hookperf.Node
---@param key any
---@return hookperf.Node
local function child_of(node, key)
  local interned = intern(node.store, key)
  local child = node.below and node.below[interned]
  if child then
    return child
  elseif #node.keys == keys.MOST then
    check.fail("%s takes up to %d keys", node.store.label, keys.MOST)
  end
  child = { store = node.store, root = node.root, keys = { unpack(node.keys) } }
  setmetatable(child, Node)
  child.keys[#child.keys + 1] = interned
  if node.below then
    node.width = (node.width or 1) + 1
  else
    node.below = {}
  end
  node.below[interned] = child
  return child
end

---@param node hookperf.Node
---@param ... any keys
---@return hookperf.Node
local function descend(node, ...)
  for i = 1, select("#", ...) do
    node = child_of(node, (select(i, ...)))
  end
  return node
end

--- Takes out the nodes along a path that no longer lead to a row.
---@param node hookperf.Node
---@param path any[]
local function prune(node, path)
  local key = path[#node.keys + 1]
  local child = node.below and node.below[key]
  if not child then
    return
  end
  prune(child, path)
  if child.state or child.below then
    return
  end
  child.root = nil
  if (node.width or 1) == 1 then
    node.below = nil
  else
    node.below[key], node.width = nil, node.width - 1
  end
end

--- Adds a value to the row. A sum adds 1 by default.
---@param value (hookperf.Int|number)?
function Node:add(value)
  ---@cast self hookperf.Node
  local store = getmetatable(self) == Node and self.store
    or check.fail "add is a method: call it with a colon, as in a:by(key):add(value)"
  if type(value) == "nil" and store.kind == "sum" then
    value = 1
  elseif type(value) ~= "number" or value - value ~= 0 then
    value = int.is_wide(value) and int.normalize(value)
      or check.fail(
        "%s: the value to add must be a number, not %s",
        store.label,
        check.describe(value)
      )
  end
  local node = self.root == store.root and self or descend(store.root, unpack(self.keys))
  local kind = kinds[store.kind]
  local state = node.state or stores.admit(store) and kind.empty()
  if state then
    node.state = kind.add(state, value, store)
  else
    prune(store.root, node.keys)
  end
end

---@param node hookperf.Node
---@param visit fun(node: hookperf.Node)
function tree.each_row(node, visit)
  if node.state then
    visit(node)
  end
  for _, child in pairs(node.below or NO_CHILDREN) do
    tree.each_row(child, visit)
  end
end

--- A row's keys, interned.
---@param store hookperf.Aggregate
---@param ... any keys
---@return any[]
function tree.path(store, ...) return descend(tree.new_root(store), ...).keys end

--- The node of a row, without making it.
---@param store hookperf.Aggregate
---@param path any[]
---@return hookperf.Node?
function tree.find(store, path)
  local node = store.root ---@type hookperf.Node?
  for _, key in ipairs(path) do
    node = node and node.below and node.below[key]
  end
  return node
end

---@param store hookperf.Aggregate
---@param path any[]
function tree.delete(store, path)
  local node = tree.find(store, path)
  if node and node.state then
    node.state, store.count = nil, store.count - 1
  end
  prune(store.root, path)
end

--- Takes an update from kernel code that runs in user space.
---@param store hookperf.Aggregate
---@param amount hookperf.Int
---@param ... any keys
function tree.add(store, amount, ...)
  local count = select("#", ...)
  Node.add(count == 1 and child_of(store.root, (...)) or descend(store.root, ...), amount)
end

--- Takes an update for which the kernel had no room.
---@param store hookperf.Aggregate
---@param amount hookperf.Int? nil deletes the row
---@param ... any its keys
function tree.take_spill(store, amount, ...)
  if amount and store.count < stores.MOST_SPILLED_ROWS then
    return descend(store.root, ...):add(amount)
  end
  local path = tree.path(store, ...)
  local node = tree.find(store, path)
  if not amount then
    tree.delete(store, path)
  elseif node and node.state then
    node:add(amount)
  else
    stores.refuse(store, 1)
  end
end

tree.intern, tree.child_of, tree.descend = intern, child_of, descend

return tree
