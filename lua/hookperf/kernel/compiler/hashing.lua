--- The hash behind the ids of stacks. It is hash_mix() of src/base/table.h, so that user space can
--- work out the id that the kernel will give.
local hashing = {}

hashing.GOLDEN_RATIO = -0x61c8864680b583ebLL

---@param code hookperf.Code
---@param hash hookperf.Word
---@param ... hookperf.Word
---@return hookperf.Word
function hashing.mix(code, hash, ...)
  for _, word in ipairs { ... } do
    local product = code:compute(code:compute(hash, "^", word), "*", hashing.GOLDEN_RATIO)
    hash = code:compute(product, "^", code:compute(product, ">>", 32))
  end
  return hash
end

return hashing
