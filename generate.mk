# The example of docs/example-generate.md. It fetches 510 MB of models, so it is no part of CI.

.PHONY: generate-example generate-test

generate-example: build
	@$(SETUP) generate
	.cache/generate/bin/python examples/generate/fetch.py .cache/generate-models

generate-test: generate-example
	go test -tags peers -count=1 -timeout 15m -v $(TESTFLAGS) ./appliance/peers -run '^TestGenerateExample'
