package repository

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
)

const (
	environmentParameter = "EXECUTION_ENV_PATH"
	modelDirVariable     = "$$TRITON_MODEL_DIRECTORY"
	// pythonCloseGrace is how long a batch may go on once its model is closing.
	pythonCloseGrace = 5 * time.Second
)

func (c *config) isPython() bool { return c.GetBackend() == pythonBackend }

// addPythonConfig gives a Python model its whole config, with the defaults that Triton would have filled in.
func (b *builder) addPythonConfig(spec *infer.Spec) error {
	switch {
	case !b.isPython():
		return nil
	case len(b.GetBatchInput()) > 0:
		return b.at("batch_input").errorf("a Python model gets each request apart; remove batch_input")
	case len(b.GetBatchOutput()) > 0:
		return b.at("batch_output").errorf("a Python model answers each request apart; remove batch_output")
	}
	shown := b.clone()
	shown.fillDefaults()
	shown.reportGroups(infer.Description{Instances: 1})
	text, err := json.Marshal(pbtxt.TritonJSON(shown.ProtoReflect()))
	if spec.Config = string(text); !b.options.NoAutoComplete {
		file := spec.File
		spec.Complete = func(config string) (infer.Spec, error) { return b.completePython(file, config) }
	}
	return err
}

// completePython takes from the result of auto_complete_config the settings that Triton takes.
func (b *builder) completePython(file, text string) (infer.Spec, error) {
	completed, err := pbtxt.ParseJSON(text)
	if err != nil {
		return infer.Spec{}, err
	}
	b.MaxBatchSize, b.Input, b.Output = completed.GetMaxBatchSize(), completed.GetInput(), completed.GetOutput()
	b.ModelTransactionPolicy = completed.GetModelTransactionPolicy()
	if b.GetSchedulingChoice() == nil {
		b.SchedulingChoice = completed.GetSchedulingChoice()
	}
	if _, err := b.check(b.GetName()); err != nil {
		return infer.Spec{}, err
	}
	spec := b.spec(file)
	err = b.addPythonConfig(&spec)
	return spec, err
}

// interrupting closes a scheduler without waiting out a Python model that hangs, as its executor can be closed under a batch.
func interrupting(closeScheduler func() error, executor infer.Executor) func() error {
	return func() error {
		timer := time.AfterFunc(pythonCloseGrace, func() { _ = executor.Close() })
		defer timer.Stop()
		return errors.Join(closeScheduler(), executor.Close())
	}
}

// checkOwnEnvironment keeps a client's config from choosing any program of the server's as the interpreter.
func (c *config) checkOwnEnvironment() error {
	path := c.GetParameters()[environmentParameter].GetStringValue()
	if inside, found := strings.CutPrefix(path, modelDirVariable+"/"); path == "" || found && filepath.IsLocal(inside) {
		return nil
	}
	return c.at("parameters").errorf("in a load call, %s must lie inside %s; move it there, or set it in the repository's config.pbtxt",
		environmentParameter, modelDirVariable)
}
