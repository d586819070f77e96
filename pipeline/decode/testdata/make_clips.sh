#!/usr/bin/env bash
# Makes the clips that the GPU tests decode, and FFmpeg's checksum of each frame. The GPU machine needs no FFmpeg.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

clip() { # NAME SIZE PIXEL-FORMAT FFMPEG-ARGUMENTS...
	ffmpeg -nostdin -v error -y -f lavfi -i "testsrc2=s=$2:r=10" -frames:v 20 -pix_fmt "$3" -crf 40 "${@:4}" -bitexact "$1.mp4"
	ffmpeg -nostdin -v error -i "$1.mp4" -f framemd5 - | awk '!/^#/ {print $NF}' >"$1.md5"
}

groups=keyint=10:min-keyint=10:scenecut=0:b-adapt=0
clip h264 350x198 yuv420p -c:v libx264 -x264-params "$groups:bframes=0" -colorspace bt709 -color_range pc
clip h264-b 416x240 yuv420p -c:v libx264 -x264-params "$groups:bframes=3"
clip h265-b 350x198 yuv420p -c:v libx265 -x265-params "$groups:bframes=3:log-level=error:info=0" -colorspace bt709
clip h264-444 350x198 yuv444p -c:v libx264 -x264-params "$groups:bframes=0"
