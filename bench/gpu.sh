#!/usr/bin/env bash
# Runs the GPU tests and benchmarks in the folder into which the bundles were unpacked.
# Usage: gpu.sh RESULTS [PART...]   where a part is tests, detections, appliance, sanitizer, speed or tune; all but tune by default.
# Take RESULTS to the build machine, and score it there with `make gpu-score`.
# shellcheck disable=SC2317 # the parts are called by name
set -uo pipefail
results=$(realpath -m "$1")
shift
[[ $# -gt 0 ]] || set -- tests detections appliance sanitizer speed
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export GANTRY_TEST_ROOT=$PWD GANTRY_TEST_DATA=$PWD/data GANTRY_TEST_BINARY=$PWD/bin/gantry GANTRY_TEST_ENGINE=cuda
export PATH=$PWD/bin:$PWD/peers:$PATH XDG_CACHE_HOME=$PWD/.cache PYTHONUNBUFFERED=1
# All parts share the kernels that the first has chosen.
mkdir -p "$results" .cache/gantry/engines
ln -sfn gantry/engines .cache/gpu

part_tests() {
	tests/decode.test -test.v -test.run GPU
	local decoding=$?
	tests/cuda.test -test.v -test.skip KernelsCompile && return "$decoding"
}

# The names tell score_gpu.sh what to score each file against.
detect_all() { # PATH-NAME MODEL
	local detect=(gantry --log-level warn detect --engine cuda --json --model "data/models/yolov8s.$2") found=.cache/detections
	"${detect[@]}" --confidence 0.001 --iou 0.7 data/coco/images >"$found/map-$1.jsonl" &&
		"${detect[@]}" data/coco/images >"$found/coco-$1.jsonl" &&
		"${detect[@]}" clips/hd/* >"$found/hd-$1.jsonl"
}

part_detections() {
	mkdir -p .cache/detections
	detect_all pt pt && detect_all onnx onnx && GANTRY_CUDA_PASCAL=1 detect_all pascal pt &&
		tar -C .cache/detections -czf "$results/detections.tar.gz" .
}

part_appliance() { GANTRY_TEST_CAMERAS=32 tests/e2e.test -test.v -test.run MJPEGCameras; }

# cuDNN and nvJPEG probe with calls that they expect to fail, so the driver's return codes are left to the program.
part_sanitizer() {
	local sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
	"${sanitize[@]}" tests/cuda.test -test.run 'EveryOperator|Suppression' &&
		"${sanitize[@]}" gantry detect --engine cuda --max-frames 3 --model data/models/yolov8s.pt \
			clips/hd/h26?-bt709-tv.mp4 clips/720p.jpg data/jpeg/orientation/Portrait_7.jpg data/jpeg/image-rs | tail -n 1 &&
		"${sanitize[@]}" --tool racecheck --kernel-name 'regex=^(suppress|letterbox)$' tests/cuda.test -test.run Suppression
}

part_speed() { python3 bench/gpu_peers.py --reports "$results/speed.jsonl" network single jpeg grpc video cameras memory; }

# shellcheck disable=SC2086 # the flags are several words
part_tune() { python3 bench/gpu_tune.py "$results" ${TUNE_FLAGS:-}; }

status=0
for part; do
	echo "== $part"
	started=$SECONDS
	"part_$part" || { echo "== $part FAILED"; status=1; }
	echo "== $part took $((SECONDS - started)) s"
done > >(tee "$results/log.txt") 2>&1
exit $status
