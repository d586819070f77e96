package repository

import (
	"strings"

	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
)

func (c *config) checkEnsemble() error {
	switch {
	case len(c.GetInstanceGroup()) > 0:
		return c.at("instance_group").errorf("an ensemble has no instances; set instance_group in its steps")
	case c.GetOptimization() != nil:
		return c.at("optimization").errorf("an ensemble runs no model itself; set optimization in its steps")
	case len(c.GetModelWarmup()) > 0:
		return c.at("model_warmup").errorf("an ensemble runs no model itself; set model_warmup in its steps")
	case len(c.GetBatchInput()) > 0:
		return c.at("batch_input").errorf("an ensemble forms no batches; set batch_input in its steps")
	case len(c.GetBatchOutput()) > 0:
		return c.at("batch_output").errorf("an ensemble forms no batches; set batch_output in its steps")
	}
	for i, step := range c.GetEnsembleScheduling().GetStep() {
		if step.GetModelName() == "" {
			return c.at("ensemble_scheduling", "step", pbtxt.Item(i)).errorf("a step needs a model_name")
		}
	}
	return nil
}

func (b *builder) buildEnsemble(member memberFunc) (built, error) {
	config, err := b.ensembleConfig(member)
	if err != nil {
		return built{}, err
	}
	ensemble, err := infer.NewEnsemble(config)
	if err != nil {
		return built{}, b.ensemblePlace(err).errorf("%w", err)
	}
	if err := b.settleDecoupled(ensemble.Description()); err != nil {
		return built{}, err
	}
	return built{scheduler: b.reshapedEnsemble(ensemble), close: func() error { return nil }}, nil
}

func (b *builder) ensembleConfig(member memberFunc) (infer.EnsembleConfig, error) {
	config := infer.EnsembleConfig{
		Name: b.GetName(), MaxBatchSize: int(b.GetMaxBatchSize()),
		Inputs: describeAll(b.inputs(), declaration.inner), Outputs: describeAll(b.outputs(), declaration.inner),
		MaxInFlight: int(b.GetEnsembleScheduling().GetMaxInflightRequests()),
	}
	for i, step := range b.GetEnsembleScheduling().GetStep() {
		name := step.GetModelName()
		scheduler, err := member(name, step.GetModelVersion())
		if err != nil {
			return config, b.at("ensemble_scheduling", "step", pbtxt.Item(i), "model_name").errorf("step '%s': %w", name, err)
		}
		config.Steps = append(config.Steps, infer.Step{Name: name, Model: scheduler, Inputs: step.GetInputMap(), Outputs: step.GetOutputMap()})
	}
	return config, nil
}

// ensemblePlace is the step or output that the error begins with, or else the whole graph.
func (c *config) ensemblePlace(err error) place {
	kind, rest, _ := strings.Cut(err.Error(), " '")
	switch name, _, _ := strings.Cut(rest, "'"); kind {
	case "step":
		return c.at("ensemble_scheduling", "step", name, "model_name")
	case "output":
		return c.at("output", name)
	}
	return c.at("ensemble_scheduling")
}
