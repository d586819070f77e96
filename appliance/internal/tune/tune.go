package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"gantry/internal/tritonpb/configpb/pbtxt"
)

// widestBatch is how far an ONNX model is tried beyond its own max_batch_size.
const widestBatch = 32

// Options describe one search.
type Options struct {
	Job
	// Space's empty lists get their defaults.
	Space  Space
	Limits Limits
	Full   bool
	// Name is that of the config to write. Page is the HTML file, and Journal gets a line of JSON for each trial as it ends.
	// The last two may be empty.
	Name, Page, Journal string
	// Worker is the command that calls Work.
	Worker []string
	// Debug gets what the workers log.
	Progress, Debug io.Writer
}

// Run searches, and only then writes the config and the page. If no point keeps the limits it returns both a report and an error.
func Run(ctx context.Context, o Options) (*Report, error) {
	began := time.Now()
	l := &lab{job: o.Job, words: o.Worker, debug: o.Debug}
	defer l.close()
	if o.Page != "" {
		if err := checkWritable(o.Page); err != nil {
			return nil, err
		}
	}
	fmt.Fprintf(o.Progress, "Loading %s\n", o.Model)
	if err := l.inspect(ctx); err != nil {
		return nil, err
	}
	space, notes, err := o.Space.complete(l.facts, max(o.Inputs.Batch, 1))
	if err != nil {
		return nil, err
	}
	modelDir := filepath.Join(o.Repository, l.facts.Network)
	target := filepath.Join(modelDir, configsFolder, o.Name+".pbtxt")
	if err := checkTarget(modelDir, target); err != nil {
		return nil, err
	}
	s := newSearch(space.points(), o.Limits, o.Full)
	if err := o.search(ctx, s, l); err != nil {
		return nil, err
	}
	r := newReport(o, l.facts, s, notes, time.Since(began))
	if r.Pick == nil {
		err = r.shortfall()
	} else if err = l.write(modelDir, target, r); err == nil {
		r.Config = target
	}
	if o.Page != "" {
		err = errors.Join(err, r.writePage(o.Page))
	}
	return r, err
}

func (o Options) search(ctx context.Context, s *search, l *lab) error {
	journal := json.NewEncoder(io.Discard)
	if o.Journal != "" {
		file, err := os.Create(o.Journal)
		if err != nil {
			return err
		}
		defer file.Close()
		journal = json.NewEncoder(file)
	}
	fmt.Fprintf(o.Progress, "Tuning %s: at most %d trials of %d points\n", l.facts.Network, s.budget, len(s.standings))
	shown := newProgress(o.Progress, s.budget)
	defer shown.close()
	return s.run(ctx, func(ctx context.Context, p Point) (Outcome, error) {
		shown.begin(p)
		outcome, err := l.measure(ctx, p)
		if err != nil {
			return outcome, err
		}
		shown.end(Trial{p, outcome})
		return outcome, journal.Encode(Trial{p, outcome})
	})
}

func (l *lab) inspect(ctx context.Context) error {
	a, err := l.ask(ctx, request{})
	if err != nil {
		return err
	}
	if a.Outcome.Failure != "" {
		return fmt.Errorf("%s does not run with its own config: %s", l.job.Model, a.Outcome.Error)
	}
	if l.facts = a.Facts; l.facts.Memory != modelMemory {
		l.close()
	}
	l.config, err = readConfig(filepath.Join(l.job.Repository, l.facts.Network))
	return err
}

// configJSON goes by way of the text, so that what is measured is what will be written.
func (l *lab) configJSON(s Setting) (string, error) {
	text, err := withSetting(l.config, s, l.facts.onGPU())
	if err != nil {
		return "", err
	}
	config, _, err := pbtxt.Parse(text)
	if err != nil {
		return "", err
	}
	encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(config)
	return string(encoded), err
}

func (l *lab) write(modelDir, target string, r *Report) error {
	text, err := withSetting(l.config, r.Pick.Setting, l.facts.onGPU())
	if err != nil {
		return err
	}
	return writeConfig(modelDir, target, fmt.Sprintf("# A copy of %s, tuned by `gantry tune` for %s.\n%s", liveConfig, r.Limits, text))
}

// complete fills in the defaults, and leaves out what can have no effect on this model, whose requests have so many items.
func (s Space) complete(f facts, items int) (_ Space, notes []string, _ error) {
	s = Space{sortedSet(s.Batches), sortedSet(s.Delays), sortedSet(s.Instances), sortedSet(s.Concurrencies), items}
	least := max(f.LeastBatch, items)
	switch {
	case f.MaxBatch == 0 && len(s.Batches) > 0:
		return s, nil, fmt.Errorf("%s has max_batch_size 0, so it has no batches to size; leave --max-batch-size out", f.Network)
	case f.MaxBatch == 0:
		s.Batches = []int{0}
		notes = append(notes, f.Network+" has max_batch_size 0, so only its instance count was searched.")
	case len(s.Batches) > 0 && s.Batches[0] < least:
		return s, nil, fmt.Errorf("--max-batch-size has %d, and requests to %s may have %d items; use that or more", s.Batches[0], f.Network, least)
	case len(s.Batches) == 0:
		most := f.MaxBatch
		if f.UsefulBatch > 0 && f.UsefulBatch < most {
			most = f.UsefulBatch
			notes = append(notes, fmt.Sprintf("This engine joins at most %d items of %s, so no larger batch was tried.", most, f.Network))
		} else if f.Backend == "onnxruntime" {
			most = max(most, widestBatch)
		}
		for batch := least; batch < most; batch *= 2 {
			s.Batches = append(s.Batches, batch)
		}
		s.Batches = append(s.Batches, max(most, least))
	}
	if len(s.Delays) == 0 {
		s.Delays = []time.Duration{0, 500 * time.Microsecond, 2 * time.Millisecond}
	}
	if len(s.Instances) == 0 {
		s.Instances = []int{1, 2, 3, 4}
	}
	if count := len(s.points()); count > maxPoints {
		return s, nil, fmt.Errorf("these values make %d points, and the limit is %d; list fewer", count, maxPoints)
	}
	return s, notes, nil
}

func sortedSet[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
