# make install and make uninstall, with PREFIX and DESTDIR. The rockspec installs through this too.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
INCLUDEDIR ?= $(PREFIX)/include
LUADIR ?= $(DATADIR)/lua/5.1
UNITDIR ?= $(PREFIX)/lib/systemd/system

installed_program = $(DESTDIR)$(BINDIR)/hookperf
installed_header = $(DESTDIR)$(INCLUDEDIR)/hookperf.bpf.h
installed_manual = $(DESTDIR)$(DATADIR)/man/man1/hookperf.1
installed_completion = $(DESTDIR)$(DATADIR)/bash-completion/completions/hookperf
installed_unit = $(DESTDIR)$(UNITDIR)/hookperf@.service
installed_modules = $(DESTDIR)$(LUADIR)/hookperf
installed_data = $(DESTDIR)$(DATADIR)/hookperf

# $(call install_tree,DIRECTORY,DESTINATION) replaces what an earlier version left there.
install_tree = rm -rf "$(2)" && (cd $(1) && find . -type f) | \
	while read -r file; do install -D -m 644 "$(1)/$$file" "$(2)/$$file" || exit; done

.PHONY: install uninstall test-install

# The modules carry the LuaCATS definitions. Editors get a copy that has no other library beside it.
install: all
	@install -D -m 755 $(BUILD)/hookperf "$(installed_program)"
	@install -D -m 644 include/hookperf.bpf.h "$(installed_header)"
	@$(foreach page,$(wildcard docs/*.1),install -D -m 644 $(page) "$(installed_manual)")
	@install -D -m 644 tools/completion.bash "$(installed_completion)"
	@sed 's|/usr/bin/env hookperf|"$(BINDIR)/hookperf"|' tools/hookperf@.service | \
		install -D -m 644 /dev/stdin "$(installed_unit)"
	@$(call install_tree,lua/hookperf,$(installed_modules))
	@$(call install_tree,lua/hookperf,$(installed_data)/luacats/hookperf)
	@$(call install_tree,hooks,$(installed_data)/hooks)
	@echo "Installed $(installed_program)"

uninstall:
	rm -f "$(installed_program)" "$(installed_header)" "$(installed_manual)" "$(installed_completion)"
	rm -f "$(installed_unit)"
	rm -rf "$(installed_modules)" "$(installed_data)/luacats" "$(installed_data)/hooks"
	[ ! -d "$(installed_data)" ] || rmdir --ignore-fail-on-non-empty "$(installed_data)"

# Builds twice from nothing, which is why `make test` leaves it out.
test-install:
	@tools/packages install build test install
	@mkdir -p $(BUILD)
	@HOOKPERF_SPEC_TIMEOUT=600 tools/run-specs $(BUILD)/results-install.tsv .ci/install_spec.lua
