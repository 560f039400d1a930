--- The faults of kernel code. A %s is a type.
return {
  ARITHMETIC = "attempt to perform arithmetic on a %s value",
  LEFT_OF_ORDER = "attempt to compare %s with number",
  RIGHT_OF_ORDER = "attempt to compare number with %s",
  LEFT_OF_TEXT = "attempt to compare %s with string",
  RIGHT_OF_TEXT = "attempt to compare string with %s",
  FOR = "the start, limit or step of a for is a %s value",
  INDEX = "attempt to index a %s value",
  LENGTH = "attempt to get length of a %s value",
  CALL = "attempt to call a %s value",
  KEY = "a map's key is a %s value",
  POSITION = "the index is a %s value",
  AMOUNT = "the value to add is a %s value, not an integer",
  ADDRESS = "the address is a %s value",
  NOT_A_NUMBER = "the settings in this calculation give no number",
  DIVISION = "division by zero",
  FRACTION = "kernel code can only compare with a fraction or math.huge; round it with "
    .. "math.floor where it is set",
}
