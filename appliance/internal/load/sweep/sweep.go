// Package sweep measures a model on a KServe v2 server at several levels of load, and reports that.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/load"
	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// By default a rate keeps up to 1024 requests in flight, or as many as make this, since a server holds each in memory.
const mostBytesInFlight = 1 << 30

// Config is what to measure, and how.
type Config struct {
	URL     string
	Client  v2client.Options
	Model   v2client.Model
	Inputs  load.InputOptions
	Levels  []load.Level
	Options load.Options
	Log     *slog.Logger
}

type sweep struct {
	Config
	// control has a connection of its own, so that its calls do not queue behind the load.
	client, control *v2client.Client
	report          Report
	models          []node
	requests        []*v2client.Encoded
	// The calls that have begun, and those that have succeeded.
	begun, succeeded atomic.Uint64
}

// Run measures each level in turn. With an error, ctx's too, it still returns a report if anything was measured.
func Run(ctx context.Context, config Config) (*Report, error) {
	s := &sweep{Config: config}
	err := s.run(ctx)
	if err != nil && ctx.Err() == nil {
		err = errors.New(s.presentable(err.Error()))
	}
	if len(s.report.Levels) == 0 {
		return nil, err
	}
	if s.report.Interrupted = err != nil; s.report.Interrupted {
		s.report.Notes = append(s.report.Notes, "the sweep ended early, and this is what had been measured")
	}
	return &s.report, err
}

func (s *sweep) run(ctx context.Context) (err error) {
	if s.client, err = v2client.Dial(s.URL, s.Client); err != nil {
		return err
	}
	defer s.client.Close()
	if s.control, err = v2client.Dial(s.URL, s.Client); err != nil {
		return err
	}
	defer s.control.Close()
	s.report = Report{
		Schema: reportSchema, Benchmark: "load", Started: time.Now().UTC().Truncate(time.Second), URL: s.client.Address().String(),
		Model: s.Model.Name, Version: s.Model.Version, Batch: max(s.Inputs.Batch, 1), Data: cmp.Or(s.Inputs.Images, s.Inputs.Data, "random"),
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	for _, level := range s.Levels {
		s.Log.Info("warming up, then measuring", "load", level.String())
		if err := s.measure(ctx, level); err != nil {
			return err
		}
	}
	return nil
}

// prepare encodes every request beforehand, so that the measurement spends nothing on that.
func (s *sweep) prepare(ctx context.Context) error {
	inputs, maxBatch, err := s.describe(ctx)
	if err != nil {
		return err
	}
	requests, err := load.MakeInputs(inputs, maxBatch, s.Inputs)
	if err != nil {
		return err
	}
	largest := 1
	for _, tensors := range requests {
		asking, stop := context.WithTimeout(ctx, askLimit)
		encoded, err := s.client.Encode(asking, s.Model, &infer.Request{Inputs: tensors})
		if stop(); err != nil {
			return err
		}
		s.requests, largest = append(s.requests, encoded), max(largest, encoded.Size())
	}
	for _, input := range inputs {
		if t := requests[0][input.Name]; t != nil {
			s.report.Inputs = append(s.report.Inputs, Input{Name: input.Name, Type: t.Type.String(), Shape: t.Shape})
		}
	}
	s.report.DistinctRequests = len(requests)
	s.Options.MaxInFlight = cmp.Or(s.Options.MaxInFlight, min(max(mostBytesInFlight/largest, 16), 1024))
	return nil
}

func (s *sweep) call(ctx context.Context) error {
	outputs, err := s.client.Send(ctx, s.requests[s.begun.Add(1)%uint64(len(s.requests))])
	if err == nil {
		outputs.Release()
		s.succeeded.Add(1)
	}
	return err
}

func (s *sweep) measure(ctx context.Context, level load.Level) error {
	var before snapshot
	options := s.Options
	options.OnMeasure = func() { before = s.snapshot(ctx) }
	result, err := load.Run(ctx, level, options, s.call)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("at %v, the first requests all failed: %w%s", level, err, s.advice(err))
	}
	if result.Requests == 0 && result.Errors == 0 {
		return err
	}
	l := Level{Result: result, InferencesPerSecond: result.PerSecond * float64(s.report.Batch)}
	l.FirstError = s.presentable(l.FirstError)
	l.judge(s.Options.MaxInFlight, s.client.Address().IsLoopback(), err != nil)
	var notes []string
	l.Steps, notes = s.steps(before, s.snapshot(context.WithoutCancel(ctx)))
	l.Notes = append(l.Notes, notes...)
	s.report.Levels = append(s.report.Levels, l)
	return err
}

// advice is for a model that may have failed on what was made up for it.
func (s *sweep) advice(err error) string {
	encoded := func(input Input) bool {
		return input.Type == tensor.Bytes.String() || input.Type == tensor.Uint8.String()
	}
	if s.Inputs.Images+s.Inputs.Data != "" || len(s.report.Levels) > 0 || errors.Is(err, infer.ErrUnavailable) {
		return ""
	}
	if len(s.report.Inputs) == 0 || slices.ContainsFunc(s.report.Inputs, encoded) {
		return "; if the model needs real data, give --images or --input-data"
	}
	return ""
}

// presentable takes out of a server's words the secrets that it may repeat, and what would drive a terminal.
func (s *sweep) presentable(text string) string {
	const shortestSecret = 6 // masking the 1 of "X-Tenant: 1" would garble every message
	secrets := []string{s.Client.Token}
	for _, value := range s.Client.Headers {
		secrets = append(secrets, value, value[strings.LastIndex(value, " ")+1:]) // the KEY of "Basic KEY"
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return printable(text)
}
