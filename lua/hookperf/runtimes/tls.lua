--- Finds a file's thread-local storage as its own code does: by a rule of the ABI in a program, and
--- in a library by what the loader has written for a relocation. See Drepper's "ELF Handling For
--- Thread-Local Storage".
local ffi = require "ffi"
local thread_locals = require "hookperf.kernel.common.thread_locals"

--- A file in a process's memory.
---@class hookperf.Image
---@field process hookperf.Process
---@field bias integer from the addresses for which it was linked
---@field is_program boolean
---@field block { start: integer, size: integer, alignment: integer }?
---@field tags table<integer, integer>? of its dynamic section

local tls = {}

local ET_EXEC, PT_LOAD, PT_DYNAMIC, PT_TLS, AT_PHDR, AT_BASE = 2, 1, 2, 7, 3, 7
local DT_PLTRELSZ, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_SONAME = 2, 5, 6, 7, 8, 14
local DT_DEBUG, DT_JMPREL, DT_RELACOUNT = 21, 23, 0x6ffffff9
local PAGE, HEADER_SIZE, ENTRY_SIZE, MOST_TAGS, MOST_RELOCATIONS = 4096, 56, 24, 1024, 200000

local IS_X86 = jit.arch == "x64"
local RELOCATIONS = IS_X86 and { [16] = "module", [18] = "distance", [36] = "descriptor" }
  or { [1028] = "module", [1030] = "distance", [1031] = "descriptor" }

---@param process hookperf.Process
---@param address integer
---@return integer zero if it is too large for an address or a size
local function amount_at(process, address)
  local word = process:read(address)
  return type(word) == "number" and word or 0
end

---@param process hookperf.Process
---@param address integer
---@return integer
local function signed_at(process, address)
  return tonumber(ffi.cast("int64_t", process:read(address))) --[[@as integer]]
end

---@param process hookperf.Process
---@param address integer
---@return table<integer, integer>
local function read_tags(process, address)
  local tags = {}
  for at = address, address + 16 * MOST_TAGS, 16 do
    local tag = amount_at(process, at)
    if tag == 0 then
      break
    end
    tags[tag] = amount_at(process, at + 8)
  end
  return tags
end

---@param process hookperf.Process
---@param base integer
---@return hookperf.Image?
local function read_image(process, base)
  if process:bytes(base, 5) ~= "\127ELF\2" then
    return nil
  end
  local image, dynamic = { process = process }, nil
  for i = 0, process:read(base + 56, 2) - 1 do
    local header = base + amount_at(process, base + 32) + i * HEADER_SIZE
    local kind, start = process:read(header, 4), amount_at(process, header + 16)
    if kind == PT_LOAD then
      image.bias = image.bias or base - (start - amount_at(process, header + 8))
    elseif kind == PT_DYNAMIC then
      dynamic = start
    elseif kind == PT_TLS then
      local alignment = math.max(amount_at(process, header + 48), 1)
      image.block = { start = start, size = amount_at(process, header + 40), alignment = alignment }
    end
  end
  image.tags = image.bias and dynamic and read_tags(process, image.bias + dynamic)
  image.is_program = process:read(base + 16, 2) == ET_EXEC or (image.tags or {})[DT_DEBUG] ~= nil
  return image.bias and image
end

--- glibc adds the bias to these where they stand, and musl does not.
---@param image hookperf.Image
---@param tag integer
---@return integer
local function table_of(image, tag)
  local address = image.tags[tag] or 0
  return address < image.bias and address + image.bias or address
end

--- The loader keeps the lists of blocks, whichever C library the file was linked for.
---@param process hookperf.Process
---@return integer? kind
local function kind_of_loader(process)
  local file, values = io.open(("/proc/%d/auxv"):format(process.pid), "rb"), {}
  local text = file and file:read "*a" or ""
  local words = ffi.cast("const uint64_t *", text)
  for i = 0, #text / 8 - 2, 2 do
    values[tonumber(words[i])] = tonumber(words[i + 1])
  end
  if file then
    file:close()
  end
  -- A loader that was run as a command is itself the program.
  local inside = values[AT_BASE] ~= 0 and values[AT_BASE] or values[AT_PHDR] or 0
  local loader = read_image(process, inside - inside % PAGE)
  if not loader or not loader.tags or loader.is_program then
    return nil
  end
  local name = process:string(table_of(loader, DT_STRTAB) + (loader.tags[DT_SONAME] or 0)) or ""
  if name:find "^ld%-linux" then
    return thread_locals.GLIBC
  end
  return (name == "" or name == "libc.so" or name:find "musl") and thread_locals.MUSL or nil
