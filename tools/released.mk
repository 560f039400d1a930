# make test-released holds this build to the releases, which it builds from the history.
# The tools that watch every task run in a guest. spec/released reads the next line.

RELEASES := 4657b9d 612213b

.PHONY: test-released

test-released:
	@tools/packages install build test guest released
	@$(MAKE) $(submake_flags) all workloads $(RELEASES:%=$(BUILD)/released/%/build/hookperf)
	@export $(spec_environment); results=$(BUILD)/results-released.tsv; \
		tools/run-specs $$results spec/released; \
		spec/guest/run guest guest $$results.guest spec/released; \
		cat $$results.guest >>$$results && tools/tally $$results

$(BUILD)/released/%/build/hookperf:
	$(call step,UNPACK) git archive $* | tar -x -C $(BUILD)/released/$*
	@$(MAKE) -C $(BUILD)/released/$* BUILD=build SANITIZE= WERROR= all workloads >/dev/null
