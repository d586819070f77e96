package main

import (
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

func TestDetectExitCodes(t *testing.T) {
	testenv.Libraries()
	model, scratch := testmodel.Checkpoint(t, testmodel.Options{Size: 320}), t.TempDir()
	t.Chdir(filepath.Dir(model))
	t.Setenv("TMPDIR", scratch)
	picture, err := os.Create("a.png")
	if err != nil {
		t.Fatal(err)
	}
	defer picture.Close()
	if err := png.Encode(picture, image.NewGray(image.Rect(0, 0, 64, 48))); err != nil {
		t.Fatal(err)
	}
	for arguments, want := range map[string]int{
		"a.png": 0, "--confidence 1 --iou 0 --json a.png": 0,
		"b.png a.png": exitFailure, "--annotate a.png a.png": exitFailure, "--model a.png a.png": exitFailure,
		"": exitUsage, "--confidence 25 a.png": exitUsage, "--confidence NaN a.png": exitUsage, "--iou=-1 a.png": exitUsage,
		"--max-frames=-1 a.png": exitUsage, "--engine gpu a.png": exitUsage,
		"--fingerprint 12 a.png": exitUsage, "--ca-file a.png a.png": exitUsage, "--skip-verify --ca-file a.png a.png": exitUsage, "--skip-verify a.png": 0,
	} {
		if got := execute(strings.Fields("detect --engine cpu --model tiny.pt " + arguments)); got != want {
			t.Errorf("%q: exit code %d, want %d", arguments, got, want)
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}
