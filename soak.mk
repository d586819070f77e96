# The long runs, outside CI. docs/soak.md has the method.
SOAK_MINUTES ?= 20
FUZZ_TIME ?= 30s

.PHONY: soak footprint viewers fuzz

soak: build
	@$(SETUP) peers
	SOAK_MINUTES=$(SOAK_MINUTES) SOAK_MODEL='$(abspath $(SOAK_MODEL))' GANTRY_TEST_BINARY='$(CURDIR)/bin/gantry' \
		go test -count=1 -v -timeout $(SOAK_MINUTES)m600s -run '^TestSoak$$' ./appliance/e2e

# CI=true makes missing data a failure, not a skip.
footprint: build
	@$(SETUP) peers
	CI=true GANTRY_TEST_FOOTPRINT=1 GANTRY_TEST_BINARY='$(CURDIR)/bin/gantry' \
		go test -count=1 -v -timeout 5m -run '^TestFootprint' ./appliance/e2e

# What the console's live pictures take from detection. PREVIEW_MODEL may name a model file.
viewers: build
	@$(SETUP) peers
	CI=true GANTRY_TEST_VIEWERS=1 PREVIEW_MODEL='$(abspath $(PREVIEW_MODEL))' GANTRY_TEST_BINARY='$(CURDIR)/bin/gantry' \
		go test -count=1 -v -timeout 5m -run '^TestTenViewers' ./appliance/e2e

# Go fuzzes one target at a time. A failure does not keep the others from their turn.
fuzz:
	@$(SETUP) compiler onnxruntime
	@failed=; for found in $$(grep -oH '^func Fuzz[A-Za-z0-9_]*' $(call sources,*_test.go) | sed 's/:func /:/'); do \
		package=$$(dirname $${found%:*}); target=$${found#*:}; echo "$$package $$target"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 5s $$package || failed="$$failed $$package:$$target"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }
