# make test-languages probes and names programs from other compilers and linkers, which are too
# heavy for make test. SPEC=PATH runs one of its files.

language_specs = $(or $(filter spec/languages%,$(SPEC)),spec/languages)

.PHONY: test-languages

test-languages:
	@tools/packages install build test languages
	@$(MAKE) $(submake_flags) all workloads
	@$(spec_environment) JOBS=$(JOBS) \
		tools/run-specs $(BUILD)/results-languages.tsv $(language_specs)
