# make fuzz-reader runs libFuzzer over the reader. What it finds is saved in build/fuzz.
# make fuzz-hooks compares generated kernel hooks in the kernel and in LuaJIT, and needs root.
# make fuzz-saved replays damaged files of saved hooks, whose notes Lua reads, and needs root too.
# make fuzz does all three.

FUZZ_SECONDS ?= 1200
FUZZ_HOOKS ?= 100000
FUZZ_FILES ?= 20000
FUZZ_SEED ?= 1

fuzz_dir := build/fuzz
fuzz_sources := spec/fuzz/replay.c src/symbols/saved_names.c \
	$(wildcard $(addsuffix /*.c,src/base src/elf src/perfdata src/stream))
fuzz_objects := $(fuzz_sources:%.c=$(fuzz_dir)/%.o)
fuzz_flags := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz fuzz-reader fuzz-hooks fuzz-saved

fuzz: fuzz-hooks fuzz-saved fuzz-reader

fuzz-hooks:
	@tools/packages install build fuzz
	@$(MAKE) $(submake_flags) all
	@$(spec_environment) LUA_PATH='./?.lua;lua/?.lua;lua/?/init.lua;;' \
		luajit spec/kernel/differential/fuzz.lua $(FUZZ_HOOKS) $(FUZZ_SEED)

fuzz-saved:
	@$(MAKE) $(submake_flags) test SPEC=spec/kernel/damaged_saves_spec.lua \
		HOOKPERF_ROUNDS=$(FUZZ_FILES) HOOKPERF_SEED=$(FUZZ_SEED)

fuzz-reader:
	@tools/packages install build fuzz
	@$(MAKE) $(submake_flags) all $(fuzz_dir)/replay
	@mkdir -p $(fuzz_dir)/seeds $(fuzz_dir)/corpus
	luajit spec/fuzz/seeds.lua $(BUILD)/hookperf $(fuzz_dir)/seeds
	$(fuzz_dir)/replay -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=40000 \
		-close_fd_mask=2 -artifact_prefix=$(fuzz_dir)/ $(fuzz_dir)/corpus $(fuzz_dir)/seeds

$(fuzz_dir)/replay: $(fuzz_objects) $(GENERATED)/embedded.o
	$(call step,LINK) $(CLANG) $(fuzz_flags) -o $@ $^ $(link_flags)

$(fuzz_objects): $(fuzz_dir)/%.o: %.c tools/fuzz.mk
	$(call step,CC) $(CLANG) $(source_flags) $(warnings) $(fuzz_flags) -MMD -MP -c -o $@ $<

# Unlike the workloads, the target is built from the program's headers.
$(BUILD)/tidy/spec/fuzz/%.ok: workload_flags = $(source_flags) $(warnings)

-include $(fuzz_objects:.o=.d)
