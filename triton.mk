# bin/gantry with Triton's real clients, and beside the real Triton. See docs/triton.md.

PEERS := go test -tags peers -count=1 -timeout 15m $(TESTFLAGS) ./appliance/peers

.PHONY: clients-test triton-compare triton-bench load-compare

clients-test: build
	@$(SETUP) clients perfanalyzer
	$(PEERS) -run '^TestClients|^TestManual'

triton-compare: build
	@$(SETUP) clients perfanalyzer triton
	$(PEERS) -run '^TestCompare|^TestManual'

triton-bench: build
	@$(SETUP) perfanalyzer triton
	$(PEERS) -v -run '^TestSpeedTable'

load-compare: build
	@$(SETUP) perfanalyzer triton
	$(PEERS) -v -run '^TestLoad'
