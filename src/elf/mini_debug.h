/* .gnu_debugdata, in which Fedora and its kin keep the symbols that .dynsym lacks. */
#pragma once

#include "elf/file.h"

/* Opens the ELF file that the section holds, compressed with xz. */
bool mini_debug_open(const struct elf_file *binary, struct elf_file *file);
