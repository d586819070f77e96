package main

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gantry/appliance/internal/annotate"
	"gantry/appliance/internal/detect"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/hub"
	"gantry/appliance/internal/sources"
	"gantry/pipeline"
	"gantry/pipeline/convert"
	"gantry/pipeline/infer/repository"
)

// detectModelName is the model's name in the repository that lasts for one run.
const detectModelName = "detector"

type detectCommand struct {
	Inputs []string `arg:"" name:"input" help:"JPEG or PNG images, folders of them, video files, camera URLs (rtsp, rtsps, http or https), or USB cameras such as /dev/video0."`

	Model      string  `required:"" placeholder:"FILE" help:"A YOLOv8 or YOLO11 .pt or .onnx file, or a hub name: yolov8s or detr-resnet-50."`
	Engine     string  `default:"auto" help:"What runs the network: auto, tensorrt, cuda or cpu."`
	Confidence float32 `default:"0.25" help:"Score that a box must exceed, from 0 to 1."`
	IoU        float32 `name:"iou" default:"0.45" help:"Overlap above which the weaker of two boxes of a class is dropped, from 0 to 1."`
	Annotate   string  `placeholder:"DIR" help:"Save each picture in this folder, with its boxes drawn."`
	JSON       bool    `name:"json" help:"Print a line of JSON for each picture."`
	MaxFrames  int64   `placeholder:"N" help:"Take at most this many frames from each video or camera."`

	Fingerprint string `xor:"trust" placeholder:"SHA256" help:"Accept only the camera certificate with this SHA-256."`
	CAFile      string `xor:"trust" name:"ca-file" placeholder:"FILE" help:"Accept camera certificates signed by an authority in this file."`
	SkipVerify  bool   `xor:"trust" help:"Accept any certificate from a camera."`
}

func (c *detectCommand) trust() sources.Trust {
	return sources.Trust{Fingerprint: c.Fingerprint, CAFile: c.CAFile, SkipVerify: c.SkipVerify}
}

func (c *detectCommand) Validate() error {
	fraction := func(value float32) bool { return value >= 0 && value <= 1 }
	switch {
	case !fraction(c.Confidence):
		return fmt.Errorf("--confidence is %g; use a number from 0 to 1, such as 0.25", c.Confidence)
	case !fraction(c.IoU):
		return fmt.Errorf("--iou is %g; use a number from 0 to 1, such as 0.45", c.IoU)
	case c.MaxFrames < 0:
		return fmt.Errorf("--max-frames is %d; use 1 or more, or 0 for all", c.MaxFrames)
	case !slices.Contains(engines.Names, c.Engine):
		return fmt.Errorf("--engine is %q; choose one of %s", c.Engine, strings.Join(engines.Names, ", "))
	}
	return c.trust().Check()
}

func (c *detectCommand) Run(ctx context.Context, log *slog.Logger) error {
	options := detect.Options{
		// To the detector a zero means its default, so the least number above stands for it.
		Thresholds: pipeline.Thresholds{
			Confidence: max(c.Confidence, math.SmallestNonzeroFloat32), IoU: max(c.IoU, math.SmallestNonzeroFloat32),
		},
		MaxFrames: uint64(c.MaxFrames), JSON: c.JSON, Trust: c.trust(), Out: os.Stdout, Faults: os.Stderr, Log: log,
	}
	if c.Annotate != "" {
		var err error
		if options.Annotated, err = annotate.NewFolder(c.Annotate); err != nil {
			return fmt.Errorf("--annotate: %w", err)
		}
	}
	source, err := hub.Resolve(ctx, c.Model, os.Stderr)
	if err != nil {
		return err
	}
	set, err := openEngines(ctx, c.Engine, log)
	if err != nil {
		return err
	}
	defer set.Close()
	repo, detector, err := loadDetector(ctx, source, set, log)
	if err != nil {
		return err
	}
	defer repo.Close()
	options.Detector, options.Pool, options.GPU = detector, set.Pool(), set.Decoders()
	return detect.Run(ctx, c.Inputs, options)
}

// openEngines keeps tuned kernels in the user's cache folder.
func openEngines(ctx context.Context, engine string, log *slog.Logger) (*engines.Set, error) {
	return openEnginesWith(ctx, engines.Config{Engine: engine}, log)
}

func openEnginesWith(ctx context.Context, config engines.Config, log *slog.Logger) (*engines.Set, error) {
	if cache, err := os.UserCacheDir(); err == nil {
		config.CacheDir = filepath.Join(cache, "gantry", "engines")
	}
	return engines.Open(ctx, config, log)
}

// loadDetector builds the very ensemble that the server would run. Its files go as soon as they are loaded,
// so that a closed pipe or a kill leaves nothing behind.
func loadDetector(ctx context.Context, source string, set *engines.Set, log *slog.Logger) (*repository.Repository, *pipeline.Detector, error) {
	dir, err := os.MkdirTemp("", "gantry-detect-")
	if err != nil {
		return nil, nil, fmt.Errorf("%w; set TMPDIR to a folder with room for the model", err)
	}
	defer os.RemoveAll(dir)
	if _, err := convert.Add(ctx, convert.Options{Source: source, Repository: dir, Name: detectModelName, DetectorOnly: true}); err != nil {
		return nil, nil, err
	}
	repo, err := repository.Open(ctx, repository.Options{Dirs: []string{dir}, Backends: set.Backends(), Log: log})
	if err != nil {
		return nil, nil, err
	}
	detector, err := pipeline.NewDetector(ctx, repo, detectModelName)
	if err != nil {
		_ = repo.Close() // err is the one to report
		return nil, nil, err
	}
	return repo, detector, nil
}
