# The example of docs/example-crops.md with its real weights. python3 must have torch, transformers and onnx, so it is no part of CI.

.PHONY: crops-test

crops-test: build
	@$(SETUP) peers
	GANTRY_TEST_BINARY=$(CURDIR)/bin/gantry go test -tags peers -count=1 -timeout 15m -v $(TESTFLAGS) ./appliance/e2e -run '^TestCropsExample'
