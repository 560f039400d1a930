# make test-consumers gives the hooks' output to the programs that read it, which are too heavy
# for make test.

consumer_tools := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hookperf-dev/bin
unpacked_tools := promtool prometheus prometheus-node-exporter

.PHONY: test-consumers

test-consumers:
	@tools/packages install build test consumers
	@$(MAKE) $(submake_flags) all workloads \
		$(foreach name,$(unpacked_tools),$(if $(shell command -v $(name)),,$(consumer_tools)/$(name)))
	@$(spec_environment) PATH="$$PATH:$(consumer_tools)" JOBS=$(JOBS) \
		tools/run-specs $(BUILD)/results-consumers.tsv \
		$(or $(filter spec/consumers%,$(SPEC)),spec/consumers)

# Unpacked and not installed, because the packages would start their servers.
$(addprefix $(consumer_tools)/,$(unpacked_tools)):
	$(call step,FETCH) scratch=$$(mktemp -d $(@D)/download.XXXXXX) && cd "$$scratch" && \
		trap 'rm -rf "$$scratch"' EXIT && \
		apt-get -qq -o APT::Sandbox::User=root download $(@F:promtool=prometheus) && \
		dpkg-deb --extract ./*.deb . && mv usr/bin/$(@F) $@
