package onnx

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	tm "gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestExternalDataStaysInTheVersionsFolder(t *testing.T) {
	external := func(location string) tm.Message {
		return tm.Message{}.With(1, 1).With(2, 1).With(8, "w").With(13, tm.Message{}.With(1, "location").With(2, location)).With(14, 1)
	}
	attribute := func(name string, field protowire.Number, kind int, value tm.Message) tm.Message {
		return tm.Message{}.With(5, tm.Message{}.With(field, value).With(1, name).With(20, kind))
	}
	places := map[string]func(weight tm.Message) tm.Message{
		"initialiser": func(weight tm.Message) tm.Message { return tm.Message{}.With(5, weight) },
		"attribute": func(weight tm.Message) tm.Message {
			return tm.Node("Constant", nil, "w", attribute("value", 5, 4, weight))
		},
		"subgraph": func(weight tm.Message) tm.Message {
			branch := slices.Concat(tm.Node("Identity", []string{"inner"}, "v"), tm.Output("v", tensor.FP32, 1)).With(5, weight.With(8, "inner")).With(2, "branch")
			return slices.Concat(tm.Node("Cast", []string{"x"}, "c", tm.Int("to", 9)),
				tm.Node("If", []string{"c"}, "w", attribute("then_branch", 6, 5, branch), attribute("else_branch", 6, 5, branch)))
		},
	}
	top := t.TempDir()
	dir, five := filepath.Join(top, "1"), []byte{0, 0, 0xa0, 0x40}
	inner := filepath.Join(dir, "model.onnx")
	if err := errors.Join(os.MkdirAll(inner, 0o755), os.WriteFile(top+"/other", five, 0o644), os.WriteFile(inner+"/weights", five, 0o644),
		os.Symlink(top+"/other", inner+"/link"), os.Symlink(top, inner+"/up"), os.Symlink(dir, inner+"/version")); err != nil {
		t.Fatal(err)
	}
	const outside = "outside the version's folder"
	for place, put := range places {
		for location, want := range map[string]string{
			"weights": "", "../../other": outside, top + "/other": outside, "link": outside, "up/other": outside, "version/../other": outside,
			"*/_ORT_MEM_ADDR_/*": outside, "absent": "is missing", ".": "not a plain file",
		} {
			file := tm.ONNX(tm.Input("x", tensor.FP32, 1, 1), tm.Output("y", tensor.FP32, 1, 1), put(external(location)), tm.Node("Add", []string{"x", "w"}, "y"))
			if err := os.WriteFile(inner+"/model.onnx", file, 0o644); err != nil {
				t.Fatal(err)
			}
			switch model, err := tryLoad(t, infer.Spec{Dir: dir}, nil); {
			case want == "" && err == nil:
				expectFloats(t, execute(t, model, infer.Tensors{"x": row(t, 1)})[0], "y", 6)
			case want == "" || err == nil || !strings.Contains(err.Error(), want):
				t.Errorf("%s at %s: got %v, want %q", place, location, err, want)
			}
		}
	}
	if _, err := tryLoad(t, infer.Spec{Dir: dir, File: "../other"}, nil); err == nil || !strings.Contains(err.Error(), outside) {
		t.Errorf("got %v", err)
	}
}

func TestExternalDataMayBeOverwrittenWhileItIsServed(t *testing.T) {
	const count = 1 << 14
	weight := tm.Message{}.With(1, count).With(2, 1).With(8, "w").With(13, tm.Message{}.With(1, "location").With(2, "weights")).With(14, 1)
	file := tm.ONNX(tm.Input("x", tensor.FP32, 1, 1), tm.Output("y", tensor.FP32, 1, count), tm.Message{}.With(5, weight), tm.Node("Add", []string{"x", "w"}, "y"))
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/model.onnx", file, 0o644), os.WriteFile(dir+"/weights", slices.Repeat([]byte{0, 0, 0xa0, 0x40}, count), 0o644)); err != nil {
		t.Fatal(err)
	}
	model, err := tryLoad(t, infer.Spec{Dir: dir}, nil)
	if err = errors.Join(err, os.Truncate(dir+"/weights", 0)); err != nil {
		t.Fatal(err)
	}
	expectFloats(t, execute(t, model, infer.Tensors{"x": row(t, 1)})[0], "y", slices.Repeat([]float32{6}, count)...)
}
