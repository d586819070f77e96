#!/usr/bin/env bash
# Runs the GPU tests and benchmarks in the folder into which the bundles were unpacked.
# Usage: gpu.sh RESULTS [PART...]   where a part is network, detections, appliance or tests; all by default.
# Take RESULTS to the build machine, and score it there with `make gpu-score`.
# shellcheck disable=SC2317 # the parts are called by name
set -uo pipefail
results=$(realpath -m "$1")
shift
[[ $# -gt 0 ]] || set -- network detections appliance tests
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export GANTRY_TEST_ROOT=$PWD GANTRY_TEST_DATA=$PWD/data GANTRY_TEST_BINARY=$PWD/bin/gantry GANTRY_TEST_ENGINE=cuda
export PATH=$PWD/bin:$PWD/peers:$PATH XDG_CACHE_HOME=$PWD/.cache PYTHONUNBUFFERED=1
# All parts share the kernels that the first has chosen.
mkdir -p "$results" .cache/gantry/engines
ln -sfn gantry/engines .cache/gpu

part_network() {
	tests/cuda.test -test.run '^$' -test.bench Network -test.benchtime 200x && python3 bench/torch_yolov8s.py
}

part_detections() {
	local found=$PWD/.cache/detections model
	mkdir -p "$found"
	for model in data/models/yolov8s.*; do
		gantry detect --engine cuda --json --model "$model" --confidence 0.001 --iou 0.7 data/coco/images >"$found/map-${model##*.}.jsonl" &&
			gantry detect --engine cuda --json --model "$model" data/coco/images >"$found/coco-${model##*.}.jsonl" || return
	done
	gantry detect --engine cuda --json --model data/models/yolov8s.pt clips/hd/*.mjpeg >"$found/hd.jsonl" || return
	tar -C "$found" -czf "$results/detections.tar.gz" .
}

part_appliance() { GANTRY_TEST_CAMERAS=32 tests/e2e.test -test.v -test.run MJPEGCameras; }

part_tests() { tests/cuda.test -test.v -test.skip KernelsCompile; }

status=0
for part; do
	echo "== $part"
	started=$SECONDS
	"part_$part" || { echo "== $part FAILED"; status=1; }
	echo "== $part took $((SECONDS - started)) s"
done > >(tee "$results/log.txt") 2>&1
exit $status
