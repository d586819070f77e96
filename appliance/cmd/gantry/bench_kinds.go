package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"gantry/appliance/internal/bench"
	"gantry/appliance/internal/config"
)

const (
	maxBenchBatch, maxBenchSide = 1024, 4096
	// maxBenchClients is well under what a model's queue holds.
	maxBenchClients, maxBenchInFlight = 1024, 16
	leastBenchFPS, mostBenchFPS       = 0.5, 1000
)

type benchNetworkCommand struct {
	Flags benchFlags `embed:""`
	Batch *int       `placeholder:"N" help:"Pictures in a batch. The default is the most that the engine gains by."`
	Size  string     `placeholder:"WxH" help:"The network's input. The default is that of a 16:9 camera, such as 640x384."`
}

func (c *benchNetworkCommand) shape() (bench.Shape, error) {
	shape := bench.Shape{Batch: orZero(c.Batch)}
	if c.Size == "" {
		return shape, nil
	}
	width, height, _ := strings.Cut(strings.ToLower(c.Size), "x")
	shape.Width, _ = strconv.Atoi(width) // out of range if malformed
	shape.Height, _ = strconv.Atoi(height)
	if min(shape.Width, shape.Height) < 1 || max(shape.Width, shape.Height) > maxBenchSide {
		return shape, fmt.Errorf("--size is %q; give a width and a height of at most %d, such as 640x384", c.Size, maxBenchSide)
	}
	return shape, nil
}

func (c *benchNetworkCommand) Validate() error {
	_, err := c.shape()
	return cmp.Or(c.Flags.check(), checkCount("--batch", c.Batch, maxBenchBatch), err)
}

func (c *benchNetworkCommand) Run(ctx context.Context, log *slog.Logger) error {
	shape, err := c.shape()
	if err != nil {
		return err
	}
	return c.Flags.run(ctx, log, func(b *bench.Bench) (*bench.Report, error) { return b.Network(ctx, shape) })
}

type benchJPEGCommand struct {
	File        string     `arg:"" help:"The JPEG to send, again and again."`
	Flags       benchFlags `embed:""`
	Concurrency *int       `xor:"clients" placeholder:"N" help:"Requests in flight. The default fills every batch."`
	GRPC        bool       `xor:"clients" name:"grpc" help:"Time one client over gRPC on loopback, beside libjpeg-turbo decoding the file."`
}

func (c *benchJPEGCommand) Validate() error {
	return cmp.Or(c.Flags.check(), checkCount("--concurrency", c.Concurrency, maxBenchClients))
}

func (c *benchJPEGCommand) Run(ctx context.Context, log *slog.Logger) error {
	picture, err := bench.ReadPicture(c.File)
	if err != nil {
		return err
	}
	return c.Flags.run(ctx, log, func(b *bench.Bench) (*bench.Report, error) {
		if c.GRPC {
			return b.GRPC(ctx, picture)
		}
		return b.JPEG(ctx, picture, orZero(c.Concurrency))
	})
}

type benchVideoCommand struct {
	File     string     `arg:"" help:"The video file that each stream loops."`
	Flags    benchFlags `embed:""`
	Streams  *int       `placeholder:"N" help:"Decoders that run side by side. The default fills every batch."`
	InFlight int        `default:"2" help:"Frames of a stream on their way to boxes at once. With 1, decoding waits for them."`
}

func (c *benchVideoCommand) Validate() error {
	return cmp.Or(c.Flags.check(), checkCount("--streams", c.Streams, bench.MaxCameras), checkCount("--in-flight", &c.InFlight, maxBenchInFlight))
}

func (c *benchVideoCommand) Run(ctx context.Context, log *slog.Logger) error {
	clip, err := bench.ReadClip(ctx, c.File, log)
	if err != nil {
		return err
	}
	options := bench.VideoOptions{Streams: orZero(c.Streams), InFlight: c.InFlight}
	return c.Flags.run(ctx, log, func(b *bench.Bench) (*bench.Report, error) { return b.Video(ctx, clip, options) })
}

type benchCamerasCommand struct {
	File       string        `arg:"" help:"What each camera plays: H.264 or H.265 over RTSP, or MJPEG over HTTP."`
	Flags      benchFlags    `embed:""`
	Count      *int          `placeholder:"N" help:"Try this many cameras. The default searches for the most."`
	FPS        *float64      `name:"fps" placeholder:"N" help:"Frames that each camera sends a second. The default is the file's rate."`
	AnalyseFPS *float64      `name:"analyse-fps" placeholder:"N" help:"Most frames analysed a second, as a camera's fps in the config. The default is all."`
	MQTT       string        `name:"mqtt" placeholder:"URL" help:"Publish through this broker, such as tcp://127.0.0.1:1883, and count what comes back."`
	P99Limit   time.Duration `name:"p99-limit" default:"100ms" help:"What 99% of the latencies must stay under."`
}

func (c *benchCamerasCommand) options() (bench.CameraOptions, error) {
	options := bench.CameraOptions{Count: orZero(c.Count), FPS: orZero(c.FPS), AnalyseFPS: orZero(c.AnalyseFPS), Limit: c.P99Limit}
	if c.P99Limit <= 0 {
		return options, errors.New("--p99-limit must be above zero, such as 100ms")
	}
	if c.MQTT != "" {
		broker, err := config.ParseBroker(c.MQTT)
		if err != nil {
			return options, fmt.Errorf("--mqtt: %w", err)
		}
		options.Broker = &broker
	}
	return options, cmp.Or(checkCount("--count", c.Count, bench.MaxCameras), checkRate("--fps", c.FPS), checkRate("--analyse-fps", c.AnalyseFPS))
}

func checkRate(flag string, fps *float64) error {
	if fps == nil || *fps >= leastBenchFPS && *fps <= mostBenchFPS {
		return nil
	}
	return fmt.Errorf("%s is %g; use %v to %v", flag, *fps, leastBenchFPS, mostBenchFPS)
}

func (c *benchCamerasCommand) Validate() error {
	_, err := c.options()
	return cmp.Or(c.Flags.check(), err)
}

func (c *benchCamerasCommand) Run(ctx context.Context, log *slog.Logger) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	clip, err := bench.ReadClip(ctx, c.File, log)
	if err != nil {
		return err
	}
	return c.Flags.run(ctx, log, func(b *bench.Bench) (*bench.Report, error) { return b.Cameras(ctx, clip, options) })
}
