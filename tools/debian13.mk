# make test-debian13 runs the README's two commands on a Debian 13 that has only make, as root.

debian13_variables = WERROR=$(WERROR) JOBS=$(JOBS) SPEC="$(SPEC)"

.PHONY: test-debian13

test-debian13:
	@tools/packages install fresh
	@mkdir -p $(BUILD)
	@spec/guest/fresh trixie $(BUILD)/results-debian13.tsv \
		sh -c 'make demo $(debian13_variables) && make test $(debian13_variables)'
