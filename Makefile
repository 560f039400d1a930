# make          builds build/hookperf, and installs nothing
# make demo     installs what is missing, builds, and records an example
# make test     the same, then runs the specs; SPEC=spec/x_spec.lua runs one file
# make lint     formatters, linters and the type checker
# make install  installs below PREFIX (default: /usr/local) and DESTDIR; make uninstall undoes that
# make dist     builds a tarball whose program needs only glibc
# SANITIZE=1    builds with ASan and UBSan, in build/sanitize

VERSION := 0.1.0
BUILD ?= build$(if $(SANITIZE),/sanitize)
GENERATED := $(BUILD)/generated
CLANG ?= clang
CFLAGS ?= -O2 -g

LIBRARIES := luajit libbpf libelf libdw libzstd liblzma libedit
# Only their headers are needed to build. They are loaded by the runs that use them.
LOADED_LIBRARIES := capstone

# Expanded late, because `make test` may install the libraries after this file is read.
library_flags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES) $(LOADED_LIBRARIES)))
source_flags = -std=gnu11 -D_GNU_SOURCE -DHOOKPERF_VERSION='"$(VERSION)"' -Isrc \
	$(library_flags) $(CPPFLAGS)
warnings := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes $(if $(WERROR),-Werror)
sanitizers := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
code_flags = $(CFLAGS) $(sanitizers) -fno-omit-frame-pointer -pthread
# The FFI finds the hp_ functions in the program's dynamic symbol table.
exports := '-Wl,--export-dynamic-symbol=hp_*'
link_flags = $(exports) $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES)) -ldeflate -liberty -lrt

bpf_sources := $(sort $(shell find src -name '*.bpf.c'))
sources := $(filter-out $(bpf_sources),$(sort $(shell find src -name '*.c')))
objects := $(sources:%.c=$(BUILD)/%.o) $(GENERATED)/embedded.o
bytecode := $(patsubst %,$(GENERATED)/bytecode/%c,$(sort $(shell find lua -name '*.lua')))
embedded := $(bytecode) $(sort $(shell find lua hooks -name '*.lua')) $(wildcard include/*.h) \
	$(GENERATED)/surface.cdef $(bpf_sources:%.c=$(GENERATED)/%.o)

# V=1 shows the commands.
step = $(if $(V),,@printf '  %-6s %s\n' $(1) $@;) mkdir -p $(@D);
embed = $(call step,EMBED) tools/embed $(GENERATED) $(1) | \
	$(CC) $(source_flags) $(code_flags) -x c -c -o $@ -

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(BUILD)/hookperf

$(BUILD)/hookperf: $(objects)
	$(call step,LINK) $(CC) $(code_flags) -o $@ $^ $(link_flags)

$(BUILD)/%.o: %.c Makefile
	$(call step,CC) $(CC) $(source_flags) $(warnings) $(code_flags) -MMD -MP -c -o $@ $<

# From v3 on, which is the default of newer clangs, an atomic addition takes Linux 5.12.
$(GENERATED)/%.bpf.o: %.bpf.c $(wildcard include/*.h src/*/*_state.h src/bpf/load/*_state.h) \
		src/bpf/load/task_ids.h
	$(call step,BPF) $(CLANG) -target bpf -mcpu=v2 -O2 -g -Wall -Wextra -Iinclude -Isrc \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -c -o $@ $<

$(GENERATED)/surface.cdef: src/run/surface.h
	$(call step,CDEF) $(CC) -E -P -w -nostdinc -DHP_CDEF -Isrc -MMD -MP -MT $@ -MF $@.d -o $@ $<

$(GENERATED)/precompile: tools/precompile.c
	$(call step,CC) $(CC) $(source_flags) $(warnings) -o $@ $< $(LDFLAGS) \
		$(shell pkg-config --libs luajit)

# A cross-build cannot run that program. The file is then empty, and hookperf parses the source.
module_name = $(subst /,.,$(patsubst %/init,%,$*))
$(GENERATED)/bytecode/lua/%.luac: lua/%.lua $(GENERATED)/precompile
	@mkdir -p $(@D); $(GENERATED)/precompile '=[$(module_name)]' <$< >$@ 2>/dev/null || : >$@

$(GENERATED)/embedded.o: tools/embed $(embedded)
	$(call embed,$(embedded))

clean:
	rm -rf build

include $(wildcard tools/*.mk)
-include $(objects:.o=.d) $(GENERATED)/surface.cdef.d
