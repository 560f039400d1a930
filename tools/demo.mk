.PHONY: demo

demo:
	@tools/packages install build demo
	@$(MAKE) $(submake_flags) all
	@examples/demo.sh $(BUILD)/hookperf
