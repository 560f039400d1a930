# The flame graph's page: its files become the one module that the tools require.

page_directory := hooks/shelf/page
page_module := $(GENERATED)/hooks/shelf/flame_page.lua
embedded += $(page_module)

.PHONY: lint-page format-page

$(GENERATED)/embedded.o: $(page_module)

$(page_module): tools/bundle-page $(wildcard $(page_directory)/*)
	$(call step,BUNDLE) tools/bundle-page $(page_directory) > $@

lint-page:
	$(call announce,PAGE) cd $(page_directory) && $(CURDIR)/tools/biome ci --error-on-warnings

format-page:
	cd $(page_directory) && $(CURDIR)/tools/biome check --write
