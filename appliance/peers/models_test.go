//go:build peers

package peers

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/tensor"
)

// model is one model in two forms, because the Triton at hand has only its Python backend.
type model struct {
	name     string
	config   string    // without the backend
	versions []version // from 1; none for an ensemble
	labels   string    // of labels.txt
}

type version struct {
	onnx   []byte
	python string // keyword arguments that give each output from the inputs, which are numpy arrays
}

// pythonModel takes the names of the inputs, and a version's python.
const pythonModel = `import numpy as np
import triton_python_backend_utils as pb

def compute(%s):
    return dict(%s)

states = {}  # by sequence, because the Python backend does not store a state that is no output

def answer(request):
    inputs = {t.name(): t.as_numpy() for t in request.inputs()}
    try:
        outputs = compute(**inputs | states.get(request.correlation_id(), {}))
    except IndexError as error:
        return pb.InferenceResponse(error=pb.TritonError(str(error)))
    if "OUTPUT_STATE" in outputs:
        states[request.correlation_id()] = {"INPUT_STATE": outputs.pop("OUTPUT_STATE").copy()}
    return pb.InferenceResponse([pb.Tensor(name, array) for name, array in outputs.items()])

class TritonPythonModel:
    def execute(self, requests):
        return [answer(request) for request in requests]
`

var inputName = regexp.MustCompile(`input(?: \{ |_)name: "(\w+)"`)

const oneInstance = "instance_group { kind: KIND_CPU count: 1 }\n"

func tensors(kind, dataType, dims string, names ...string) string {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "%s { name: %q data_type: TYPE_%s dims: [%s] }\n", kind, name, dataType, dims)
	}
	return text.String()
}

func unary(dataType, dims string) string {
	return tensors("input", dataType, dims, "INPUT0") + tensors("output", dataType, dims, "OUTPUT0")
}

var (
	negate = model{name: "negate", config: unary("FP32", "4"),
		versions: []version{{testmodel.Negate(tensor.FP32, 4), "OUTPUT0=-INPUT0"}}}

	pair = "max_batch_size: 8\n" + tensors("input", "INT32", "4", "INPUT0", "INPUT1")

	addSub = model{name: "addsub", config: pair + tensors("output", "INT32", "4", "OUTPUT0", "OUTPUT1") + "dynamic_batching {}\n",
		versions: []version{{testmodel.AddSub(tensor.Int32, -1, 4), "OUTPUT0=INPUT0+INPUT1, OUTPUT1=INPUT0-INPUT1"}}}

	// twice runs addsub on its own outputs, which doubles each input.
	twice = model{name: "twice", config: `platform: "ensemble" ` + pair + tensors("output", "INT32", "4", "OUTPUT0", "OUTPUT1") + `
ensemble_scheduling {
  step { model_name: "addsub" model_version: -1
    input_map { key: "INPUT0" value: "INPUT0" } input_map { key: "INPUT1" value: "INPUT1" }
    output_map { key: "OUTPUT0" value: "sum" } output_map { key: "OUTPUT1" value: "difference" } }
  step { model_name: "addsub" model_version: -1
    input_map { key: "INPUT0" value: "sum" } input_map { key: "INPUT1" value: "difference" }
    output_map { key: "OUTPUT0" value: "OUTPUT0" } output_map { key: "OUTPUT1" value: "OUTPUT1" } }
}`}

	text = model{name: "text", config: unary("STRING", "-1"),
		versions: []version{{testmodel.Identity(tensor.Bytes, -1), "OUTPUT0=INPUT0"}}}

	scores = model{name: "scores", labels: "red\ngreen\nblue\n", config: "max_batch_size: 4\n" + tensors("input", "FP32", "-1", "INPUT0") +
		`output { name: "OUTPUT0" data_type: TYPE_FP32 dims: -1 label_filename: "labels.txt" }`,
		versions: []version{{testmodel.Identity(tensor.FP32, -1, -1), "OUTPUT0=INPUT0"}}}

	// plus adds its version's number. Version 1 is outside the policy.
	plus = model{name: "plus", config: unary("FP32", "1") + "version_policy { latest { num_versions: 2 } }\n", versions: []version{
		{testmodel.AddConstant(1, 1), "OUTPUT0=INPUT0+1"},
		{testmodel.AddConstant(2, 1), "OUTPUT0=INPUT0+2"},
		{testmodel.AddConstant(3, 1), "OUTPUT0=INPUT0+3"},
	}}

	lookUp = model{name: "lookup", config: tensors("input", "INT64", "1", "INPUT0") + tensors("output", "FP32", "1", "OUTPUT0"),
		versions: []version{{testmodel.LookUp(1), "OUTPUT0=np.float32([10, 20, 30])[INPUT0]"}}}

	total = model{name: "total", config: "max_batch_size: 4\n" + tensors("input", "INT32", "1", "INPUT") + tensors("output", "INT32", "1", "OUTPUT") + `
sequence_batching {
  max_sequence_idle_microseconds: 120000000
  control_input { name: "START" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } }
  control_input { name: "READY" control { kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] } }
  state { input_name: "INPUT_STATE" output_name: "OUTPUT_STATE" data_type: TYPE_INT32 dims: 1
    initial_state { name: "zero" data_type: TYPE_INT32 dims: 1 zero_data: true } }
}`, versions: []version{{testmodel.Accumulator(), "OUTPUT=(s := INPUT*READY + INPUT_STATE*(1-START)), OUTPUT_STATE=s"}}}

	everyModel = []model{negate, addSub, twice, text, scores, plus, lookUp, total, everyType()}
)

