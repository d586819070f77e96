package cuda

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/native/nvrtc"
)

// layoutChecks returns C++ that compiles only if each struct has the size of its Go twin, and the same fields
// with the same sizes in the same order, which with one alignment rule gives the same offsets.
func layoutChecks() string {
	var checks strings.Builder
	for name, twin := range map[string]any{
		"Map": deviceMap{}, "PointwiseArguments": pointwiseArguments{}, "WindowArguments": windowArguments{},
		"CopyArguments": copyArguments{}, "PlanesArguments": planesArguments{}, "StemArguments": stemArguments{},
		"DepthwiseArguments": depthwiseArguments{}, "AttentionArguments": attentionArguments{},
		"Plane": devicePlane{}, "Slot": slot{}, "LetterboxArguments": letterboxArguments{}, "Level": deviceLevel{},
		"Head": deviceHead{}, "PredictArguments": predictArguments{}, "ChooseArguments": chooseArguments{}, "Found": found{},
	} {
		goType := reflect.TypeOf(twin)
		fmt.Fprintf(&checks, "static_assert(sizeof(%s) == %d);\nconstexpr %[1]s sample%[1]s{};\n", name, goType.Size())
		for i := range goType.NumField() {
			field := goType.Field(i)
			fmt.Fprintf(&checks, "static_assert(sizeof(%s::%s) == %d);\n", name, field.Name, field.Type.Size())
			if i > 0 {
				fmt.Fprintf(&checks, "static_assert((const void*)&sample%s.%s < (const void*)&sample%[1]s.%[3]s);\n",
					name, goType.Field(i-1).Name, field.Name)
			}
		}
	}
	return checks.String()
}

func TestKernelsCompileForEveryGeneration(t *testing.T) {
	testenv.Libraries()
	compiler, err := nvrtc.Open(12)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	for _, compute := range []int{61, 70, 75, 86, 90, 120} {
		f := format{compute}
		source := kernelSource(f)
		if compute >= turing {
			source += layoutChecks()
		}
		code, err := compiler.Compile("gantry.cu", source, fmt.Sprint("sm_", compute))
		if err != nil {
			t.Fatal(err)
		}
		for name := range new(kernels).byName(f) {
			if !bytes.Contains(code, []byte(".text."+name+"\x00")) {
				t.Errorf("sm_%d has no kernel %s", compute, name)
			}
		}
	}
}
