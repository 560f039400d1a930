--- The faults of kernel code, which read the same with a kernel and without. A %s is a type.
return {
  ARITHMETIC = "attempt to perform arithmetic on a %s value",
  LEFT_OF_ORDER = "attempt to compare %s with number",
  RIGHT_OF_ORDER = "attempt to compare number with %s",
  INDEX = "attempt to index a %s value",
  LENGTH = "attempt to get length of a %s value",
  CALL = "attempt to call a %s value",
  KEY = "a map's key is a %s value",
  POSITION = "a pointer's index is a %s value",
  AMOUNT = "the value to add is a %s value, not an integer",
  ADDRESS = "the address is a %s value",
  DIVISION = "division by zero",
  FRACTION = "kernel code can only compare with a fraction or math.huge; round it with "
    .. "math.floor where it is set",
}
