package main

import (
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

func TestBenchExitCodes(t *testing.T) {
	testenv.Libraries()
	t.Chdir(filepath.Dir(testmodel.Checkpoint(t, testmodel.Options{Size: 160})))
	picture, err := os.Create("a.jpg")
	if err != nil {
		t.Fatal(err)
	}
	defer picture.Close()
	if err := jpeg.Encode(picture, image.NewGray(image.Rect(0, 0, 64, 48)), nil); err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]int{
		"network --size 64X32 --batch 1": 0, "jpeg a.jpg --json": 0, "jpeg a.jpg --grpc": 0, "video a.jpg": 0,
		"network --batch 64": exitFailure, "jpeg tiny.pt": exitFailure, "video b.mp4": exitFailure, "cameras a.jpg": exitFailure,
		"network --size 640": exitUsage, "network --batch 0": exitUsage, "network --duration 0s": exitUsage, "network --engine gpu": exitUsage,
		"jpeg a.jpg --grpc --concurrency 2": exitUsage, "video a.jpg --in-flight 0": exitUsage, "video a.jpg --streams 5000": exitUsage,
		"cameras a.jpg --count 0": exitUsage, "cameras a.jpg --fps NaN": exitUsage, "cameras a.jpg --mqtt 127.0.0.1": exitUsage,
		"cameras a.jpg --p99-limit 0s": exitUsage,
	} {
		kind, rest, _ := strings.Cut(arguments, " ")
		if got := execute(strings.Fields("bench " + kind + " --engine cpu --model tiny.pt --duration 100ms --warm-up 0s " + rest)); got != want {
			t.Errorf("%q: exit code %d, want %d", arguments, got, want)
		}
	}
}
