# The benchmarks. ROWS=PATTERN runs only the rows whose names match.

bench_programs := $(addprefix $(BUILD)/bench/, \
	calls functions measure nested tree logs sum_map rings count.so)

.PHONY: bench bench-programs

bench:
	@tools/packages install build bench
	@$(MAKE) $(submake_flags) all workloads bench-programs
	@peers=$$(bench/peers) && PATH=$$peers:$$PATH HOOKPERF_BUILD=$(BUILD) \
		luajit bench/run.lua '$(ROWS)'

bench-programs: $(bench_programs)
	@:

$(BUILD)/bench/nested: workload_flags += -fomit-frame-pointer
$(BUILD)/bench/functions: workload_flags += -fomit-frame-pointer \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection)

$(BUILD)/bench/%: bench/%.c
	$(call step,CC) $(CC) $(workload_flags) -O2 -o $@ $< $(if $(filter sum_map,$*),-lbpf)

$(BUILD)/bench/%: bench/%.cc
	$(call step,CXX) $(CXX) -O2 -g -Wall -Wextra -o $@ $<

$(BUILD)/bench/%.so: bench/%.c
	$(call step,CC) $(CC) $(workload_flags) -O2 -shared -fPIC -o $@ $<
