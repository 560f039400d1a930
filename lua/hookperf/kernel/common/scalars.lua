--- C's integer types and the kernel's commonest names for them. These need no BTF, so they serve
--- a replay too.
local scalars = {}

---@type table<string, [integer, boolean]>
local KNOWN = {}

for _, group in ipairs {
  { 1, true, "char,signed char,s8,int8_t" },
  { 1, false, "unsigned char,bool,_Bool,u8,uint8_t" },
  { 2, true, "short,short int,s16,int16_t" },
  { 2, false, "unsigned short,u16,be16,le16,uint16_t,umode_t,old_uid_t,old_gid_t" },
  { 4, true, "int,s32,int32_t,pid_t,clockid_t,timer_t,mqd_t,key_t,key_serial_t,rwf_t" },
  { 4, false, "unsigned,unsigned int,u32,be32,le32,uint32_t,uid_t,gid_t,qid_t" },
  { 8, true, "long,long int,long long,s64,int64_t,ssize_t,off_t,loff_t" },
  { 8, false, "unsigned long,unsigned long long,u64,be64,le64,uint64_t,size_t,uintptr_t" },
} do
  for name in group[3]:gmatch "[^,]+" do
    KNOWN[name] = group
  end
end

---@param text string
---@return string
local function without_qualifiers(text)
  local words = {}
  for word in text:gsub("__attribute__%s*%b()", ""):gsub("%*", " * "):gmatch "%S+" do
    if word ~= "const" and word ~= "volatile" and word ~= "__user" then
      words[#words + 1] = word
    end
  end
  return table.concat(words, " ")
end

--- The text of the type that it points to; nil if it is no pointer.
---@param text string
---@return string?
function scalars.pointee(text) return without_qualifiers(text):match "^(.-) ?%*$" end

---@param text string
---@return integer? size nil if it is none of these
---@return boolean? is_signed
---@return string name without its qualifiers
function scalars.find(text)
  local name = without_qualifiers(text)
  local known = KNOWN[name:gsub("^__", "")] or {}
  return known[1], known[2], name
end

--- The type of a system call's argument, which its tracepoint stores as an unsigned long.
---@param text string
---@return integer size
---@return boolean? is_signed
function scalars.of_argument(text)
  local size, is_signed, name = scalars.find(text)
  return size or name:find "^enum " and 4 or 8, is_signed
end

return scalars
