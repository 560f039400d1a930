--- BPF's opcodes, and the registers that have a fixed use. operations.lua has operators and tests.
local isa = {}

-- allocate.lua gives out the others.
isa.FIRST, isa.SECOND, isa.ENTRY, isa.FRAME, isa.STACK = 1, 2, 5, 9, 10

isa.WIDE, isa.LOAD, isa.STORE_CONSTANT, isa.STORE, isa.ATOMIC_ADD = 0x18, 0x61, 0x62, 0x63, 0xc3
isa.ALU, isa.MOVE, isa.SWAP, isa.FROM_REGISTER = 0x07, 0xb7, 0xdc, 0x08
isa.JUMP, isa.CALL, isa.EXIT, isa.MAY_JUMP = 0x05, 0x85, 0x95, 0xe5
isa.COMPARE_AND_EXCHANGE, isa.OF_FUNCTION = 0xf1, 1

--- By the number of bytes.
isa.SIZES = { [1] = 0x10, [2] = 0x08, [4] = 0x00, [8] = 0x18 }

return isa
