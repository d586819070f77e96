# What needs an NVIDIA card, here or on another machine. See docs/gpu.md.

DATA ?= $(or $(GANTRY_TEST_DATA),../shared/data)

.PHONY: gpu-test gpu-bundle gpu-score

gpu-test:
	@$(SETUP) compiler onnxruntime
	go test -tags gpu -timeout 30m $(TESTFLAGS) ./pipeline/backend/cuda ./pipeline/decode

gpu-bundle: build
	@$(SETUP) peers
	bench/bundle.sh '$(DATA)' dist/gpu-bundle

# RESULTS is the folder that bench/gpu.sh filled on the GPU machine.
gpu-score: build
	@$(SETUP) python
	bench/score_gpu.sh '$(DATA)' '$(RESULTS)'
