// Package onnx runs any ONNX model with ONNX Runtime: on the CPU, which is the cpu engine, or on its GPU providers.
package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

const (
	// One picture already keeps every core busy, so a large batch of them would only delay its first members.
	usefulPictures = 2
	// On many cores, a second run fills the gaps that the first leaves in its serial parts.
	threadsPerInstance = 8
	usualInstances     = 2 // as in Triton
)

type backend struct {
	pool   *tensor.Pool
	log    *slog.Logger
	cores  int
	shared infer.Cores
}

// New opens the ONNX Runtime library, which then stays loaded, and returns the backend. Batches are joined in the pool.
func New(pool *tensor.Pool, log *slog.Logger) (infer.Backend, error) {
	version, err := ort.Open(library.Dirs())
	if err != nil {
		return nil, err
	}
	b := &backend{pool: pool, log: cmp.Or(log, slog.Default()), cores: usableCores()}
	b.log.Debug("opened ONNX Runtime", "version", version, "cores", b.cores)
	return b, nil
}

func (b *backend) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	settings := newSettings(spec, b.log)
	options, err := settings.forCPU(b.cores)
	if err != nil {
		return nil, err
	}
	file, err := findFile(spec)
	if err != nil {
		return nil, err
	}
	// Spinning between layers saves a picture network a tenth of its time. Other models run beside each other
	// and beside the server, which need those cores.
	own := isOwnNetwork(spec)
	options.Sleep = !own && !file.convolves
	session, err := file.open(options, b.pool)
	if err != nil {
		return nil, err
	}
	settings.warnOfUnused("cpu")
	description := infer.Description{Instances: usualInstances, Cores: &b.shared, Engine: "cpu", Precision: "fp32"}
	if own || isDetector(session) {
		description.Instances = 1 + options.Threads/threadsPerInstance
	}
	if own {
		description.UsefulBatchSize = usefulPictures
	}
	return newExecutor([]*ort.Session{session}, description, spec, file), nil
}

// isOwnNetwork reports whether `gantry model add` wrote the model, and so chose its max_batch_size for a GPU.
func isOwnNetwork(spec infer.Spec) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(spec.Dir)+"_decode", filepath.Base(spec.Dir), builtin.NetworkFile))
	return spec.Dir != "" && err == nil
}

// isDetector reports whether the model turns a picture into a table of boxes.
func isDetector(s *ort.Session) bool {
	return len(s.Inputs) > 0 && len(s.Inputs[0].Shape) == 4 && s.Inputs[0].Shape[1] == 3 && len(s.Outputs[0].Shape) == 3
}

// open leaves out the outputs, and the inputs with a default, that no request could carry.
func (f *modelFile) open(options ort.Options, pool *tensor.Pool) (*ort.Session, error) {
	path, remove := f.privateCopy()
	defer remove()
	session, err := ort.NewSession(path, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	unsupported := func(info ort.Info) bool { return info.Unsupported != "" }
	refuse := func(role string, info ort.Info) error {
		return errors.Join(fmt.Errorf("%s: %s %s is %s; export the model with plain tensors", f.path, role, info.Name, info.Unsupported), session.Close())
	}
	for _, input := range session.Inputs {
		if unsupported(input) && !input.HasDefault {
			return nil, refuse("input", input)
		}
	}
	for _, output := range session.Outputs {
		if unsupported(output) && slices.ContainsFunc(f.listed, func(info infer.TensorInfo) bool { return info.Name == output.Name }) {
			return nil, refuse("output", output)
		}
	}
	if len(session.Outputs) == 0 {
		return nil, errors.Join(fmt.Errorf("%s: the graph has no output", f.path), session.Close())
	}
	outputs := slices.DeleteFunc(slices.Clone(session.Outputs), unsupported)
	if len(outputs) == 0 {
		return nil, refuse("output", session.Outputs[0])
	}
	session.Select(slices.DeleteFunc(session.Inputs, unsupported), outputs)
	session.Pool = pool
	return session, nil
}

// keepsRows is false where the data may decide how many rows an output has, as with a list of detections.
// Their sum could then equal the batch's size by chance, and a client be given another's rows.
func (f *modelFile) keepsRows(s *ort.Session) bool {
	return !f.selects || len(s.Inputs) > 0 && !slices.ContainsFunc(s.Outputs, func(output ort.Info) bool {
		return output.FirstAxis == "" || output.FirstAxis != s.Inputs[0].FirstAxis
	})
}
