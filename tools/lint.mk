# Formatters, linters and the type checker.

project_dirs := $(wildcard src include lua hooks examples spec bench tools .ci)
project_files = $(sort $(shell find $(project_dirs) -type f))

c_files = $(filter %.c %.cc %.h,$(project_files))
shell_scripts = $(shell grep -rlIE '^\#!.*[/ ](ba)?sh$$' $(project_dirs) --exclude='*.lua') \
	tools/completion.bash spec/guest/debian.sh

# BPF C is left out: it needs the vmlinux.h that hookperf generates when it compiles.
tidy_stamps := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.h %.bpf.c,$(c_files)))
tidy_inputs := $(filter %.h,$(c_files)) .clang-tidy

linters := lint-imports lint-types lint-editor lint-format lint-lua lint-page lint-shell lint-tidy

.PHONY: lint format $(linters)

lint:
	@tools/packages install build lint
	@$(MAKE) $(submake_flags) --keep-going --output-sync $(linters)

format: format-page
	clang-format -i $(c_files)

lint-format:
	$(call announce,FORMAT) clang-format --dry-run --Werror $(c_files)

lint-imports:
	$(call announce,LAYERS) tools/check-imports

lint-lua:
	$(call announce,LUA) luacheck --quiet --no-color .

lint-types:
	$(call announce,TYPES) tools/check-types $(BUILD)/types

lint-editor:
	$(call announce,EDITOR) tools/check-editor $(BUILD)/editor

lint-shell:
	$(call announce,SHELL) shellcheck $(shell_scripts)

lint-tidy: $(tidy_stamps)
	@:

announce = $(if $(V),,@printf '  %-6s %s\n' $(1) $@;)

# One file a run, because clang-tidy 14 misreads va_list in every file after its first.
# Without carets, it does not count aloud the warnings that it hid in system headers.
$(BUILD)/tidy/%.ok: % $(tidy_inputs)
	$(call step,TIDY) clang-tidy --quiet $< -- -fno-caret-diagnostics \
		$(if $(filter src/% tools/%,$<),$(source_flags) $(warnings),$(workload_flags)) && touch $@
