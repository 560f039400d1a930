# make test-released holds this build to the releases, which it builds from the history.

RELEASES := 4657b9d

.PHONY: test-released

test-released:
	@tools/packages install build test released
	@$(MAKE) $(submake_flags) all workloads $(RELEASES:%=$(BUILD)/released/%/build/hookperf)
	@$(spec_environment) HOOKPERF_RELEASES='$(RELEASES)' \
		tools/run-specs $(BUILD)/results-released.tsv spec/released

$(BUILD)/released/%/build/hookperf:
	$(call step,UNPACK) git archive $* | tar -x -C $(BUILD)/released/$*
	@$(MAKE) -C $(BUILD)/released/$* BUILD=build SANITIZE= WERROR= all workloads >/dev/null
