# What the targets that install packages share, and the check for the one that does not.

JOBS ?= $(shell nproc)

# They build in a make of their own, which starts once the packages are there.
submake_flags = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: toolchain

# Asks for the tools rather than for the packages, so that a LuaJIT built by hand will do.
toolchain:
	@{ command -v $(firstword $(CC)) && command -v $(firstword $(CLANG)) && \
		pkg-config --exists $(LIBRARIES); } >/dev/null 2>&1 || { \
		echo "Building needs $(CC), $(CLANG), pkg-config and the libraries $(LIBRARIES)."; \
		echo "As Debian packages: $$(tools/packages missing build)"; \
		echo "On Debian, 'tools/packages install build' installs them."; \
		exit 1; } >&2

$(objects) $(GENERATED)/precompile $(filter $(GENERATED)/%,$(embedded)): | toolchain
