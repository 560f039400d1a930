-- Makes up the calls that generated hooks see, and the memory that those point to.
local Random = require "spec.kernel.differential.random"
local ffi = require "ffi"

local inputs = {}

local function words_of(text)
  local words = {}
  for word in text:gmatch "%S+" do
    words[#words + 1] = word
  end
  return words
end

inputs.SMALL = words_of [[0 1 2 3 7 8 31 32 33 63 64 255 1000 -1 -2 -7 65536 2147483647
  -2147483648 4294967295]]
inputs.WIDE = words_of [[0ULL 1ULL 5LL -3LL 0xffULL 0xffffffffffffffffULL 0x8000000000000000ULL
  0x7fffffffffffffffLL 9007199254740992 -9007199254740992 0x123456789abcdefULL 1095216660480
  -1700000000000000000LL]]
inputs.TEXTS = words_of "a ab abc /etc /etc/passwd passwd 12345678 123456789 \255\1"
table.insert(inputs.TEXTS, "")
table.insert(inputs.TEXTS, "a long text that takes more than four words")

inputs.TYPES = [[
enum fuzz_state { IDLE, BUSY = 7, GONE = -2 };
struct fuzz_link { struct fuzz_link *next; };
struct fuzz_node {
  int64_t big; uint64_t wide; struct fuzz_node *next; struct fuzz_link link;
  int32_t small; uint16_t halves[3]; bool flag; enum fuzz_state state;
  unsigned five : 5; int seven : 7; char name[12];
};
struct fuzz_head { char text[48]; struct fuzz_node *first; struct fuzz_node nodes[4]; };]]
ffi.cdef(inputs.TYPES)

-- Where the memory lies for the kernel and for the harness.
inputs.ADDRESS = 0x30000000

local CALLS = 8

local function number(self)
  return 0LL + loadstring("return " .. self:pick(self:one_in(3) and inputs.WIDE or inputs.SMALL))()
end

local function fill(self, head, placed)
  ffi.copy(head.text, self:pick(inputs.TEXTS))
  local count = self:random(5) - 1
  head.first = count > 0 and placed.nodes or nil
  for i = 0, 3 do
    local node = head.nodes[i]
    node.next = i + 1 < count and placed.nodes + i + 1 or nil
    node.big, node.wide, node.small = number(self), number(self), number(self)
    node.five, node.seven, node.flag = self:random(32) - 1, self:random(128) - 65, self:one_in(2)
    node.state = self:pick { "IDLE", "BUSY", "GONE" }
    for half = 0, 2 do
      node.halves[half] = self:random(65536) - 1
    end
    ffi.copy(node.name, self:pick(inputs.TEXTS):sub(1, 11))
  end
end

-- The fields of each call, and the memory. Its pointers are right once it lies at `address`, which
-- by default is where it does.
function inputs.make(seed, address)
  local self, calls, heads = Random.new(seed), {}, ffi.new("struct fuzz_head[?]", CALLS)
  local placed = ffi.cast("struct fuzz_head *", address or heads)
  for i = 1, CALLS do
    fill(self, heads[i - 1], placed + i - 1)
    calls[i] = {
      fd = 1000 + self:random(2 ^ 20),
      pos = ffi.cast("int64_t", number(self)),
      count = ffi.cast("uint64_t", number(self)),
      buf = ffi.cast("const char *", not self:one_in(8) and placed + i - 1 or nil),
    }
  end
  return calls, heads
end

return inputs
