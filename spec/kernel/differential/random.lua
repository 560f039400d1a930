-- Park and Miller's generator, which gives the same on every machine. A *tame* seed keeps to what
-- plain LuaJIT and its FFI have to agree with.
local Random = {}
Random.__index = Random

function Random.new(seed, class)
  local self = { state = seed * 7919 % 2147483646 + 1, is_tame = seed % 2 == 0 }
  setmetatable(self, class or Random)
  for _ = 1, 4 do
    self:random(2)
  end
  return self
end

function Random:random(count)
  self.state = self.state * 48271 % 2147483647
  return self.state % count + 1
end

function Random:pick(list) return list[self:random(#list)] end

function Random:one_in(count) return self:random(count) == 1 end

return Random
