# The specs, on this kernel and in the guests, and the programs that they record.

SPEC ?= $(filter-out spec/consumers spec/languages spec/released spec/runtimes,$(wildcard spec/*))
TAG = $*

workload_sources := $(wildcard spec/workloads/*.c spec/workloads/*.cc)
workloads := $(patsubst spec/%,$(BUILD)/%,$(basename $(workload_sources)))
workload_headers := $(wildcard spec/workloads/*.h)
# Never sanitized: a sanitizer's runtime would add system calls and frames of its own.
workload_flags := -O1 -g -fno-omit-frame-pointer -pthread -D_GNU_SOURCE -Wall -Wextra \
	$(if $(WERROR),-Werror)

unit_tests := $(patsubst spec/%.c,$(BUILD)/%,$(wildcard spec/unit/*.c))
pure_objects = $(filter $(addprefix $(BUILD)/src/,base/% stream/% events/% elf/build_id.o \
	symbols/cache.o),$(objects))

spec_environment = HOOKPERF_BUILD=$(BUILD) HOOKPERF_BINARY='$(abspath $(BUILD))/hookperf' \
	HOOKPERF_SPEC_CACHE='$(abspath $(BUILD))/spec-cache'

.PHONY: test test-guest test-oldest test-newest test-preempt workloads

test:
	@tools/packages install build test
	@$(MAKE) $(submake_flags) all workloads $(unit_tests)
	@$(spec_environment) JOBS=$(JOBS) tools/run-specs $(BUILD)/results.tsv $(SPEC)

# Each runs the specs that have its name as their tag. TAG= runs all the specs of SPEC.
test-guest test-oldest test-newest test-preempt: test-%:
	@tools/packages install build test guest
	@$(MAKE) $(submake_flags) all workloads
	@$(spec_environment) spec/guest/run $* '$(TAG)' $(BUILD)/results-$*.tsv $(SPEC)

# The parts that lean on the kernel's insides, which is what a newer one changes.
test-newest: TAG = guest
test-newest: SPEC = $(addprefix spec/,bpf commands deployments hooks kernel probes symbols)

workloads: $(workloads)
	@:

$(addprefix $(BUILD)/workloads/,request winding): workload_flags += -fomit-frame-pointer
$(BUILD)/workloads/libglobals: workload_flags += -shared -fPIC
$(addprefix $(BUILD)/workloads/,returning dispatching inlining winding stuck): workload_flags += -O2

$(BUILD)/workloads/%: spec/workloads/%.c $(workload_headers) tools/test.mk
	$(call step,CC) $(CC) $(workload_flags) -o $@ $<

$(BUILD)/workloads/%: spec/workloads/%.cc $(workload_headers) tools/test.mk
	$(call step,CXX) $(CXX) $(workload_flags) -o $@ $<

$(BUILD)/unit/%: spec/unit/%.c spec/unit/unit.h $(pure_objects) $(GENERATED)/embedded.o
	$(call step,CC) $(CC) $(source_flags) $(warnings) $(code_flags) -o $@ $(filter-out %.h,$^) -lcmocka

$(BUILD)/tidy/spec/unit/%.ok: workload_flags = $(source_flags) $(warnings)
