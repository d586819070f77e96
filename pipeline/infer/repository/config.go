package repository

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
)

const (
	ensemblePlatform = "ensemble"
	// jsonPath stands in messages for the file that a load call's config does not have.
	jsonPath = "the config of the load call"
)

// config is a model's settings, with where they were written so that errors can give a line.
type config struct {
	*configpb.ModelConfig
	path    string
	outline *pbtxt.Outline // nil for JSON
}

func parseConfig(path, text string) (*config, error) {
	settings, outline, err := pbtxt.Parse(text)
	var fault *pbtxt.Error
	if errors.As(err, &fault) {
		return nil, fmt.Errorf("%s:%d: %s", path, fault.Line, fault.Text)
	}
	return &config{settings, path, outline}, err
}

// parseConfigJSON reads the config of a load call.
func parseConfigJSON(text string) (*config, error) {
	settings, err := pbtxt.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", jsonPath, err)
	}
	c := &config{ModelConfig: settings, path: jsonPath}
	if err := c.checkNamesNoFiles(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *config) clone() *config { return &config{proto.CloneOf(c.ModelConfig), c.path, c.outline} }

// place returns "path:line" for a path as Outline.Line takes it, or the file's path alone if the text lacks the field.
func (c *config) place(field string, following ...string) string {
	if line := c.outline.Line(append([]string{field}, following...)...); line > 0 {
		return fmt.Sprintf("%s:%d", c.path, line)
	}
	return c.path
}

// place is a file and line, as the start of a message.
type place string

func (c *config) at(field string, following ...string) place {
	return place(c.place(field, following...))
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", string(p), fmt.Errorf(format, args...))
}

func (p place) note(format string, args ...any) string {
	return string(p) + ": " + fmt.Sprintf(format, args...)
}

func (c *config) isEnsemble() bool { return c.GetEnsembleScheduling() != nil }

// check finds the faults that do not depend on a version's files. It returns the settings that have no effect.
func (c *config) check(folderName string) (warnings []string, err error) {
	if name := c.GetName(); name != "" && name != folderName {
		return nil, c.at("name").errorf("name is %q, but the folder is %q; make them equal, or remove the name", name, folderName)
	}
	if c.GetMaxBatchSize() < 0 {
		return nil, c.at("max_batch_size").errorf("max_batch_size is %d, and must be 0 or more", c.GetMaxBatchSize())
	}
	// This comes first, as it limits the lengths of the lists that the other checks search.
	if warnings, err = c.checkSettings(); err != nil {
		return nil, err
	}
	for _, check := range []func() error{
		c.checkPlatform, c.checkFileNames, c.checkGroups, c.checkTensors, c.checkBatchTensors, c.checkQueues, c.checkSequence, c.checkRemote, c.checkAgents,
	} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

func (c *config) checkPlatform() error {
	platform, backend := c.GetPlatform(), c.GetBackend()
	switch {
	case platform == ensemblePlatform && !c.isEnsemble():
		return c.at("platform").errorf("an ensemble needs ensemble_scheduling")
	case c.isEnsemble() && (backend != "" || platform != "" && platform != ensemblePlatform):
		return c.at("ensemble_scheduling").errorf(`ensemble_scheduling needs platform "ensemble" and no backend`)
	case c.isEnsemble():
		return c.checkEnsemble()
	}
	for _, f := range formats {
		if f.platform != "" && platform != "" && backend != "" && (platform == f.platform) != (backend == f.backend) {
			return c.at("platform").errorf("platform %q does not go with backend %q; remove one of them", platform, backend)
		}
	}
	return nil
}

func (c *config) checkFileNames() error {
	var fault error
	within := func(folder, name string, path ...string) {
		if fault == nil && name != "" && !filepath.IsLocal(name) {
			fault = c.at(path[0], path[1:]...).errorf("%s %q must lie inside %s; copy the file there", path[len(path)-1], name, folder)
		}
	}
	within("the version's folder", c.GetDefaultModelFilename(), "default_model_filename")
	for _, card := range sortedKeys(c.GetCcModelFilenames()) {
		within("the version's folder", c.GetCcModelFilenames()[card], "cc_model_filenames", card, "value")
	}
	for i, output := range c.GetOutput() {
		within("the model's folder", output.GetLabelFilename(), "output", pbtxt.Item(i), "label_filename")
	}
	// Joined to its folder, such a name may lead to another part of the model's, as it may in Triton.
	under := func(folder, name string) string {
		if name != "" && !filepath.IsAbs(name) && filepath.IsLocal(filepath.Join(folder, name)) {
			return ""
		}
		return name
	}
	for i, sample := range c.GetModelWarmup() {
		for _, name := range sortedKeys(sample.GetInputs()) {
			within("the model's warmup folder", under(warmupFolder, sample.GetInputs()[name].GetInputDataFile()),
				"model_warmup", pbtxt.Item(i), "inputs", name, "input_data_file")
		}
	}
	for i, state := range c.GetSequenceBatching().GetState() {
		for _, initial := range state.GetInitialState() {
			within("the model's initial_state folder", under(stateFolder, initial.GetDataFile()),
				"sequence_batching", "state", pbtxt.Item(i), "initial_state", "data_file")
		}
	}
	return fault
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
