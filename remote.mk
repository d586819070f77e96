# Cameras on remote servers that are killed, and what sending pictures costs. It is outside CI: see docs/remote.md.

.PHONY: remote-test

# CI=true makes missing data a failure, not a skip.
remote-test: build
	@$(SETUP) peers python
	CI=true GANTRY_TEST_REMOTE=1 GANTRY_TEST_BINARY='$(CURDIR)/bin/gantry' \
		go test -count=1 -v -timeout 30m -run '^TestRemote' $(TESTFLAGS) ./appliance/e2e
