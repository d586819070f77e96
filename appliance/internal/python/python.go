// Package python is the backend that runs a Triton model.py, in a supervised child process for each instance.
// The child's side is in host/.
package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	// DefaultTimeout is the Timeout of Options that give none.
	DefaultTimeout = 30 * time.Second
	// MaxTimeout leaves time, within infer.HangLimit, to wait for an instance and then to end it.
	MaxTimeout = 100 * time.Second

	// Each of importing and initializing may take startFactor Timeouts, or leastForStart if that is longer.
	leastForStart = 2 * time.Minute
	startFactor   = 4
	startsAtOnce  = 4
)

var errOff = errors.New("it is off, as a model.py can do whatever this program's user can; to turn it on, name an interpreter that has NumPy: " +
	"--python=python3 for `gantry serve`, or models.python in the config")

// Options turn the backend on.
type Options struct {
	// Interpreter is a path, or a name to find on PATH. While it is empty no model loads.
	Interpreter string
	// Timeout is how long a model that has work may go without answering.
	Timeout time.Duration
}

// Backend implements infer.Backend.
type Backend struct {
	options Options
	pool    *tensor.Pool
	log     *slog.Logger
}

// New starts nothing until a model loads.
func New(options Options, pool *tensor.Pool, log *slog.Logger) *Backend {
	options.Timeout = min(cmp.Or(options.Timeout, DefaultTimeout), MaxTimeout)
	return &Backend{options, pool, log}
}

// Load implements infer.Backend. It returns once every instance has initialized.
func (b *Backend) Load(ctx context.Context, spec infer.Spec) (_ infer.Executor, err error) {
	if b.options.Interpreter == "" {
		return nil, errOff
	}
	if spec.Dir, err = filepath.Abs(spec.Dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(spec.Dir, spec.File)); err != nil {
		return nil, fmt.Errorf("%w; put the model's code there", err)
	}
	e := &executor{spec: spec, timeout: b.options.Timeout, pool: b.pool, log: b.log.With("model", spec.Name, "version", spec.Version), changed: make(chan struct{})}
	e.life, e.end = context.WithCancel(context.Background())
	if e.environment, err = openEnvironment(ctx, b.options.Interpreter, spec); err != nil {
		return nil, err
	}
	if err := e.start(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// start lets the first instance's process complete the config, which saves importing the model once more for that.
func (e *executor) start(ctx context.Context) error {
	first, err := e.importModel(ctx)
	if err != nil {
		return err
	}
	if err = e.complete(ctx, first); err == nil {
		e.instances, err = planInstances(e.spec)
	}
	if err != nil {
		first.abort()
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(startsAtOnce)
	for i, in := range e.instances {
		group.Go(func() (err error) {
			s := first
			if i > 0 {
				s, err = e.importModel(ctx)
			}
			if err == nil {
				err = e.initialize(ctx, s, in)
			}
			if err == nil {
				e.publish(in, s, time.Time{})
				e.supervisors.Go(func() { e.supervise(in, s) })
			}
			return err
		})
	}
	return group.Wait()
}

func (e *executor) complete(ctx context.Context, s *session) error {
	if e.spec.Complete != nil {
		completed, err := s.prepare(ctx, "auto_complete_config", message{Kind: "complete", Text: e.spec.Config})
		if err != nil {
			return err
		}
		if completed != "" {
			spec, err := e.spec.Complete(completed)
			if err != nil {
				return fmt.Errorf("auto_complete_config: %w", err)
			}
			spec.Dir = e.spec.Dir
			e.spec = spec
		}
	}
	for _, info := range slices.Concat(e.spec.Inputs, e.spec.Outputs) {
		if info.Type == 0 || info.Shape == nil {
			return fmt.Errorf("tensor %q needs data_type and dims; give them in config.pbtxt or in auto_complete_config", info.Name)
		}
	}
	if len(e.spec.Inputs)+len(e.spec.Outputs) == 0 {
		return errors.New("the model has no inputs or outputs; list them in config.pbtxt, or add them in auto_complete_config")
	}
	return nil
}

// importModel starts a process, and has it import the model's file.
func (e *executor) importModel(ctx context.Context) (*session, error) {
	s, err := startSession(ctx, e)
	if err != nil {
		return nil, err
	}
	load := message{Kind: "load", Text: filepath.Join(e.spec.Dir, e.spec.File), Args: map[string]string{"dir": e.spec.Dir}}
	if _, err := s.prepare(ctx, "import "+e.spec.File, load); err != nil {
		s.abort()
		return nil, err
	}
	return s, nil
}

// initialize ends the session if it fails.
func (e *executor) initialize(ctx context.Context, s *session, in *instance) error {
	_, err := s.prepare(ctx, "initialize", message{Kind: "initialize", Args: in.args, Decoupled: e.spec.Decoupled})
	if err != nil {
		s.abort()
	}
	return err
}
