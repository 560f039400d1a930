# The flame graph's page: its files become the one module that hookperf.profile requires.

page_directory := lua/hookperf/profile/page
# A copy of a released tool asks for it by this name.
page_module := $(GENERATED)/lua/shelf/flame_page.lua
embedded += $(page_module)
biome = biome=$$(tools/conda-program biome=2.4 biome) && cd $(page_directory) && "$$biome"

.PHONY: lint-page format-page

$(GENERATED)/embedded.o: $(page_module)

$(page_module): tools/bundle-page $(wildcard $(page_directory)/*)
	$(call step,BUNDLE) tools/bundle-page $(page_directory) > $@

lint-page:
	$(call announce,PAGE) $(biome) ci --error-on-warnings

format-page:
	$(biome) check --write
