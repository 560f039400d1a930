# make test-runtimes profiles programs in Python, Java, JavaScript, Ruby, PHP and Lua, on Debian's
# builds. make test-versions does so on each version that hookperf knows, from conda-forge, and
# judges real programs by their runtimes' own views. SPEC=PATH runs one file.

runtime_specs = $(or $(filter spec/runtimes%,$(SPEC)),spec/runtimes)

.PHONY: test-runtimes test-versions

test-runtimes test-versions: test-%:
	@tools/packages install build test runtimes
	@$(MAKE) $(submake_flags) all workloads
	@$(spec_environment) JOBS=$(JOBS) HOOKPERF_SPEC_SCOPE=$* \
		tools/run-specs $(BUILD)/results-$*.tsv $(runtime_specs)

$(BUILD)/tidy/spec/runtimes/%.ok: workload_flags += \
	$(addprefix -isystem /usr/lib/jvm/default-java/,include include/linux)
