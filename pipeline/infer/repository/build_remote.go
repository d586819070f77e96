package repository

import (
	"errors"
	"maps"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// remoteBackend forwards to other servers. It is also the Engine in such a model's Description.
const remoteBackend = "remote"

func (c *config) isRemote() bool { return c.GetBackend() == remoteBackend }

// checkRemote refuses what only the server that runs the model can do.
func (c *config) checkRemote() error {
	const advice = "%s is for the server that runs the model; remove it from this remote one"
	switch {
	case !c.isRemote():
		return nil
	case c.GetSequenceBatching() != nil:
		return c.at("sequence_batching").errorf(advice+", which keeps each sequence on one server without it", "sequence_batching")
	case len(c.GetModelWarmup()) > 0:
		return c.at("model_warmup").errorf(advice, "model_warmup")
	case c.flattens():
		return c.at("input").errorf(advice, "allow_ragged_batch, batch_input or batch_output")
	}
	return nil
}

// fallback names the model that a remote one needs loaded before it. It is empty for a file, and for any other folder.
func (f *folder) fallback() string {
	if f == nil || f.err != nil || f.config == nil || !f.config.isRemote() {
		return ""
	}
	text := strings.TrimSpace(f.config.GetParameters()["fallback"].GetStringValue())
	if name, _, _ := strings.Cut(text, ":"); !strings.HasSuffix(text, ".onnx") && checkName(name) == nil {
		return name
	}
	return ""
}

// needs are the models that load with this one.
func (f *folder) needs() []string {
	if name := f.fallback(); name != "" {
		return []string{name}
	}
	return f.members()
}

// admitRemote keeps a load request from choosing which files are read and where they and the requests are sent.
// It may still change the rest of a remote model that is served.
func (r *Repository) admitRemote(name string, override *config) error {
	if !override.isRemote() || r.options.AllowUpload {
		return nil
	}
	same := func(a, b *configpb.ModelParameter) bool { return a.GetStringValue() == b.GetStringValue() }
	served, err := r.Model(name, 0)
	if err == nil && served.config.GetBackend() == remoteBackend && maps.EqualFunc(served.config.GetParameters(), override.GetParameters(), same) {
		return nil
	}
	return errors.New("a load request cannot set a remote model's parameters, as uploading is switched off on this server; " +
		"write them in the model's config.pbtxt, or enable uploads")
}

// describe is Spec.Describe for the model that caller names.
func (r *Repository) describe(caller, name string, version int64) (infer.Description, error) {
	model, err := r.acquireCallee(caller, name, max(version, 0))
	if err != nil {
		return infer.Description{}, err
	}
	defer model.Release()
	return model.Description(), nil
}
