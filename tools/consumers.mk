# make test-consumers gives the hooks' output to the programs that read it, which are too heavy
# for make test.

consumer_tools := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hookperf-dev/bin

.PHONY: test-consumers

test-consumers:
	@tools/packages install build test consumers
	@$(MAKE) $(submake_flags) all workloads \
		$(if $(shell command -v promtool),,$(consumer_tools)/promtool)
	@$(spec_environment) PATH="$$PATH:$(consumer_tools)" JOBS=$(JOBS) \
		tools/run-specs $(BUILD)/results-consumers.tsv \
		$(or $(filter spec/consumers%,$(SPEC)),spec/consumers)

# Unpacked and not installed, because the package would start a Prometheus server.
$(consumer_tools)/promtool:
	$(call step,FETCH) scratch=$$(mktemp -d $(@D)/download.XXXXXX) && cd "$$scratch" && \
		trap 'rm -rf "$$scratch"' EXIT && \
		apt-get -qq -o APT::Sandbox::User=root download prometheus && \
		dpkg-deb --extract ./*.deb . && mv usr/bin/promtool $@
