package remote

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

const networkFile = "model.onnx"

// findTensors prefers what is on this machine, so that a model is the same whichever servers are up when it loads.
func (e *executor) findTensors(ctx context.Context, spec infer.Spec) (own infer.Description, err error) {
	listed := infer.Description{Inputs: spec.Inputs, Outputs: spec.Outputs}
	switch {
	case isComplete(listed) && e.fallback != nil:
		if err := agree(listed, e.fallback.description); err != nil {
			return own, fmt.Errorf("fallback %s differs from the config: %w", e.settings.fallback, err)
		}
		return listed, nil
	case isComplete(listed):
		return listed, nil
	case e.fallback != nil:
		own = e.fallback.description
	case e.backend.Reader != nil && checkFile(filepath.Join(spec.Dir, networkFile)) == nil:
		own, err = e.backend.readNetwork(ctx, spec)
	default:
		own, err = e.askServers(ctx)
	}
	// Outputs that the config hides are not worth their transport. One that is misspelt is reported with all the others.
	if wanted := slices.DeleteFunc(slices.Clone(own.Outputs), func(info infer.TensorInfo) bool {
		return find(spec.Outputs, info.Name) == nil
	}); len(wanted) > 0 && len(wanted) == len(spec.Outputs) {
		own.Outputs = wanted
	}
	return own, err
}

func isComplete(d infer.Description) bool {
	return len(d.Inputs) > 0 && len(d.Outputs) > 0 &&
		!slices.ContainsFunc(slices.Concat(d.Inputs, d.Outputs), func(info infer.TensorInfo) bool { return info.Type == 0 || info.Shape == nil })
}

func (b *Backend) readNetwork(ctx context.Context, spec infer.Spec) (infer.Description, error) {
	network, err := b.Reader.Load(ctx, localSpec(spec, networkFile))
	if err != nil {
		return infer.Description{}, fmt.Errorf("read the tensors of %s: %w", networkFile, err)
	}
	description := network.Describe()
	return description, network.Close()
}

// askServers takes the answer of the first in the list that gives one.
func (e *executor) askServers(ctx context.Context) (infer.Description, error) {
	ctx, cancel := context.WithTimeout(ctx, e.checkTimeout)
	defer cancel()
	answers, failures := make([]v2client.Metadata, len(e.servers)), make([]error, len(e.servers))
	var asking sync.WaitGroup
	for i, s := range e.pool.servers {
		asking.Go(func() {
			client := s.link.Load().Client
			if answers[i], failures[i] = client.Metadata(ctx, e.model); failures[i] == nil {
				failures[i] = e.markOptional(ctx, client, answers[i].Inputs)
			}
		})
	}
	asking.Wait()
	var reasons []string
	for i, answer := range answers {
		found, err := infer.Description{Inputs: answer.Inputs, Outputs: answer.Outputs}, failures[i]
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			err = silentFor(e.checkTimeout)
		case err == nil && isComplete(found):
			return found, nil
		case err == nil:
			err = errors.New("it lists no tensors")
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", e.servers[i], err))
	}
	return infer.Description{}, fmt.Errorf("no server describes model '%s' (%s); list its inputs and outputs in the config, "+
		"with data_type and dims, or give it a fallback, and it loads without them", e.model.Name, strings.Join(reasons, "; "))
}

// markOptional reads what only a model's config says. Servers without that extension have no optional inputs.
func (e *executor) markOptional(ctx context.Context, client *v2client.Client, inputs []infer.TensorInfo) error {
	config, err := client.Config(ctx, e.model)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, v2client.ErrUnreachable) {
		return err
	}
	for _, input := range config.GetInput() {
		if info := find(inputs, input.GetName()); info != nil {
			info.Optional = input.GetOptional()
		}
	}
	return nil
}

// agree returns an error if theirs cannot stand in for ours.
func agree(ours, theirs infer.Description) error {
	for _, info := range theirs.Inputs {
		if !info.Optional && find(ours.Inputs, info.Name) == nil {
			return fmt.Errorf("it needs the input '%s', which is not among %s", info.Name, names(ours.Inputs))
		}
	}
	if err := compare("input", ours.Inputs, theirs.Inputs); err != nil {
		return err
	}
	return compare("output", ours.Outputs, theirs.Outputs)
}

func compare(kind string, ours, theirs []infer.TensorInfo) error {
	sameSize := func(a, b int64) bool { return a == b || a == -1 || b == -1 }
	for _, info := range ours {
		switch other := find(theirs, info.Name); {
		case other == nil:
			return fmt.Errorf("it has no %s '%s', only %s", kind, info.Name, names(theirs))
		case other.Type != info.Type || info.Shape != nil && other.Shape != nil && !slices.EqualFunc(info.Shape, other.Shape, sameSize):
			return fmt.Errorf("its %s '%s' is %s %v, and must be %s %v", kind, info.Name, other.Type, other.Shape, info.Type, info.Shape)
		}
	}
	return nil
}

func find(infos []infer.TensorInfo, name string) *infer.TensorInfo {
	if at := slices.IndexFunc(infos, func(info infer.TensorInfo) bool { return info.Name == name }); at >= 0 {
		return &infos[at]
	}
	return nil
}

func names(infos []infer.TensorInfo) string {
	all := make([]string, len(infos))
	for i, info := range infos {
		all[i] = info.Name
	}
	slices.Sort(all)
	return fmt.Sprintf("%.300s", fmt.Sprintf("%q", all))
}
