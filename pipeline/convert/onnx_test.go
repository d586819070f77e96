package convert

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

func TestOtherModelsAreAddedAsTheyAre(t *testing.T) {
	const modelFunctions = 25
	function := testmodel.Message{}.With(1, "unused").With(10, "local")
	for why, model := range map[string][]byte{
		"outputs number 2 and 2":      testmodel.AddSub(tensor.Int64, -1, 4),
		"not an FP32 or FP16 picture": testmodel.Negate(tensor.FP32, -1, 4),
		"a score for each class":      testmodel.Negate(tensor.FP32, 1, 3, 8, 8),
		"batch is fixed at 4":         []byte(read(colours(t, 8, shaped(4, 3, 8, 8), endingIn("Identity", nil, tensor.FP32, 4, 3)))),
		"local functions":             testmodel.Message(testmodel.Negate(tensor.FP32, 4)).With(modelFunctions, function),
	} {
		dir, source := t.TempDir(), saved(t, "m.onnx", string(model))
		must(Add(t.Context(), Options{Source: source, Repository: dir}))
		added := must(Add(t.Context(), Options{Source: source, Repository: dir}))
		if added.Kind != Plain || added.Version != 2 || !strings.Contains(added.WhyPlain, why) {
			t.Errorf("got %+v, want a plain version 2 because of %q", added, why)
		}
		if folders := must(os.ReadDir(dir)); len(folders) != 1 || read(filepath.Join(dir, "m", "2", modelFile)) != string(model) {
			t.Errorf("%s: the repository has %v, or the file was changed", why, folders)
		}
		if why != "local functions" { // that function has no body
			must(open(t, dir).Model("m", 2))
		}
	}
}

func TestPlainModelTakesItsExternalDataAlong(t *testing.T) {
	const dims, dataType, name, externalData, location, initializer = 1, 2, 8, 13, 14, 5
	weights := testmodel.Message{}.With(dims, 1).With(dataType, testmodel.TypeCode(tensor.FP32)).With(name, "w").
		With(externalData, testmodel.Message{}.With(1, "location").With(2, "weights.bin")).With(location, 1)
	source := saved(t, "m.onnx", string(testmodel.ONNX(testmodel.Input("x", tensor.FP32, 1), testmodel.Output("y", tensor.FP32, 1),
		testmodel.Message{}.With(initializer, weights), testmodel.Node("Add", []string{"x", "w"}, "y"))))
	options := Options{Source: source, Repository: t.TempDir()}
	_, err := Add(t.Context(), options)
	checkError(t, err, "weights.bin")

	write(filepath.Join(filepath.Dir(source), "weights.bin"), "\x00\x00\x80\x3f")
	must(Add(t.Context(), options))
	if got := must(graph.Read(filepath.Join(options.Repository, "m", "1", modelFile))).Constants["w"].Float32s(); got[0] != 1 {
		t.Errorf("the weights are %v", got)
	}
}
