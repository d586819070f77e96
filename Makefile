VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -X gantry/appliance/internal/version.Version=$(VERSION)
SETUP := appliance/packaging/setup.sh
VENV := .cache/venv/bin

# Go turns cgo off when it finds no C compiler, and the failure that follows does not say so.
export CGO_ENABLED := 1

sources = $(shell find . -name '$(1)' -not -path './.cache/*' -not -path './dist/*')

.PHONY: build run test lint clean

build:
	@$(SETUP) compiler onnxruntime
	go build -ldflags '$(LDFLAGS)' -o bin/gantry ./appliance/cmd/gantry

# SOURCE and MODEL go by the environment and unexpanded, so that a password may hold quotes or a dollar sign.
run: export DEMO_SOURCE := $(value SOURCE)
run: export DEMO_MODEL := $(value MODEL)
unexport SOURCE MODEL
run: build
	@exec appliance/packaging/demo.sh

# These only compute, and start no goroutine. Watching each of their memory accesses would double the tests' time.
UNWATCHED := compress/flate image/... golang.org/x/image/... github.com/x448/float16 gantry/internal/testmodel gantry/pipeline/vision \
	$(addprefix gantry/pipeline/internal/,checkpoint detr graph layers/... view yolo)

# -count=1, because the test cache cannot see the sources of the program that the end-to-end tests build.
# GOFLAGS reaches that build too. -p 3 fills the time in which tests wait, and `make lint` runs vet.
test: export GOFLAGS += $(UNWATCHED:%=-gcflags=%=-race=false)
test:
	@$(SETUP) compiler onnxruntime nvidia peers browser python
	go test -race -vet=off -p 3 -count=1 -timeout 15m $(TESTFLAGS) ./...

# golangci-lint runs vet too, but does not report on all of a file that uses cgo.
lint:
	@$(SETUP) compiler python linters
	go vet ./pipeline/internal/native/...
	.cache/bin/golangci-lint run
	shellcheck .ci/run $(call sources,*.sh)
	$(VENV)/ruff check --no-cache $(call sources,*.py)
	$(VENV)/mypy --cache-dir .cache/mypy --ignore-missing-imports --disallow-untyped-defs $(call sources,*.py)

clean:
	rm -rf bin dist

-include gpu.mk
-include tensorrt.mk
-include triton.mk
-include package.mk
-include gstreamer.mk
-include soak.mk
-include generate.mk
-include crops.mk
-include remote.mk
-include eval.mk