end

--- A program's block is the first: just below the thread's pointer, or two words above it.
---@param block { start: integer, size: integer, alignment: integer }
---@return integer
local function distance_in_program(block)
  if IS_X86 then
    return -(block.size + (-block.start - block.size) % block.alignment)
  end
  return 16 + (block.start - 16) % block.alignment
end

--- One of each kind that leads to the variable. Those for other names are of no use, since another
--- file may have taken over such a name.
---@param image hookperf.Image
---@param offset integer of the variable
---@return table<string, { slot: integer, offset: integer, is_own: boolean }>
local function find_relocations(image, offset)
  local process, tags, found = image.process, image.tags or {}, {}
  for list, size in pairs { [DT_RELA] = DT_RELASZ, [DT_JMPREL] = DT_PLTRELSZ } do
    local first = list == DT_RELA and tags[DT_RELACOUNT] or 0 -- those only add the bias
    for i = first, math.min((tags[size] or 0) / ENTRY_SIZE, first + MOST_RELOCATIONS) - 1 do
      local entry = table_of(image, list) + i * ENTRY_SIZE
      local kind = RELOCATIONS[process:read(entry + 8, 4)]
      if kind then
        local index = process:read(entry + 12, 4)
        local symbol = table_of(image, DT_SYMTAB) + index * ENTRY_SIZE
        local is_own = process:read(symbol + 6, 2) ~= 0 and process:read(symbol + 8) == offset
        if is_own or index == 0 and not found[kind] then
          found[kind] = {
            slot = image.bias + amount_at(process, entry),
            offset = (is_own and offset or 0) + signed_at(process, entry + 16),
            is_own = is_own,
          }
        end
      end
    end
  end
  return found
end

---@param process hookperf.Process
---@param module integer
---@param offset integer
---@return integer?
local function in_list(process, module, offset)
  local kind = kind_of_loader(process)
  return kind and thread_locals.encode(kind, offset, module)
end

--- A descriptor's second word is a distance, or the address of a module and an offset.
---@param process hookperf.Process
---@param slot integer
---@param beyond integer from what it describes to the variable
---@return integer|false|nil
local function by_descriptor(process, slot, beyond)
  local argument = signed_at(process, slot + 8)
  if argument == 0 then
    return false
  end
  local module = amount_at(process, argument)
  if module == 0 then
    return thread_locals.encode(thread_locals.FIXED, argument + beyond)
  end
  return in_list(process, module, amount_at(process, argument + 8) + beyond)
end

---@param image hookperf.Image
---@param offset integer
---@return integer|false|nil
local function in_library(image, offset)
  if not image.tags or not image.tags[DT_SYMTAB] then
    return false -- its data is mapped after its code
  end
  local process, found = image.process, find_relocations(image, offset)
  -- glibc may leave a block out of the list if its distance is fixed.
  if found.distance then
    local distance = signed_at(process, found.distance.slot)
    local is_written = distance ~= 0 and distance ~= found.distance.offset
    return is_written
      and thread_locals.encode(thread_locals.FIXED, distance + offset - found.distance.offset)
  elseif found.descriptor then
    return by_descriptor(process, found.descriptor.slot, offset - found.descriptor.offset)
  elseif found.module then
    local module = amount_at(process, found.module.slot)
    local used = found.module.is_own and amount_at(process, found.module.slot + 8) or offset
    return module ~= 0 and in_list(process, module, used)
  end
end

---@param process hookperf.Process
---@param base integer of the file
---@param offset integer in its block
---@return integer|false|nil variable false until the loader has got to it; nil if there is no way
---@return integer? size of the rest of the block
function tls.find(process, base, offset)
  local image = read_image(process, base)
  local block = image and image.block
  if not image or not block or offset >= block.size then
    return nil
  end
  local rest = block.size - offset
  if image.is_program then
    return thread_locals.encode(thread_locals.FIXED, distance_in_program(block) + offset), rest
  end
  return in_library(image, offset), rest
end

return tls
