package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/eval"
	"gantry/appliance/internal/eval/dataset"
	"gantry/appliance/internal/hub"
	"gantry/appliance/internal/python"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

type evalCommand struct {
	Model      string   `required:"" placeholder:"FILE" help:"A detector's file or hub name; with --repository, also NAME or NAME:VERSION."`
	Images     string   `required:"" placeholder:"DIR" help:"The folder of JPEG and PNG images, with its subfolders."`
	Labels     string   `required:"" placeholder:"PATH" help:"A COCO JSON file, a folder of YOLO .txt labels, or their data.yaml."`
	Names      string   `placeholder:"FILE" help:"The data.yaml or classes.txt of YOLO labels. By default, the one near them."`
	Classes    []string `placeholder:"NAME" help:"Score only these classes."`
	Repository string   `placeholder:"DIR" help:"The model repository that holds --model or --baseline."`
	Engine     string   `default:"auto" help:"What runs the network: auto, tensorrt, cuda or cpu."`
	Python     string   `placeholder:"PROGRAM" help:"Run the repository's Python models, with this interpreter."`
	JSON       bool     `name:"json" help:"Print the report as a line of JSON."`

	Confidence        float32 `default:"0.001" help:"Score that a box must exceed to count at all."`
	IoU               float32 `name:"iou" default:"0.7" help:"Overlap above which the weaker of two boxes of a class is dropped."`
	WorkingConfidence float32 `default:"0.25" help:"Score that a box must exceed to count for precision and recall."`

	Baseline     string `placeholder:"FILE" help:"The version in service, named like --model. Exit with 1 if --model loses too much against it."`
	MaxMAPDrop   string `name:"max-map-drop" placeholder:"LIMIT" help:"The mAP that --model may lose, or off. By default, 0.01."`
	MaxClassDrop string `placeholder:"LIMIT" help:"The AP that any one class may lose. By default, off."`
	MaxSlowdown  string `placeholder:"LIMIT" help:"How much longer a picture may take, or off. By default, 10%."`

	limits eval.Limits
}

func (c *evalCommand) Validate() error {
	for _, threshold := range []struct {
		flag  string
		value float32
	}{{"--confidence", c.Confidence}, {"--iou", c.IoU}, {"--working-confidence", c.WorkingConfidence}} {
		if inRange := threshold.value >= 0 && threshold.value <= 1; !inRange {
			return fmt.Errorf("%s is %g; use a number from 0 to 1", threshold.flag, threshold.value)
		}
	}
	switch {
	case !slices.Contains(engines.Names, c.Engine):
		return fmt.Errorf("--engine is %q; choose one of %s", c.Engine, strings.Join(engines.Names, ", "))
	case c.Baseline == "" && c.MaxMAPDrop+c.MaxClassDrop+c.MaxSlowdown != "":
		return errors.New("a limit needs --baseline, the version to compare with")
	}
	c.WorkingConfidence = max(c.WorkingConfidence, c.Confidence)
	return cmp.Or(parseLimit("--max-map-drop", cmp.Or(c.MaxMAPDrop, "0.01"), &c.limits.MAPDrop),
		parseLimit("--max-class-drop", cmp.Or(c.MaxClassDrop, "off"), &c.limits.ClassDrop),
		parseLimit("--max-slowdown", cmp.Or(c.MaxSlowdown, "10%"), &c.limits.Slowdown))
}

// parseLimit refuses a bare 1 or more: meant as points or per cent, it would let everything pass.
func parseLimit(flag, text string, limit *float64) (err error) {
	if text == "off" {
		*limit = math.Inf(1)
		return nil
	}
	number, percent := strings.CutSuffix(text, "%")
	*limit, err = strconv.ParseFloat(number, 64)
	if inRange := *limit >= 0 && (*limit < 1 || percent && *limit < 1e6); err != nil || !inRange {
		return fmt.Errorf("%s is %q; use a fraction below 1 such as 0.02, the same as 2%%, or off", flag, text)
	}
	if percent {
		*limit /= 100
	}
	return nil
}

func (c *evalCommand) Run(ctx context.Context, log *slog.Logger) error {
	labelled, err := dataset.Read(c.Images, c.Labels, c.Names)
	if err != nil {
		return err
	}
	set, err := openEnginesWith(ctx, engines.Config{Engine: c.Engine, Python: python.Options{Interpreter: c.Python}}, log)
	if err != nil {
		return err
	}
	defer set.Close()
	options := eval.Options{
		Set: labelled, Engines: set, Classes: c.Classes, Limits: c.limits, Progress: io.Discard, Faults: os.Stderr, Log: log,
		Thresholds: eval.Thresholds{Confidence: c.Confidence, IoU: c.IoU, WorkingConfidence: c.WorkingConfidence},
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = os.Stderr
	}
	names := []string{c.Model}
	if c.Baseline != "" {
		names = append(names, c.Baseline)
	}
	for _, name := range names {
		repo, detector, err := c.load(ctx, name, set, log)
		if err != nil {
			return err
		}
		defer repo.Close()
		options.Models = append(options.Models, eval.Model{Name: name, Detector: detector})
	}
	report, err := eval.Run(ctx, options)
	if err != nil {
		return err
	}
	return c.print(report)
}

// load takes a name for a file if there is such a file, or no repository.
func (c *evalCommand) load(ctx context.Context, name string, set *engines.Set, log *slog.Logger) (*repository.Repository, *pipeline.Detector, error) {
	if info, err := os.Stat(name); c.Repository == "" || strings.Contains(name, "/") || err == nil && !info.IsDir() {
		source, err := hub.Resolve(ctx, name, os.Stderr)
		if err != nil && c.Repository == "" && strings.Contains(name, ":") {
			return nil, nil, fmt.Errorf("%w; a model of a repository needs --repository", err)
		} else if err != nil {
			return nil, nil, err
		}
		return loadDetector(ctx, source, set, log)
	}
	options := repository.Options{Dirs: []string{c.Repository}, Backends: set.Backends(), Control: repository.Explicit, Log: log}
	if !strings.Contains(name, ":") { // a pinned version loads itself
		options.Load = []string{name + "_pipeline"}
	}
	repo, err := repository.Open(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	detector, err := pipeline.NewDetector(ctx, repo, name)
	if err != nil {
		_ = repo.Close() // err is the one to report
		return nil, nil, err
	}
	return repo, detector, nil
}

func (c *evalCommand) print(report *eval.Report) (err error) {
	if c.JSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		_, err = fmt.Print(report)
	}
	for _, remark := range report.Remarks() {
		fmt.Fprintf(os.Stderr, "note: %s\n", remark)
	}
	if err == nil && report.Gate != nil && !report.Gate.Passed {
		return fmt.Errorf("%s fails against %s: %s", c.Model, c.Baseline, report.Gate.Failures[0])
	}
	return err
}
