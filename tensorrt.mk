# The tests of the tensorrt engine that need NVIDIA's libraries, or a card. See docs/tensorrt.md.

TENSORRT := pipeline/backend/tensorrt

.PHONY: tensorrt-test tensorrt-gpu-test

# Needs no GPU.
tensorrt-test: build
	@$(SETUP) python
	@$(TENSORRT)/testdata/fetch.sh
	go test -tags tensorrt -count=1 -timeout 30m -v -run Wheel $(TESTFLAGS) ./$(TENSORRT) ./pipeline/backend/onnx

# GANTRY_LIBRARY_PATH may name libraries that are installed already. Otherwise TensorRT-RTX is fetched.
tensorrt-gpu-test: build
	@$(SETUP) python
	@test -n "$$GANTRY_LIBRARY_PATH" || $(TENSORRT)/testdata/fetch.sh plugin
	GANTRY_LIBRARY_PATH="$${GANTRY_LIBRARY_PATH:-$(CURDIR)/.cache/tensorrt/rtx}:$(CURDIR)/.cache/lib" \
		go test -tags tensorrt -count=1 -timeout 90m -v -run OnCard $(TESTFLAGS) ./$(TENSORRT)
