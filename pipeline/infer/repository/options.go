package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"gantry/pipeline/infer"
)

// Control is Triton's model control mode.
type Control int

// The values of Options.Control.
const (
	// None loads every model once.
	None Control = iota
	// Poll loads every model, and then follows the folders as they change.
	Poll
	// Explicit loads what Options.Load names, and then what Load and Unload say.
	Explicit
)

const (
	defaultPollInterval = 15 * time.Second
	everyModel          = "*"
)

// Options says what to load, and with what.
type Options struct {
	// Dirs are the repositories. A name that is in two of them is not served.
	Dirs []string
	// Backends are by the names that configs use.
	Backends map[string]infer.Backend
	Log      *slog.Logger

	Control Control
	// Load names the models that Explicit starts with, or is "*" alone for all.
	Load []string
	// PollInterval is 15 s if 0.
	PollInterval time.Duration
	// ConfigName makes each model use its configs/NAME.pbtxt, if it has one.
	ConfigName string
	// LoadThreads above 1 only gets a warning: engines are chosen by timing them, so models load one at a time.
	LoadThreads int
	// LoadRetries is how often a version that fails to load is tried again at once.
	LoadRetries int

	// RefuseHeld keeps versions that have a HoldFile even from Pin, and from steps that name them.
	RefuseHeld bool

	NoAutoComplete bool
	// BackendSettings are --backend-config's, by backend.
	BackendSettings map[string]map[string]string
	RateLimiter     *infer.RateLimiter
	Cache           *infer.Cache

	// AllowUpload lets Load take files. They are kept under UploadDir, or else in the system's temporary folder.
	AllowUpload bool
	UploadDir   string

	// Refresh is called before each start, poll and Load. If it fails, what is served stays.
	Refresh func(context.Context) error
	// Admit may refuse a model that has loaded, before it replaces the old one. It must not call Pin, Load or Unload.
	Admit func(*Model) error

	// call is set by Open.
	call     func(ctx context.Context, caller, name string, version int64, request *infer.Request) (infer.Tensors, error)
	describe func(caller, name string, version int64) (infer.Description, error)
}

// complete checks the options and fills in the defaults.
func (o *Options) complete() error {
	switch {
	case len(o.Dirs) == 0:
		return errors.New("no folder is named")
	case len(o.Load) > 0 && o.Control != Explicit:
		return errors.New("models to load can be named only in the explicit control mode")
	case len(o.Load) > 1 && slices.Contains(o.Load, everyModel):
		return errors.New(`the model name "*" loads all, and cannot be given with other names`)
	case strings.ContainsAny(o.ConfigName, "/\\\x00"):
		return fmt.Errorf("the config name %q is a path; give the NAME of configs/NAME.pbtxt", o.ConfigName)
	case o.PollInterval < 0 || o.LoadRetries < 0:
		return errors.New("the poll interval and the number of retries cannot be negative")
	}
	o.PollInterval = cmp.Or(o.PollInterval, defaultPollInterval)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.LoadThreads > 1 {
		o.Log.Warn("setting has no effect", "setting", "the number of load threads: models load one at a time")
	}
	return nil
}
