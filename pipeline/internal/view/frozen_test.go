package view

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// Unlike the other faults, these depend on the encoder's work between samples, so they are made at a camera's frame rate.
func TestFrozenOrStill(t *testing.T) {
	const (
		x264  = "-c:v libx264 -preset veryfast -pix_fmt yuv420p "
		noise = "noise=c0s=4:c0f=t"

		coarse      = x264 + "-g 10 -crf 32 -bf 0"
		lowLatency  = x264 + "-g 20 -b:v 400k -tune zerolatency"
		starved     = x264 + "-g 10 -b:v 300k -maxrate 300k -bufsize 300k"
		mjpegAtRate = "-c:v mjpeg -b:v 2M -pix_fmt yuvj420p"
	)
	// On these finely textured scenes, these encoders keep changing a frozen picture as much as a sensor would.
	hiddenFreezes := map[string][]string{
		"one-by-one-person": {mjpegAtRate},
		"vtest":             {mjpegAtRate, coarse, lowLatency, starved},
	}
	type frozenTrial struct {
		want             Faults
		filter, encoding string
	}
	trials := []frozenTrial{{Frozen, "null", x264 + "-g 10"}, {Frozen, clock, x264 + "-g 25 -crf 28"}, {0, noise, x264 + "-g 20"}}
	if sweepDir != "" {
		trials = append(trials, []frozenTrial{
			{Frozen, "null", x264},
			{Frozen, "null", coarse},
			{Frozen, "null", x264 + "-g 15 -preset ultrafast"},
			{Frozen, "null", lowLatency},
			{Frozen, clock, starved},
			{Frozen, "null", encodings["mjpeg"]},
			{Frozen, clock, mjpegAtRate},
			{0, noise, x264 + "-g 50"},
			{0, noise, x264 + "-g 10 -crf 30"},
			{0, "noise=c0s=2:c0f=t", x264 + "-g 10"},
			{0, "noise=c0s=2:c0f=t", encodings["mjpeg"]},
		}...)
	}
	stride := 5 // frames of 10 a second
	if sweepDir != "" {
		stride = 1
	}
	step := time.Duration(stride) * time.Second / 10
	thinned := fmt.Sprint(",framestep=", stride)
	for name, path := range clips(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trials := trials
			if sweepDir == "" && name != "car" {
				trials = trials[:1]
			}
			clean := decode(t, path, fmt.Sprintf("trim=0:%d,fps=10", trialStart)+thinned)
			for _, trial := range trials {
				graph := fmt.Sprintf("trim=0:%d,fps=10,tpad=stop_mode=clone:stop_duration=%d,trim=start=%d,%s", trialStart, trialFor+4, trialStart-3, trial.filter)
				held := decode(t, encode(t, path, graph, trial.encoding), "trim=start_frame=30"+thinned)
				what := trial.filter + " " + trial.encoding
				if slices.Contains(hiddenFreezes[name], trial.encoding) {
					t.Logf("known limit: %s: %+v", what, newPlayer(step).play(held...))
					continue
				}
				p := newPlayer(step)
				p.play(clean...)
				expectRound(t, what, trial.want, p, held, clean)
				expectRound(t, what+" from the start", trial.want, newPlayer(step), held, clean)
			}
		})
	}
}

func TestStillSpellsThroughAnEncoder(t *testing.T) {
	if sweepDir == "" {
		t.Skip("set GANTRY_VIEW_SWEEP to a folder")
	}
	for name, path := range clips(t) {
		for _, encoding := range []string{"-g 20 -crf 30", "-g 250", "-g 50 -b:v 150k"} {
			samples := decode(t, encode(t, path, "fps=10", "-c:v libx264 -preset veryfast "+encoding), "fps=5")
			if o := newPlayer(time.Second / 5).play(slices.Repeat(samples, 2)...); o.ever != 0 {
				t.Errorf("%s %s: %v", name, encoding, o.ever)
			}
		}
	}
}
