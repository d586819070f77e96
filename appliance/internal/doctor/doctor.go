// Package doctor finds out what a machine has for Gantry, and what stands in the way of each engine.
// All that touches a driver or a library runs in a child process with a deadline.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/runtimes"
	"gantry/pipeline/convert"
)

const (
	modelName = "model"
	// modelPatience is how many times the limit a model may take, since an engine compiles it first.
	modelPatience = 10
)

// Options configure an examination.
type Options struct {
	// Probe is a command line that passes one more argument to Answer.
	Probe []string
	// Timeout limits each check.
	Timeout time.Duration
	// Program is how the user calls gantry, for the commands in the remedies.
	Program string
	// Model is a file to try on each engine, or empty.
	Model string
}

// examination gathers the answers of the children.
type examination struct {
	Options
	child func(ctx context.Context, q question, limit time.Duration) (findings, error)
	cache string

	host     host
	cuda     cudaFacts
	cudaErr  error // why the child that was to fill cuda gave no answer
	hung     error // set once the GPU has left a child hanging, after which none is sent there
	loaded   []string
	decoders []Part
	engines  []Engine

	dir         string // where libraries are installed
	manifest    runtimes.Manifest
	manifestErr error
	damage      []string
}

func newExamination(options Options) *examination {
	return &examination{Options: options, dir: runtimes.DefaultDir(),
		child: func(ctx context.Context, q question, limit time.Duration) (findings, error) {
			return askChild(ctx, options.Probe, q, limit)
		}}
}

// Examine checks everything. It fails only if the model cannot be read, or ctx ends.
func Examine(ctx context.Context, options Options) (Report, error) {
	e := newExamination(options)
	var repository string
	if options.Model != "" {
		scratch, err := os.MkdirTemp("", "gantry-doctor-")
		if err != nil {
			return Report{}, fmt.Errorf("%w; set TMPDIR to a folder with room for the model", err)
		}
		defer os.RemoveAll(scratch)
		// With a cache of its own, no self-test is taken as passed from an earlier day.
		repository, e.cache = filepath.Join(scratch, "models"), filepath.Join(scratch, "cache")
		if _, err := convert.Add(ctx, convert.Options{Source: options.Model, Repository: repository, Name: modelName, DetectorOnly: true}); err != nil {
			return Report{}, err
		}
	}
	report := e.run(ctx, repository)
	return report, ctx.Err()
}

func (e *examination) run(ctx context.Context, repository string) Report {
	e.examineGPU(ctx)
	e.manifest, e.manifestErr = runtimes.ReadManifest(e.dir)
	e.damage = e.manifest.Damage(e.dir)
	e.examineDecoders(ctx, topicCPUDecoders, libjpeg, avcH264, avcH265)
	e.examineDecoders(ctx, topicGPUDecoders, nvdH264, nvdH265, nvJPEG)
	for _, name := range engines.Names {
		if name != engines.Auto {
			e.examineEngine(ctx, name, repository)
		}
	}
	return e.report()
}

// Target finds the cards and the driver that libraries must fit. With no NVIDIA card, that is the CPU.
func Target(ctx context.Context, options Options) (runtimes.Target, error) {
	return newExamination(options).findTarget(ctx)
}

func (e *examination) findTarget(ctx context.Context) (runtimes.Target, error) {
	e.examineGPU(ctx)
	target := e.target()
	if len(target.Cards) > 0 || !e.hasCard() && e.cudaErr == nil {
		return target, ctx.Err()
	}
	if err := ctx.Err(); err != nil {
		return target, err
	}
	fault := Fault{Problem: "The driver does not name the card.", Remedy: "Run `" + e.Program + " doctor`."}
	if faults := e.driverFaults(); len(faults) > 0 {
		fault = faults[0]
	}
	return target, fmt.Errorf("cannot tell which libraries fit. %s %s\nTo install them all the same, name the card, as in --for gtx1060",
		fault.Problem, fault.Remedy)
}

func (e *examination) ask(ctx context.Context, q question, limit time.Duration) (findings, error) {
	onGPU := q.Topic == topicCUDA || q.Topic == topicGPUDecoders || q.Topic == topicEngine && q.Engine.Engine != engines.CPU
	if err := ctx.Err(); err != nil {
		return findings{}, err
	}
	if onGPU && e.hung != nil {
		return findings{}, errors.New("not tried, as the driver hangs")
	}
	found, err := e.child(ctx, q, limit)
	// A model that takes long to compile says nothing against the driver.
	if onGPU && errors.Is(err, errHung) && q.Repository == "" {
		e.hung = err
	}
	e.loaded = append(e.loaded, found.Loaded...)
	return found, err
}

func (e *examination) examineGPU(ctx context.Context) {
	found, err := e.ask(ctx, question{Topic: topicCUDA}, e.Timeout)
	if e.cuda, e.cudaErr = found.CUDA, err; err != nil {
		unknown := Part{Status: Status{Reason: "unknown: " + err.Error()}}
		e.cuda = cudaFacts{Driver: unknown, CuDNN: unknown, NVRTC: unknown}
	}
	// Second, because the driver makes its device files on first use. A stuck driver can block its files in /proc too.
	found, err = e.ask(ctx, question{Topic: topicHost}, e.Timeout)
	if e.host = found.Host; errors.Is(err, errHung) {
		e.hung = err
	}
}

func (e *examination) examineDecoders(ctx context.Context, about topic, names ...string) {
	found, err := e.ask(ctx, question{Topic: about}, e.Timeout)
	if err != nil {
		found.Decoders = failing(err, names...)
	}
	e.decoders = append(e.decoders, found.Decoders...)
}

func (e *examination) examineEngine(ctx context.Context, name, repository string) {
	q := question{Topic: topicEngine, Engine: engines.Config{Engine: name, CacheDir: e.cache}}
	found, err := e.ask(ctx, q, e.Timeout)
	engine := Engine{Name: name, Status: found.Engine}
	if err != nil {
		engine.Status = statusOf(err)
	}
	if q.Repository = repository; engine.OK && repository != "" {
		switch found, err = e.ask(ctx, q, modelPatience*e.Timeout); {
		case err != nil:
			engine.Model = &Trial{Status: statusOf(err)}
		case found.Trial == nil:
			engine.Model = &Trial{Status: found.Engine}
		default:
			engine.Model = found.Trial
		}
	}
	e.engines = append(e.engines, engine)
}

func (e *examination) hasCard() bool {
	return len(e.cuda.Cards) > 0 || len(e.host.Slots) > 0 || e.host.Module != "" || e.hung != nil
}

// target goes by the driver's word, and failing that by the kernel's, so that a damaged library which crashes
// the first check does not stand in the way of its own repair.
func (e *examination) target() (t runtimes.Target) {
	for _, card := range e.cuda.Cards {
		if v := numbers(card.Compute); len(v) == 2 {
			t.Cards = append(t.Cards, runtimes.Card{Name: card.Name, Compute: 10*v[0] + v[1]})
		}
	}
	if v := numbers(e.cuda.Driver.Version); len(v) == 2 {
		t.Driver = 1000*v[0] + 10*v[1]
	} else {
		t.Driver, _ = runtimes.ParseDriver(e.host.Module) // 0 is unknown
	}
	if len(t.Cards) > 0 && !slices.ContainsFunc(e.cuda.Cards, func(c Card) bool { return c.Compute == "" }) {
		return t
	}
	for _, s := range e.host.Slots {
		if named, err := runtimes.ParseTarget(s.Model); err == nil {
			t.Cards = append(t.Cards, named.Cards...)
		}
	}
	return t
}
