package convert

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"gantry/internal/textfile"
	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/internal/graph"
)

const maxConfigBytes = 1 << 20

// checkConfigs refuses a version that would not work under the configs that are there, and will be kept.
func (a *addition) checkConfigs() error {
	configs := map[string]*configpb.ModelConfig{}
	// The ensemble comes first, since it settles the names of the network's tensors.
	for _, role := range slices.Backward(a.network.kind.roles()) {
		path := a.path(role, configFile)
		if !exists(path) {
			continue
		}
		config, err := readConfig(path)
		if err == nil {
			err = a.checkConfig(role, config)
		}
		if err != nil {
			return fmt.Errorf("%s: %w. Or remove that file to have a new one written, or choose another --name", path, err)
		}
		configs[role] = config
	}
	return a.checkHeldVersions(configs)
}

func readConfig(path string) (*configpb.ModelConfig, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxConfigBytes {
		return nil, fmt.Errorf("it must be a plain file of at most %d MiB", maxConfigBytes>>20)
	}
	text, err := textfile.ReadLoosely(path, maxConfigBytes)
	if err != nil {
		return nil, err
	}
	config, _, err := pbtxt.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w; correct it", err)
	}
	return config, nil
}

func (a *addition) checkConfig(role string, config *configpb.ModelConfig) error {
	if name := config.GetName(); name != "" && name != a.member(role) {
		return fmt.Errorf("name is %q; set it to %q, its folder's name", name, a.member(role))
	}
	parameter := func(key string) string { return strings.TrimSpace(config.GetParameters()[key].GetStringValue()) }
	switch {
	case role == roleNetwork:
		return a.network.checkConfig(config)
	case role == rolePipeline:
		network, last := findStep(config, a.name), a.member(a.network.kind.ownSteps()[1])
		if network == nil || findStep(config, last) == nil {
			return fmt.Errorf("it is another model: an ensemble with steps for %s and %s was expected", a.name, last)
		}
		a.network.renameTensors(network.GetInputMap(), network.GetOutputMap())
	case config.GetBackend() != "gantry" || parameter("step") != role:
		return fmt.Errorf("it is another model: backend gantry with the parameter step set to %s was expected", role)
	case role == roleNMS && parameter("box_space") == "letterbox" && a.network.steps.Fit != builtin.FitLetterbox:
		return errors.New("box_space is letterbox, but this network's input is not letterboxed; set it to source")
	}
	return nil
}

func findStep(ensemble *configpb.ModelConfig, model string) *configpb.ModelEnsembling_Step {
	for _, step := range ensemble.GetEnsembleScheduling().GetStep() {
		if step.GetModelName() == model {
			return step
		}
	}
	return nil
}

func (n *network) checkConfig(config *configpb.ModelConfig) error {
	backend, platform, fileName := config.GetBackend(), config.GetPlatform(), config.GetDefaultModelFilename()
	batches := config.GetMaxBatchSize() > 0
	switch {
	case backend != "" && backend != "onnxruntime" && backend != "remote": // to that the file is a fallback, or tells the tensors
		return fmt.Errorf("backend is %q, but the new version is an ONNX file; set it to onnxruntime", backend)
	case platform != "" && platform != "onnxruntime_onnx":
		return fmt.Errorf("platform is %q, but the new version is an ONNX file; set it to onnxruntime_onnx", platform)
	case fileName != "" && fileName != modelFile:
		return fmt.Errorf("default_model_filename is %q, but the new version's file is %s; remove the setting", fileName, modelFile)
	case n.kind == Plain: // its tensors are checked when it loads
		return nil
	case batches && !n.freeBatch:
		return fmt.Errorf("max_batch_size is %d, but this export takes one picture at a time; add an export with a free batch "+
			"(for YOLO, the .pt or dynamic=True), or set max_batch_size to 0 and remove dynamic_batching", config.GetMaxBatchSize())
	}
	for _, input := range config.GetInput() {
		if err := checkTensor("input", input, n.input, batches); err != nil {
			return err
		}
	}
	for _, output := range config.GetOutput() {
		if err := checkTensor("output", output, n.output, batches); err != nil {
			return err
		}
	}
	return nil
}

