package tune

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/load"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// closingLimit is how long a worker has to close its models once its input has ended.
const closingLimit = 2 * time.Second

// Job is what all the trials of a search share.
type Job struct {
	Repository, Model string
	// Step names the member of an ensemble to tune. Empty means its network.
	Step   string
	Engine string
	// Python is the interpreter of the python backend, which is off without one.
	Python string
	// Also names models to load beside the model, as those that it calls.
	Also []string

	Inputs   load.InputOptions
	Duration time.Duration
}

// facts are what a model shows when it is loaded as it is.
type facts struct {
	Network, Backend, Engine, Memory string
	// MaxBatch is the network's own. It gains nothing past UsefulBatch, unless that is 0, and its ensemble needs LeastBatch.
	MaxBatch, UsefulBatch, LeastBatch int
	MadeUpPicture                     bool
}

func (f facts) onGPU() bool {
	return isNetwork(f.Backend) && f.Engine != engines.CPU
}

// isNetwork reports whether a backend's models run on one of the engines.
func isNetwork(backend string) bool { return backend == "onnxruntime" || backend == "tensorrt" }

// engineSet is what trials need of an engines.Set.
type engineSet interface {
	Backends() map[string]infer.Backend
	Tuning() bool
	MemoryUsed() (int, error)
}

// worker holds the engines, and the model at one setting.
type worker struct {
	Job
	log     *slog.Logger
	engines engineSet
	kept    keeper

	repository     *repository.Repository
	setting        Setting
	model, network *repository.Model
	inputs         []infer.Tensors
}

// Work is the process that Run starts. It reads requests from standard input, and answers on file 3, which no library prints to.
func Work(ctx context.Context, open func(context.Context, Job) (*engines.Set, error), log *slog.Logger) error {
	const answersFile = 3
	syscall.CloseOnExec(answersFile)
	answers := json.NewEncoder(os.NewFile(answersFile, "answers"))
	// If memory runs out, the kernel is to end this process and not one that watches cameras. Not every sandbox allows it.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	requests := make(chan request)
	go func() { // lasts as long as the process
		defer time.AfterFunc(closingLimit, func() { os.Exit(1) }) // a load or a batch cannot be cancelled
		defer close(requests)
		defer cancel()
		for input := json.NewDecoder(os.Stdin); ; {
			var r request
			if input.Decode(&r) != nil {
				return
			}
			requests <- r
		}
	}()
	w := &worker{log: log}
	defer w.unload()
	for r := range requests {
		var a answer
		var err error
		if w.Job = r.Job; w.engines == nil {
			w.engines, err = open(ctx, r.Job)
		}
		if err == nil && r.Point == nil {
			a.Facts, err = w.inspect(ctx)
		} else if err == nil {
			a.Outcome = w.try(ctx, r)
		}
		if err != nil {
			a.Error = err.Error()
		}
		if err := answers.Encode(a); err != nil {
			return err
		}
	}
	return nil
}

// load gives the network a config, unless that is empty.
func (w *worker) load(ctx context.Context, network, config string) (err error) {
	w.unload()
	w.repository, err = repository.Open(ctx, repository.Options{
		Dirs: []string{w.Repository}, Backends: w.kept.around(w.engines.Backends()), Log: w.log, Control: repository.Explicit,
	})
	for _, name := range w.Also {
		if err == nil {
			err = w.repository.Load(ctx, name, repository.Override{})
		}
	}
	if err == nil && config != "" {
		err = w.repository.Load(ctx, network, repository.Override{Config: config})
	}
	if err == nil && (config == "" || network != w.Model) {
		err = w.repository.Load(ctx, w.Model, repository.Override{})
	}
	if err == nil {
		w.model, err = w.repository.Model(w.Model, 0)
	}
	if err == nil {
		w.network, err = w.findNetwork()
	}
	if err == nil && w.inputs == nil {
		w.inputs, err = w.makeInputs()
	}
	return err
}

func (w *worker) unload() {
	if w.repository != nil {
		if err := w.repository.Close(); err != nil {
			w.log.Warn("the model did not close", "err", err)
		}
	}
	w.repository, w.setting = nil, Setting{}
	w.kept.release()
}

func configOf(m *repository.Model) *configpb.ModelConfig { return m.Config().(*configpb.ModelConfig) }

// members lists a model and all that is under it, each once.
func members(m *repository.Model) []*repository.Model {
	all := []*repository.Model{m}
	for _, step := range m.Steps() {
		for _, member := range members(step) {
			if !slices.Contains(all, member) {
				all = append(all, member)
			}
		}
	}
	return all
}

// findNetwork takes the only step that runs on an engine, or else the only one that is not built in.
func (w *worker) findNetwork() (*repository.Model, error) {
	steps := slices.DeleteFunc(members(w.model), func(m *repository.Model) bool { return len(m.Steps()) > 0 })
	tests := []func(*repository.Model) bool{
		func(*repository.Model) bool { return true },
		func(m *repository.Model) bool { return configOf(m).GetBackend() != "gantry" },
		func(m *repository.Model) bool {
			return isNetwork(configOf(m).GetBackend())
		},
	}
	if w.Step != "" {
		tests = append(tests[:0], func(m *repository.Model) bool { return m.Name() == w.Step })
	}
	for _, test := range tests {
		if found := slices.DeleteFunc(slices.Clone(steps), func(m *repository.Model) bool { return !test(m) }); len(found) == 1 {
			return found[0], nil
		}
	}
	var names []string
	for _, step := range steps {
		names = append(names, step.Name())
	}
	return nil, fmt.Errorf("say with --step which model of %s to tune: %s", w.Model, strings.Join(names, ", "))
}

// inspect also sends a request, so that inputs which the model refuses end the search before it begins.
func (w *worker) inspect(ctx context.Context) (facts, error) {
	if err := w.load(ctx, "", ""); err != nil {
		return facts{}, err
	}
	own := w.network.Description()
	f := facts{
		Network: w.network.Name(), Backend: configOf(w.network).GetBackend(), Engine: own.Engine,
		MaxBatch: w.network.MaxBatchSize(), UsefulBatch: own.UsefulBatchSize,
	}
	f.Memory, f.MadeUpPicture = w.memoryKind(), w.makesUpPicture()
	for _, m := range members(w.model) {
		if config := configOf(m); config.GetSequenceBatching() != nil || m.Description().Decoupled {
			return f, fmt.Errorf("%s is a sequence or decoupled model, and tune sends only single requests with one answer each", m.Name())
		}
		if slices.Contains(m.Steps(), w.network) {
			f.LeastBatch = max(f.LeastBatch, m.MaxBatchSize())
		}
	}
	if err := w.caller()(ctx); err != nil {
		return f, fmt.Errorf("%s failed its first request: %w; give it real inputs with --images or --input-data", w.Model, err)
	}
	return f, nil
}

// No kind of error marks a lack of memory, which the driver, ONNX Runtime, C++, Python and Go each word in their own way.
var lackOfMemory = regexp.MustCompile(`(?i)out.of.memory|bad_alloc|MemoryError|(failed to|cannot) allocate`)

func failure(kind string, err error) Outcome {
	if lackOfMemory.MatchString(err.Error()) {
		kind = outOfMemory
	}
	return Outcome{Failure: kind, Error: err.Error()}
}
