# make test-arm64 cross-builds hookperf, and runs the specs tagged #arm64 in an emulated machine.

arm64_build := $(BUILD)/arm64

.PHONY: arm64 test-arm64

arm64:
	@tools/packages install build guest arm64
	@root=$$(spec/guest/root bookworm arm64) && \
		PKG_CONFIG_SYSROOT_DIR=$$root \
		PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig:$$root/usr/share/pkgconfig \
		$(MAKE) $(submake_flags) BUILD=$(arm64_build) CC="aarch64-linux-gnu-gcc --sysroot=$$root" \
		CXX="aarch64-linux-gnu-g++ --sysroot=$$root" \
		CLANG="$(CLANG) --sysroot=$$root -idirafter $$root/usr/include/aarch64-linux-gnu" all workloads

test-arm64: test-%: arm64
	@HOOKPERF_BUILD=$(arm64_build) spec/guest/run $* '$(TAG)' $(BUILD)/results-$*.tsv $(SPEC)
