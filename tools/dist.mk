# make dist links the objects of build/hookperf again, with every library but glibc inside, and
# packs the result. make test-dist uses that tarball on bare Debians, as root.

dist_build := $(BUILD)/dist
dist_name = hookperf-$(VERSION)-linux-$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
dist_tree = $(dist_build)/$(dist_name)

# Each comes before those that it calls.
dist_libraries := luajit-5.1 bpf dw elf capstone edit tinfo bsd md iberty deflate zstd lzma bz2 z
# src/probe/instructions.c finds Capstone by name, as a script's C module finds LuaJIT.
dist_exports := $(foreach prefix,cs_ lua,'-Wl,--export-dynamic-symbol=$(prefix)*')
dist_link_flags = $(exports) $(dist_exports) -Wl,--undefined=cs_open $(LDFLAGS) \
	-static-libgcc -Wl,-Bstatic $(dist_libraries:%=-l%) -Wl,-Bdynamic -lm

# A part of LuaJIT is Lua, and fits only its own version. Kernel hooks are compiled with its help.
jit_sources = $(shell dpkg-query --listfiles libluajit-5.1-common | grep '/jit/.*\.lua$$')
jit_modules = $(addprefix $(GENERATED)/lua/jit/,$(notdir $(jit_sources)))

.PHONY: dist dist-tarball test-dist

dist:
	@command -v dpkg-query >/dev/null || { \
		echo "make dist takes the static libraries and their licences from Debian; run it there."; \
		exit 1; } >&2
	@tools/packages install build dist
	@$(MAKE) $(submake_flags) dist-tarball

$(dist_build)/embedded.o: $(GENERATED)/embedded.o tools/dist.mk
	@install -D -m 644 -t $(GENERATED)/lua/jit $(jit_sources)
	$(call embed,$(embedded) $(jit_modules))

$(dist_build)/hookperf: $(filter-out $(GENERATED)/embedded.o,$(objects)) $(dist_build)/embedded.o
	$(call step,LINK) $(CC) $(code_flags) -o $@ $^ $(dist_link_flags) -Wl,--trace >$@.inputs

# The symbols stay, so that hookperf can be profiled too.
dist-tarball: $(dist_build)/hookperf
	@rm -rf $(dist_tree) && mkdir -p $(dist_tree)/bin
	@objcopy --strip-debug $< $(dist_tree)/bin/hookperf
	@install -D -m 644 -t $(dist_tree)/share/man/man1 docs/hookperf.1
	@install -D -m 644 tools/completion.bash $(dist_tree)/share/bash-completion/completions/hookperf
	@install -D -m 644 -t $(dist_tree)/share/doc/hookperf LICENSE README.md CHANGELOG.md
	@find examples hooks -type f -exec install -D -m 644 {} $(dist_tree)/share/doc/hookperf/{} ';'
	@install -D -m 644 -t $(dist_tree)/share/doc/hookperf/docs docs/*.md docs/*.png
	@tools/collect-licences $(dist_tree)/share/doc/hookperf/licences <$<.inputs
	@chmod -R u=rwX,go=rX $(dist_tree)
	@tar -czf $(BUILD)/$(dist_name).tar.gz -C $(dist_build) --sort=name --owner=0 --group=0 \
		--numeric-owner $(dist_name)
	@echo "Wrote $(BUILD)/$(dist_name).tar.gz"

test-dist: dist
	@tools/packages install test fresh
	@$(MAKE) $(submake_flags) workloads
	@$(spec_environment) HOOKPERF_TARBALL='$(abspath $(BUILD))/$(dist_name).tar.gz' \
		HOOKPERF_SPEC_TIMEOUT=600 tools/run-specs $(BUILD)/results-dist.tsv .ci/dist_spec.lua