// everyType copies one input of each type, named for it, to an output with _OUT behind the name.
func everyType() model {
	m := model{name: "types"}
	var parts []testmodel.Message
	var python string
	for _, dataType := range []tensor.DataType{tensor.Bool, tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64,
		tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64, tensor.FP16, tensor.FP32, tensor.FP64} {
		name := dataType.String()
		m.config += tensors("input", name, "2", name) + tensors("output", name, "2", name+"_OUT")
		parts = append(parts, testmodel.Input(name, dataType, 2), testmodel.Output(name+"_OUT", dataType, 2),
			testmodel.Node("Identity", []string{name}, name+"_OUT"))
		python += name + "_OUT=" + name + ", "
	}
	m.versions = []version{{testmodel.ONNX(parts...), python}}
	return m
}

func onnxRepository(t *testing.T, models []model) string {
	return writeRepository(t, models, "onnxruntime", func(_ model, v version) (string, []byte) { return "model.onnx", v.onnx })
}

func pythonRepository(t *testing.T, models []model) string {
	return writeRepository(t, models, "python", func(m model, v version) (string, []byte) {
		var inputs []string
		for _, match := range inputName.FindAllStringSubmatch(m.config, -1) {
			inputs = append(inputs, match[1])
		}
		return "model.py", fmt.Appendf(nil, pythonModel, strings.Join(inputs, ", "), v.python)
	})
}

func writeRepository(t *testing.T, models []model, backend string, file func(model, version) (string, []byte)) string {
	repository := t.TempDir()
	for _, m := range models {
		write := func(name string, content []byte) {
			path := filepath.Join(repository, m.name, name)
			check(t, os.MkdirAll(filepath.Dir(path), 0o755))
			check(t, os.WriteFile(path, content, 0o644))
		}
		check(t, os.MkdirAll(filepath.Join(repository, m.name, "1"), 0o755))
		config := m.config
		if len(m.versions) > 0 {
			config = fmt.Sprintf("backend: %q\n%s%s", backend, oneInstance, config)
		}
		write("config.pbtxt", []byte(config))
		if m.labels != "" {
			write("labels.txt", []byte(m.labels))
		}
		for i, v := range m.versions {
			name, content := file(m, v)
			write(filepath.Join(fmt.Sprint(i+1), name), content)
		}
	}
	return repository
}
