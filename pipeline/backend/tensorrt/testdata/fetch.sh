#!/usr/bin/env bash
# Unpacks NVIDIA's and Microsoft's wheels, about 600 MB, under .cache/tensorrt for the tests with the tag tensorrt.
# Usage: fetch.sh [plugin]   where plugin stops after the TensorRT-RTX plugin.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../../.." && pwd)
into=$root/.cache/tensorrt python=$root/.cache/venv/bin/python
mkdir -p "$into"
scratch=$(mktemp -d "$into/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

unpack() { # FOLDER REQUIREMENT SHA256 FOLDER_IN_WHEEL
	[[ ! -d $into/$1 ]] || return 0
	echo "fetching $2" >&2
	echo "$2 --hash=sha256:$3" >"$scratch/requirements.txt"
	"$python" -m pip download --quiet --no-deps --only-binary :all: --require-hashes --python-version 3.12 \
		--platform manylinux_2_28_x86_64 --dest "$scratch/$1" -r "$scratch/requirements.txt" >&2
	"$python" -m zipfile -e "$scratch/$1"/*.whl "$scratch/$1/files"
	mv "$scratch/$1/files/$4" "$into/$1"
}

unpack rtx onnxruntime-ep-nv-tensorrt-rtx-cu12==0.5.0 \
	d71fcbaf4adc627d82fffa6bbac9300a4bfc58fbfa604929b601d22211083d47 onnxruntime_ep_nv_tensorrt_rtx
for library in libtensorrt_rtx libtensorrt_onnxparser_rtx; do
	ln -sf "$library.so.1.7.1" "$into/rtx/$library.so.1"
	ln -sf "$library.so.1.7.1" "$into/rtx/$library.so"
done
[[ ${1:-} != plugin ]] || exit 0

unpack gpu onnxruntime-gpu==1.25.1 264b65ed81c1a32c2e410423ef3e4ba3ebb603c099d5a374c8780fbeb3496239 onnxruntime/capi

# The bindings are built for each version of Python, so they have no one hash.
if [[ ! -d $into/builder ]]; then
	echo "fetching the TensorRT-RTX builder" >&2
	"$python" -m pip install --quiet --no-deps --only-binary :all: --target "$scratch/builder" \
		tensorrt-rtx-cu13-libs==1.7.1.116 tensorrt-rtx-cu13-bindings==1.7.1.116 >&2
	mv "$scratch/builder" "$into/builder"
fi
