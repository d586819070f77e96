#!/usr/bin/env bash
# Scores the detections that gpu.sh brought back: against COCO's labels, Ultralytics' boxes and this machine's cpu engine.
# Usage: score_gpu.sh DATA RESULTS
set -euo pipefail
data=$1 results=$2
root=$(dirname "${BASH_SOURCE[0]}")/..
found=$(mktemp -d)
trap 'rm -rf "$found"' EXIT
tar -C "$found" -xf "$results/detections.tar.gz"

status=0
score() { # MEASURE REFERENCE DETECTIONS
	printf '%-28s' "$(basename "$3" .jsonl)"
	"$root/.cache/venv/bin/python" "$root/bench/score.py" "$@" || status=1
}
for file in "$found"/map-*; do score map "$data/coco/instances.json" "$file"; done
for file in "$found"/coco-*; do score agree "$data/models/yolov8s-coco.json" "$file"; done
"$root/bin/gantry" detect --engine cpu --json --model "$data/models/yolov8s.pt" "$root"/.cache/clips/hd/* >"$found/cpu.jsonl"
for clip in "$root"/.cache/clips/hd/*; do
	name=$(basename "$clip")
	echo "$name"
	grep -F "/$name\"" "$found/cpu.jsonl" >"$found/reference.jsonl"
	for file in "$found"/hd-*; do score agree "$found/reference.jsonl" "$file"; done
done
exit $status
