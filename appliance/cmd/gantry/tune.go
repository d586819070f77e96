package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/load"
	"gantry/appliance/internal/python"
	"gantry/appliance/internal/tune"
)

type tuneCommand struct {
	Model      string   `arg:"" help:"A model or an ensemble of the repository, such as yolov8s_pipeline."`
	Repository string   `required:"" placeholder:"DIR" help:"The model repository."`
	Step       string   `placeholder:"MODEL" help:"The member of an ensemble to tune. By default, its network."`
	Engine     string   `default:"auto" help:"What runs the network: auto, tensorrt, cuda or cpu."`
	Python     string   `placeholder:"PROGRAM" help:"Run Python models, with this interpreter."`
	LoadModel  []string `sep:"none" placeholder:"MODEL" help:"Also load this model, as one that a Python model calls."`

	P99Limit    time.Duration `name:"p99-limit" default:"100ms" help:"What 99% of the latencies must stay under."`
	MemoryLimit string        `placeholder:"SIZE" help:"The most memory, such as 2GB: the model's on a GPU, the process's on the CPU."`

	Images    string   `placeholder:"PATH" help:"A picture, or a folder of them, to send. Other inputs are random."`
	InputData string   `placeholder:"FILE" help:"Inputs in perf_analyzer's JSON format."`
	Shape     []string `sep:"none" placeholder:"NAME:SIZES" help:"The shape of an input with free sizes, such as images:3,640,640."`
	Batch     int      `default:"1" help:"Items in each request."`

	MaxBatchSize []int           `placeholder:"N" help:"The batch sizes to try. By default, powers of two."`
	QueueDelay   []time.Duration `placeholder:"TIME" help:"The queue delays to try. By default, 0s,500us,2ms."`
	Instances    []int           `placeholder:"N" help:"The instance counts to try. By default, 1,2,3,4."`
	Concurrency  []int           `placeholder:"N" help:"The requests in flight to try. By default, from half to four times what the instances hold."`
	Duration     time.Duration   `default:"2s" help:"How long each trial measures."`
	Full         bool            `help:"Measure every combination, and not a third at most."`

	Name   string `default:"tuned" help:"The NAME of the configs/NAME.pbtxt to write."`
	HTML   string `name:"html" default:"tune.html" placeholder:"FILE" help:"The page of plots to write, or \"\" for none. By default, tune.html."`
	Trials string `placeholder:"FILE" help:"Write each trial here as it ends, as a line of JSON."`
	JSON   bool   `name:"json" help:"Print the report as a line of JSON."`

	options tune.Options
}

var configName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]{0,63}$`)

func (c *tuneCommand) Validate() (err error) {
	const leastMemory, mostMemory = 1e6, 1e15
	var memory uint64
	if c.MemoryLimit != "" {
		memory, err = humanize.ParseBytes(c.MemoryLimit)
		// The library drops a comma, which would make 15GB of 1,5GB.
		if err != nil || memory < leastMemory || memory > mostMemory || strings.Contains(c.MemoryLimit, ",") {
			return fmt.Errorf("--memory-limit is %q; use a size from 1MB with its unit, such as 500MB or 1.5GiB", c.MemoryLimit)
		}
	}
	switch {
	case !slices.Contains(engines.Names, c.Engine):
		return fmt.Errorf("--engine is %q; choose one of %s", c.Engine, strings.Join(engines.Names, ", "))
	case c.P99Limit <= 0:
		return fmt.Errorf("--p99-limit is %v; use a time above 0, such as 50ms", c.P99Limit)
	case !configName.MatchString(c.Name) || strings.HasSuffix(c.Name, ".pbtxt"):
		return fmt.Errorf("--name is %q; use up to 64 letters, digits, _, - and ., with no folder and no .pbtxt", c.Name)
	}
	shapes, err := load.ParseShapes(c.Shape)
	c.options = tune.Options{
		Job: tune.Job{
			Repository: c.Repository, Model: c.Model, Step: c.Step, Engine: c.Engine, Python: c.Python, Also: c.LoadModel, Duration: c.Duration,
			Inputs: load.InputOptions{Batch: c.Batch, Shapes: shapes, Images: c.Images, Data: c.InputData},
		},
		Space:  tune.Space{Batches: c.MaxBatchSize, Delays: c.QueueDelay, Instances: c.Instances, Concurrencies: c.Concurrency},
		Limits: tune.Limits{P99Ms: float64(c.P99Limit) / float64(time.Millisecond), MemoryBytes: int64(memory)},
		Full:   c.Full, Name: c.Name, Page: c.HTML, Journal: c.Trials, Progress: os.Stderr, Debug: io.Discard,
	}
	return cmp.Or(err, checkEach("--duration", shortestBench, longestBench, c.Duration), checkEach("--batch", 1, 4096, c.Batch),
		checkEach("--max-batch-size", 1, 4096, c.MaxBatchSize...), checkEach("--queue-delay", 0, 10*time.Second, c.QueueDelay...),
		checkEach("--instances", 1, 64, c.Instances...), checkEach("--concurrency", 1, tune.MaxConcurrency, c.Concurrency...))
}

func checkEach[T int | time.Duration](flag string, least, most T, values ...T) error {
	for _, value := range values {
		if value < least || value > most {
			return fmt.Errorf("%s has %v; use %v to %v", flag, value, least, most)
		}
	}
	return nil
}

func (c *tuneCommand) Run(ctx context.Context, log *slog.Logger) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	level := "error"
	if log.Enabled(ctx, slog.LevelDebug) {
		level, c.options.Debug = "debug", os.Stderr
	}
	c.options.Worker = []string{self, "--log-level", level, "tune-worker"}
	report, err := tune.Run(ctx, c.options)
	switch {
	case report == nil:
		return err
	case c.JSON:
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(report))
	}
	_, printing := fmt.Print(report)
	return errors.Join(err, printing)
}

type tuneWorkerCommand struct{}

func (tuneWorkerCommand) Run(ctx context.Context, log *slog.Logger) error {
	return tune.Work(ctx, func(ctx context.Context, job tune.Job) (*engines.Set, error) {
		return openEnginesWith(ctx, engines.Config{Engine: job.Engine, Python: python.Options{Interpreter: job.Python}}, log)
	}, log)
}