type declaredTensor interface {
	GetName() string
	GetDataType() configpb.DataType
	GetDims() []int64
}

// checkTensor compares a tensor that a config spells out with the graph's.
func checkTensor(kind string, declared declaredTensor, actual graph.Value, batches bool) error {
	shape := actual.Shape
	if batches {
		shape = shape[1:]
	}
	// The steps choose a free size picture by picture, so a config may not fix it. The batch is always 1 to them.
	fits := len(declared.GetDims()) == 0 || len(declared.GetDims()) == len(shape)
	for i, length := range declared.GetDims() {
		isBatch := i == 0 && !batches
		fits = fits && (length == -1 || length == shape[i] || (isBatch && length == 1))
	}
	dataType := declared.GetDataType()
	if declared.GetName() == actual.Name && fits && (dataType == configpb.DataType_TYPE_FP32 || dataType == configpb.DataType_TYPE_INVALID) {
		return nil
	}
	return fmt.Errorf("its %s is %q %v %v, but the new version's is %q TYPE_FP32 %v; remove the %s section to have it read from the network",
		kind, declared.GetName(), dataType, declared.GetDims(), actual.Name, shape, kind)
}

// checkHeldVersions refuses to leave the ensemble running a network with another version's steps, which differ from its
// own. That comes of holding some members at a version while others follow the latest.
func (a *addition) checkHeldVersions(configs map[string]*configpb.ModelConfig) error {
	if a.network.kind == Plain {
		return nil
	}
	networkVersion, networkNeeds, err := a.versionInUse(roleNetwork, configs)
	if err != nil {
		return err
	}
	for _, role := range a.network.kind.ownSteps() {
		version, stepHas, err := a.versionInUse(role, configs)
		if err != nil {
			return err
		}
		if (version == a.version) != (networkVersion == a.version) && !reflect.DeepEqual(stepHas, networkNeeds) {
			return fmt.Errorf("%s would run version %d of %s with version %d of %s, which is for another input size, recipe, set of classes or kind of network; "+
				"hold all its steps at one model_version or none, and likewise with version_policy, or choose another --name",
				a.member(rolePipeline), networkVersion, a.name, version, a.member(role))
		}
	}
	return nil
}

// versionInUse is the version of a member that the ensemble will call after the add, and the settings of that version.
func (a *addition) versionInUse(role string, configs map[string]*configpb.ModelConfig) (int64, any, error) {
	version := findStep(configs[rolePipeline], a.member(role)).GetModelVersion()
	if version <= 0 {
		versions, err := a.versions(role)
		if err != nil {
			return 0, nil, err
		}
		versions = append(versions, a.version)
		if allowed := configs[role].GetVersionPolicy().GetSpecific(); allowed != nil {
			versions = slices.DeleteFunc(versions, func(v int64) bool { return !slices.Contains(allowed.GetVersions(), v) })
		}
		version = slices.Max(append(versions, 0))
	}
	// An old version's damaged step.json must not block the add that replaces it: it then equals no other.
	if a.network.kind == Classifier {
		return version, a.classifierAt(version), nil
	}
	if version == a.version {
		return version, a.network.steps, nil
	}
	settings, _ := builtin.ReadNetwork(a.path(roleLetterbox, formatVersion(version)))
	return version, settings, nil
}

// classifierAt is a version's recipe and labels, since the last step names the classes.
func (a *addition) classifierAt(version int64) []any {
	if version == a.version {
		return []any{a.network.recipe, a.network.labels}
	}
	recipe, _ := builtin.ReadClassifier(a.path(rolePreprocess, formatVersion(version)))
	labels, _ := readLabels(a.path(roleNetwork, formatVersion(version), labelsFile))
	return []any{recipe, labels}
}
