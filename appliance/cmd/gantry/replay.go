package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strconv"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/replay"
	"gantry/appliance/internal/sources"
	"gantry/internal/spelling"
	"gantry/pipeline/infer/repository"
)

// replaySize matches the --size of replay.
var replaySize = regexp.MustCompile(`^\s*([1-9]\d{0,4})\s*[xX×]\s*([1-9]\d{0,4})\s*$`)

type replayCommand struct {
	Video string `arg:"" optional:"" help:"A video file."`

	Config     string   `required:"" placeholder:"FILE" help:"The YAML config file."`
	Camera     string   `required:"" placeholder:"NAME" help:"The camera whose rules to try."`
	Detections string   `placeholder:"FILE" help:"Read boxes of the label person from MOT rows, instead of a video. Needs --size and --fps."`
	Size       string   `placeholder:"WxH" help:"The size of the picture that the detections are in, such as 1920x1080."`
	FPS        *float64 `name:"fps" placeholder:"N" help:"Frames a second of the detections."`
	MOT        string   `name:"mot" placeholder:"FILE" help:"Write the tracks to this file, as MOT rows."`
}

func (c *replayCommand) Validate() error {
	switch {
	case c.Video == "" && c.Detections == "":
		return errors.New("name a video file, or give --detections FILE --size WxH --fps N")
	case c.Video != "" && c.Detections != "":
		return errors.New("give a video or --detections, not both")
	case c.Video != "" && (c.Size != "" || c.FPS != nil):
		return errors.New("--size and --fps go with --detections; a video has its own")
	case sources.IsLive(c.Video):
		return fmt.Errorf("%s is a camera, and replay reads files; record it first", sources.Redact(c.Video))
	case c.Video != "":
		return nil
	case c.Size == "" || c.FPS == nil:
		return errors.New("--detections needs --size and --fps, such as --size 1920x1080 --fps 25")
	case !replaySize.MatchString(c.Size):
		return fmt.Errorf("--size is %q; use the width and height in pixels, such as 1920x1080", c.Size)
	case !(*c.FPS >= 0.001 && *c.FPS <= 1000):
		return fmt.Errorf("--fps is %g; use a number from 0.001 to 1000", *c.FPS)
	}
	return nil
}

func (c *replayCommand) Run(ctx context.Context, log *slog.Logger) error {
	if err := c.checkOutput(); err != nil {
		return err
	}
	var labels []string
	if c.Detections != "" {
		labels = []string{replay.Label}
	}
	loaded, err := config.LoadRules(c.Config, labels)
	if err != nil {
		return err
	}
	camera, err := c.findCamera(loaded.Cameras)
	if err != nil {
		return err
	}
	options := replay.Options{Camera: camera.Pipeline(), Events: os.Stdout, Summary: os.Stderr, Log: log}
	if c.Detections != "" {
		return c.playDetections(ctx, camera.ModelLabels, options)
	}
	return c.playVideo(ctx, loaded.Models, camera, options)
}

func (c *replayCommand) findCamera(cameras []config.Camera) (config.Camera, error) {
	var names []string
	for _, camera := range cameras {
		names = append(names, camera.Name)
	}
	if len(names) == 0 {
		return config.Camera{}, fmt.Errorf("%s has no cameras; add one, with the zones and lines to try", c.Config)
	}
	if i := slices.Index(names, c.Camera); i >= 0 {
		return cameras[i], nil
	}
	return config.Camera{}, fmt.Errorf("%s has no camera %q; %s", c.Config, c.Camera, spelling.Advice(c.Camera, names, "cameras"))
}

// checkOutput keeps --mot from overwriting an input.
func (c *replayCommand) checkOutput() error {
	if output, err := os.Stat(c.MOT); err == nil && output.Mode().IsRegular() {
		for _, path := range []string{c.Config, c.Detections, c.Video} {
			if input, err := os.Stat(path); err == nil && os.SameFile(input, output) {
				return fmt.Errorf("--mot would overwrite %s; name another file", path)
			}
		}
	}
	return nil
}

// withTracks opens --mot last, so that a run that cannot start leaves an earlier file as it was.
func (c *replayCommand) withTracks(options replay.Options, play func(replay.Options) error) error {
	if c.MOT == "" {
		return play(options)
	}
	file, err := os.Create(c.MOT)
	if err != nil {
		return fmt.Errorf("--mot: %w", err)
	}
	options.Tracks = file
	return cmp.Or(play(options), file.Close())
}

func (c *replayCommand) playDetections(ctx context.Context, labels []string, options replay.Options) error {
	rows, err := replay.ReadMOT(c.Detections)
	if err != nil {
		return err
	}
	size := replaySize.FindStringSubmatch(c.Size)
	width, _ := strconv.Atoi(size[1]) // the pattern allows only digits
	height, _ := strconv.Atoi(size[2])
	return c.withTracks(options, func(options replay.Options) error {
		return replay.Detections(ctx, replay.Recording{Rows: rows, Width: width, Height: height, FPS: *c.FPS, Labels: labels}, options)
	})
}

func (c *replayCommand) playVideo(ctx context.Context, settings config.Models, camera config.Camera, options replay.Options) error {
	source, err := replay.OpenVideo(c.Video, options.Log)
	if err != nil {
		return err
	}
	set, err := openEnginesWith(ctx, engines.Config{Engine: settings.Engine, Python: settings.Python}, options.Log)
	if err != nil {
		return err
	}
	defer set.Close()
	repo, err := repository.Open(ctx, repository.Options{Dirs: []string{settings.Repository}, ConfigName: settings.ConfigName, Backends: set.Backends(), Log: options.Log})
	if err != nil {
		return err
	}
	defer repo.Close()
	if options.Camera, err = new(cameramodels.Set).Settings(ctx, repo, camera); err != nil {
		return err
	}
	options.Camera.Pool, options.Camera.GPU = set.Pool(), set.Decoders()
	return c.withTracks(options, func(options replay.Options) error { return replay.Video(ctx, source, options) })
}
