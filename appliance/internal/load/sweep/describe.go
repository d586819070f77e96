package sweep

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gantry/appliance/internal/v2client"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const (
	// askLimit is for calls that run no model.
	askLimit = 5 * time.Second
	// mostModels bounds the tree of an ensemble, should a server describe one that holds itself.
	mostModels = 256
)

// node is the measured model, or a step of it at some depth. The steps of an ensemble follow it.
type node struct {
	v2client.Model
	depth    int
	ensemble bool
}

// describe asks for the model's inputs and largest batch, and notes its steps. Only its metadata is essential.
func (s *sweep) describe(ctx context.Context) (inputs []infer.TensorInfo, maxBatch int, err error) {
	asking, stop := context.WithTimeout(ctx, askLimit)
	defer stop()
	metadata, err := s.control.Metadata(asking, s.Model)
	if err != nil {
		return nil, 0, s.explain(err)
	}
	if inputs = metadata.Inputs; len(inputs) == 0 {
		return nil, 0, fmt.Errorf("%s lists no inputs for model %q, so no request can be made", s.report.URL, s.Model.Name)
	}
	if server, err := s.control.ServerMetadata(asking); err == nil {
		s.report.Server = s.presentable(strings.TrimSpace(server.GetName() + " " + server.GetVersion()))
	}
	config := s.addModel(ctx, s.Model, 0)
	if config == nil {
		// Metadata alone does not say whether there is a batch axis, but a free first size of every input is one.
		if !slices.ContainsFunc(inputs, func(input infer.TensorInfo) bool { return len(input.Shape) < 2 || input.Shape[0] >= 0 }) {
			maxBatch = math.MaxInt32
		}
		return inputs, maxBatch, ctx.Err()
	}
	if config.GetModelTransactionPolicy().GetDecoupled() || config.GetSequenceBatching() != nil {
		return nil, 0, fmt.Errorf("model %q is decoupled or keeps sequences; only one that gives each lone request one answer can be measured", s.Model.Name)
	}
	for i := range inputs {
		inputs[i].Optional = slices.ContainsFunc(config.GetInput(), func(input *configpb.ModelInput) bool {
			return input.GetName() == inputs[i].Name && input.GetOptional()
		})
	}
	return inputs, int(config.GetMaxBatchSize()), ctx.Err()
}

// addModel notes a model and its steps. It returns nil if the server gives no config.
func (s *sweep) addModel(ctx context.Context, model v2client.Model, depth int) *configpb.ModelConfig {
	asking, stop := context.WithTimeout(ctx, askLimit)
	defer stop()
	config, _ := s.control.Config(asking, model) // an extension, which a server or a token may lack
	steps := config.GetEnsembleScheduling().GetStep()
	s.models = append(s.models, node{model, depth, len(steps) > 0})
	var seen []v2client.Model
	for _, step := range steps {
		member := v2client.Model{Name: step.GetModelName()}
		if step.GetModelVersion() > 0 {
			member.Version = strconv.FormatInt(step.GetModelVersion(), 10)
		}
		if !slices.Contains(seen, member) && len(s.models) < mostModels {
			seen = append(seen, member)
			s.addModel(ctx, member, depth+1)
		}
	}
	return config
}

// explain names the likely cause of the first call's failure.
func (s *sweep) explain(err error) error {
	check := "check the port, and that the URL starts with the right one of http, https, grpc and grpcs"
	if s.client.Address().TLS {
		check += "; a server that wants a client certificate needs --cert and --key"
	}
	switch at := s.report.URL; {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s gave no answer within %v; %s", at, askLimit, check)
	case errors.Is(err, v2client.ErrUnreachable) && strings.Contains(err.Error(), "x509:"):
		return fmt.Errorf("cannot trust %s: %w; --ca gives its authority, and --header Host:NAME the name in its certificate", at, err)
	case errors.Is(err, v2client.ErrUnreachable), errors.Is(err, v2client.ErrMalformed):
		return fmt.Errorf("no KServe v2 server at %s: %w; %s", at, err, check)
	case errors.Is(err, v2client.ErrDenied):
		return fmt.Errorf("%s denied the call: %w; give a token with --token-file", at, err)
	default:
		return fmt.Errorf("model %q at %s: %w", s.Model.Name, at, err)
	}
}
