// Package eval scores a detector on labelled pictures as pycocotools does, and holds it against a baseline.
package eval

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"

	"github.com/schollz/progressbar/v3"

	"gantry/appliance/internal/detect"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/eval/dataset"
	"gantry/pipeline"
	"gantry/pipeline/vision"
)

// Model is a detector, and what the user called it.
type Model struct {
	Name     string
	Detector *pipeline.Detector
}

// Options describe one run.
type Options struct {
	Set *dataset.Set
	// Models are the one to score and then, for a gate, its baseline.
	Models  []Model
	Engines *engines.Set
	// Classes limits the score to those of these names, unless it is empty.
	Classes []string
	Thresholds
	Limits Limits
	// Progress gets a bar, and Faults each picture that cannot be read.
	Progress, Faults io.Writer
	Log              *slog.Logger
}

// Thresholds choose the boxes for mAP, and of those the ones for precision and recall.
type Thresholds struct {
	Confidence        float32 `json:"confidence"`
	IoU               float32 `json:"iou"`
	WorkingConfidence float32 `json:"working_confidence"`
}

// Run returns a report also when the gate fails. A picture that cannot be analysed is an error, since a score without it would mislead.
func Run(ctx context.Context, o Options) (*Report, error) {
	if len(o.Set.Classes) == 0 {
		if err := nameClasses(o.Set, o.Models); err != nil {
			return nil, err
		}
	}
	chosen, err := chosenClasses(o.Set.Classes, o.Classes)
	if err != nil {
		return nil, err
	}
	scores, classes := make([]Score, len(o.Models)), make([][]int, len(o.Models))
	for i, model := range o.Models {
		scores[i] = Score{Model: model.Name, Engine: model.Detector.Engine()}
		if classes[i], scores[i].Unmatched, err = matchClasses(o.Set, chosen, model.Detector.Labels()); err != nil {
			return nil, fmt.Errorf("model %s: %w", model.Name, err)
		}
	}
	for i, model := range o.Models {
		tallies, err := o.detect(ctx, model, classes[i])
		if err != nil {
			return nil, fmt.Errorf("model %s was not scored: %w", model.Name, err)
		}
		scores[i].Accuracy = tallies.accuracy(chosen, float64(o.WorkingConfidence))
	}
	report := &Report{
		Schema: 1, Score: scores[0], Thresholds: o.Thresholds, Format: o.Set.Format, Notes: append([]string{}, o.Set.Notes...),
		Images: len(o.Set.Pictures), ImagesMissing: o.Set.Missing, ImagesLeftOut: o.Set.LeftOut,
	}
	if len(scores) == 1 {
		return report, nil
	}
	var speed *Speed
	if !math.IsInf(o.Limits.Slowdown, 1) {
		if speed, err = o.race(ctx); err != nil {
			return nil, err
		}
	}
	report.Baseline, report.Gate = &scores[1], judge(scores[0].Accuracy, scores[1].Accuracy, speed, o.Limits)
	return report, nil
}

// detect runs a model over the set. classes has the set's class for each of the model's, or -1.
func (o Options) detect(ctx context.Context, model Model, classes []int) (scorer, error) {
	paths := make([]string, len(o.Set.Pictures))
	for i, picture := range o.Set.Pictures {
		paths[i] = picture.Path
	}
	bar := progressbar.NewOptions(len(paths), progressbar.OptionSetWriter(o.Progress), progressbar.OptionShowCount(),
		progressbar.OptionSetDescription(detect.Printable(model.Name)), progressbar.OptionClearOnFinish())
	defer func() { _ = bar.Clear() }() // the bar is only for show
	tallies := make(scorer, len(o.Set.Classes))
	return tallies, detect.Run(ctx, paths, detect.Options{
		Detector: model.Detector, Pool: o.Engines.Pool(), GPU: o.Engines.Decoders(), Thresholds: o.at(o.Confidence), Faults: o.Faults, Log: o.Log,
		Collect: func(input int, picture vision.Layout, boxes []vision.Detection) error {
			objects, err := o.Set.Pictures[input].In(picture.SourceWidth, picture.SourceHeight, picture.Orientation)
			var found []detection
			for _, d := range boxes {
				if class := classes[d.ClassID]; class >= 0 {
					left, top := float64(d.Box[0]), float64(d.Box[1])
					found = append(found, detection{class, float64(d.Score), [4]float64{left, top, float64(d.Box[2]) - left, float64(d.Box[3]) - top}})
				}
			}
			tallies.add(objects, found)
			_ = bar.Add(1)
			return err
		},
	})
}

// at gives the least number above zero for a zero, which to a detector means its default.
func (t Thresholds) at(confidence float32) pipeline.Thresholds {
	return pipeline.Thresholds{Confidence: max(confidence, math.SmallestNonzeroFloat32), IoU: max(t.IoU, math.SmallestNonzeroFloat32)}
}
