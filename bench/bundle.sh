#!/usr/bin/env bash
# Packs what a GPU machine with no toolchain needs, as archives that unpack into one folder, where bench/gpu.sh runs.
# Usage: bundle.sh DATA OUT [BUNDLE...]   where a bundle is programs, pictures or export; all by default.
set -euo pipefail
data=$(realpath "$1") out=$(realpath -m "$2")
shift 2
[[ $# -gt 0 ]] || set -- programs pictures export
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PATH:/usr/sbin
limit=$((60 << 20))
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Copies a program with the libraries that it needs beyond the C library's own, behind a script that finds them.
add_peer() {
	local path
	path=$(command -v "$1")
	mkdir -p "$stage/peers/lib"
	cp "$path" "$stage/peers/lib/"
	ldd "$path" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|rt|resolv)\.so/ {print $3}' | xargs cp -t "$stage/peers/lib"
	cat >"$stage/peers/$1" <<-END
		#!/bin/sh
		lib=\$(dirname "\$0")/lib
		LD_LIBRARY_PATH=\$lib exec "\$lib/$1" "\$@"
	END
	chmod +x "$stage/peers/$1"
}

stage_programs() {
	mkdir -p "$stage"/{bin,tests,bench,.cache/lib}
	strip -o "$stage/bin/gantry" bin/gantry
	go test -c -tags gpu -ldflags=-s -o "$stage/tests/" ./pipeline/backend/cuda ./pipeline/decode ./appliance/e2e
	cp -r --parents pipeline/decode/testdata "$stage/"
	cp .cache/lib/libonnxruntime.so* "$stage/.cache/lib/"
	cp bench/{gpu.sh,gpu_peers.py,gpu_tune.py} "$data/../peers/torch_yolov8s.py" "$stage/bench/"
	for peer in mosquitto mosquitto_passwd; do add_peer "$peer"; done
	bench/make_clips.sh "$data" .cache/clips
	mkdir "$stage/clips"
	cp -r .cache/clips/{hd,camera.mp4,720p.jpg} "$stage/clips/"
}

stage_pictures() {
	mkdir -p "$stage/data/models"
	cp -r "$data"/{coco,jpeg} "$stage/data/"
	cp "$data"/models/yolov8s{.pt,-coco.json} "$stage/data/models/"
}

stage_export() {
	mkdir -p "$stage/data/models"
	cp "$data/models/yolov8s.onnx" "$stage/data/models/"
}

mkdir -p "$out"
for bundle; do
	stage=$scratch/$bundle
	"stage_$bundle"
	chmod -R u+w "$stage"
	tar -C "$stage" -c . | gzip >"$out/$bundle.tar.gz"
	size=$(stat -c %s "$out/$bundle.tar.gz")
	echo "$out/$bundle.tar.gz: $((size >> 20)) MiB"
	[[ $size -lt $limit ]] || { echo "bundle.sh: $bundle is over $((limit >> 20)) MiB" >&2; exit 1; }
done
