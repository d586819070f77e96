package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/bench"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/hub"
)

// A measurement keeps every sample in memory, which bounds its length.
const shortestBench, longestBench = 100 * time.Millisecond, 10 * time.Minute

type benchCommand struct {
	Network benchNetworkCommand `cmd:"" help:"Time the network alone."`
	JPEG    benchJPEGCommand    `cmd:"" name:"jpeg" help:"Time a JPEG's bytes to boxes, in process or over gRPC."`
	Video   benchVideoCommand   `cmd:"" help:"Time video streams to boxes, beside their decoding alone."`
	Cameras benchCamerasCommand `cmd:"" help:"Find how many cameras this box carries."`
	Load    benchLoadCommand    `cmd:"" help:"Load a model on any KServe v2 server, by concurrency or by arrival rate."`
}

// benchFlags are those of every measurement.
type benchFlags struct {
	Model    string        `required:"" placeholder:"FILE" help:"A YOLOv8 or YOLO11 .pt or .onnx file, or a hub name: yolov8s or detr-resnet-50."`
	Engine   string        `default:"auto" help:"What runs the network: auto, tensorrt, cuda or cpu."`
	Duration time.Duration `default:"10s" help:"How long to measure."`
	WarmUp   time.Duration `default:"2m" help:"The longest wait, under load, for the engine to finish tuning."`
	JSON     bool          `name:"json" help:"Print the report as a line of JSON."`
}

func (f *benchFlags) check() error {
	switch {
	case !slices.Contains(engines.Names, f.Engine):
		return fmt.Errorf("--engine is %q; choose one of %s", f.Engine, strings.Join(engines.Names, ", "))
	case f.Duration < shortestBench || f.Duration > longestBench:
		return fmt.Errorf("--duration is %v; use %v to %v", f.Duration, shortestBench, longestBench)
	case f.WarmUp < 0 || f.WarmUp > longestBench:
		return fmt.Errorf("--warm-up is %v; use 0s to %v", f.WarmUp, longestBench)
	}
	return nil
}

// run loads the model as gantry detect does, measures, and prints the report.
func (f *benchFlags) run(ctx context.Context, log *slog.Logger, measure func(*bench.Bench) (*bench.Report, error)) error {
	source, err := hub.Resolve(ctx, f.Model, os.Stderr)
	if err != nil {
		return err
	}
	set, err := openEngines(ctx, f.Engine, log)
	if err != nil {
		return err
	}
	defer set.Close()
	repo, detector, err := loadDetector(ctx, source, set, log)
	if err != nil {
		return err
	}
	defer repo.Close()
	b, err := bench.New(bench.Config{
		Engines: set, Repository: repo, Detector: detector, Model: detectModelName, Duration: f.Duration, WarmUp: f.WarmUp, Log: log,
	})
	if err != nil {
		return err
	}
	log.Info("warming up, then measuring", "duration", f.Duration)
	report, err := measure(b)
	if err != nil {
		return err
	}
	if f.JSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		_, err = fmt.Print(report)
	}
	if err != nil {
		return err
	}
	return report.Err()
}

// checkCount takes a flag that was left out.
func checkCount(flag string, count *int, most int) error {
	if count != nil && (*count < 1 || *count > most) {
		return fmt.Errorf("%s is %d; use 1 to %d", flag, *count, most)
	}
	return nil
}

// orZero is a flag's value, or the zero that stands for its default.
func orZero[T any](flag *T) (value T) {
	if flag != nil {
		value = *flag
	}
	return value
}
