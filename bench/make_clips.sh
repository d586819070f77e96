#!/usr/bin/env bash
# Makes the camera footage for the benchmarks, from the test data. Files that exist are kept.
# Usage: make_clips.sh DATA OUT
set -euo pipefail
data=$1 out=$2
mkdir -p "$out/hd"

encode() { # FILE FFMPEG-ARGUMENTS...
	local file=$1
	shift
	[[ ! -f $file ]] || return 0
	ffmpeg -nostdin -loglevel error -y "$@" "$out/new.${file##*.}"
	mv "$out/new.${file##*.}" "$file"
}

# Four COCO photographs to a frame, which gives 1080p with fine detail and many objects.
mosaic=(-framerate 60 -reinit_filter 0 -pattern_type glob -i "$out/tiles/*.png")
if [[ ! -d $out/tiles ]]; then
	mkdir -p "$out/tiles.new"
	for photo in $(find "$data/coco/images" -name '*.jpg' | sort | head -n 48); do
		ffmpeg -nostdin -loglevel error -y -i "$photo" -vf scale=960:540,format=rgb24 "$out/tiles.new/$(basename "$photo" .jpg).png"
	done
	mv "$out/tiles.new" "$out/tiles"
fi
encode "$out/hd/jpeg.mjpeg" "${mosaic[@]}" -vf tile=2x2,format=yuvj420p -q:v 5
for codec in 264 265; do
	for matrix in bt709 smpte170m; do
		for range in tv pc; do
			quiet=()
			[[ $codec == 264 ]] || quiet=(-x265-params log-level=error)
			encode "$out/hd/h$codec-$matrix-$range.mp4" "${mosaic[@]}" \
				-vf "tile=2x2,scale=out_color_matrix=$matrix:out_range=$range,format=yuv420p" \
				-c:v "libx$codec" "${quiet[@]}" -preset veryfast -crf 32 -colorspace "$matrix" -color_range "$range"
		done
	done
done

# What a plant's camera sends: 1080p at 15 frames/s and 4 Mbit/s, no B-frames. The noise keeps the bit rate up.
encode "$out/camera.mp4" -ss 20 -t 6 -i "$data/video/one-by-one-person-detection.mp4" -an \
	-vf fps=15,scale=1920:1080,noise=alls=4:allf=t -c:v libx264 -preset veryfast -bf 0 -g 30 -b:v 4M -maxrate 4M -bufsize 4M
encode "$out/720p.jpg" "${mosaic[@]}" -vf tile=2x2,scale=1280:720,format=yuvj420p -frames:v 1 -q:v 4
