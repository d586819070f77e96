//go:build tensorrt

package tensorrt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/library"
)

// wheel is a folder that testdata/fetch.sh has unpacked.
func wheel(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(testenv.Root(), ".cache", "tensorrt", name)
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("%v; run this test by `make tensorrt-test`", err)
	}
	return dir
}

func run(t *testing.T, environment []string, program string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Env = append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(program), err, output)
	}
	return strings.TrimSpace(string(output))
}

func realModel(t *testing.T) infer.Spec { return addModel(t, testenv.Data(t, "models/yolov8s.pt"), 0) }

func TestWheelBuilderCompilesOurGraphs(t *testing.T) {
	for name, model := range map[string]func(*testing.T) infer.Spec{
		"seeded": seededModel, "yolov8s": realModel,
		"fixed shape": func(t *testing.T) infer.Spec {
			return infer.Spec{Dir: filepath.Dir(testenv.Data(t, "models/yolov8s.onnx")), File: "yolov8s.onnx"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := model(t)
			spec.MaxBatchSize = 32
			n := must(readNetwork(spec, filepath.Join(spec.Dir, spec.File)))
			for _, plan := range []*blueprint{n.fused, n.direct} {
				path := filepath.Join(t.TempDir(), "model.onnx")
				write(t, path, plan.model)
				arguments := []string{"testdata/build_engine.py", path}
				for _, s := range [][4]int64{plan.profile.least, plan.profile.usual, plan.profile.most} {
					arguments = append(arguments, fmt.Sprintf("%dx%dx%dx%d", s[0], s[1], s[2], s[3]))
				}
				built := run(t, []string{"PYTHONPATH=" + wheel(t, "builder")}, testenv.Python(t), append(arguments, "SM75", "SM86", "SM89")...)
				if t.Logf("%s:\n%s", plan.purpose, built); strings.Count(built, " bytes") != 3 {
					t.Error("not every card has an engine")
				}
			}
		})
	}
}

func TestWheelProvidersKnowOurOptions(t *testing.T) {
	everything := job{profile: profile{input: inputName}.withBatches(2), saveTo: "engine.onnx", hasty: true}
	for p, files := range map[*provider][]string{
		// The plugin comes with the header that defines its options.
		rtx():        {filepath.Join(wheel(t, "rtx"), "tensorrt_rtx_provider_options.h"), filepath.Join(wheel(t, "rtx"), rtx().file)},
		tensorRT10(): {filepath.Join(wheel(t, "gpu"), tensorRT10().file)},
	} {
		configured := p.configure(everything)
		for i, keys := range []map[string]string{configured.Options, configured.Settings}[:len(files)] {
			text := must(os.ReadFile(files[i]))
			for key := range keys {
				if !bytes.Contains(text, []byte(`"`+key+`"`)) && !bytes.Contains(text, []byte(key+"\x00")) {
					t.Errorf("%s does not know %s", files[i], key)
				}
			}
		}
		if len(configured.Options) < 4 {
			t.Errorf("%s was given only %v", p.name, configured.Options)
		}
	}
}

func TestWheelProviderThatCannotLoadIsPassedOver(t *testing.T) {
	if _, err := (driver{}).open(0); err == nil {
		t.Skip("this machine has a driver, so the providers may load")
	}
	picture := filepath.Join(t.TempDir(), "card.png")
	write(t, picture, testCard(640, 360))
	program := filepath.Join(testenv.Root(), "bin", "gantry")
	arguments := []string{"detect", "--json", "--model", testmodel.Checkpoint(t, testmodel.Options{}), picture}
	// With a driver that only fails, the plugin gets as far as looking for a card, so all that it links to was found.
	standIn := t.TempDir()
	for _, name := range []string{"libcuda.so.1", "libnvidia-ml.so.1"} {
		run(t, nil, "gcc", "-shared", "-fPIC", "-o", filepath.Join(standIn, name), "testdata/no_driver.c")
	}
	for _, c := range []struct{ dir, driver, reason string }{
		{"rtx", "", "libcuda.so.1: cannot open"},
		{"rtx", standIn, rtxProvider + " finds no device"},
		{"gpu", "", "cannot open shared object file"},
	} {
		dir, reason := c.dir, c.reason
		environment := []string{library.PathVariable + "=" + wheel(t, dir), "LD_LIBRARY_PATH=" + c.driver, "XDG_CACHE_HOME=" + t.TempDir()}
		output := run(t, environment, program, arguments...)
		_, why, _ := strings.Cut(output, "engine=tensorrt")
		why, _, _ = strings.Cut(why, "\n")
		if t.Log(why); !strings.Contains(why, reason) || strings.Count(why, "is not installed") != 1 || !strings.Contains(output, `"label"`) {
			t.Errorf("%s: auto did not give the reason and then detect:\n%s", dir, output)
		}
		named := exec.Command(program, append(arguments, "--engine", "tensorrt")...)
		named.Env = append(os.Environ(), environment...)
		if output, _ := named.CombinedOutput(); named.ProcessState.ExitCode() != 1 || !bytes.Contains(output, []byte(reason)) {
			t.Errorf("%s: naming the engine gave exit code %d and %s", dir, named.ProcessState.ExitCode(), output)
		}
	}
}

func expectMAP(t *testing.T, backend infer.Backend, spec infer.Spec) {
	t.Helper()
	detect := ensemble(t, backend, spec)
	var lines bytes.Buffer
	for _, path := range must(filepath.Glob(filepath.Join(testenv.Data(t, "coco/images"), "*.jpg"))) {
		found := must(detect(must(os.ReadFile(path)), map[string]any{"confidence": 0.001, "iou": 0.7}))
		lines.Write(append(must(json.Marshal(map[string]any{"source": path, "detections": found})), '\n'))
	}
	path := filepath.Join(t.TempDir(), "found.jsonl")
	write(t, path, lines.Bytes())
	t.Log(run(t, nil, testenv.Python(t), filepath.Join(testenv.Root(), "bench", "score.py"), "map", testenv.Data(t, "coco/instances.json"), path))
}

func TestWheelGraphKeepsItsMAPOnONNXRuntime(t *testing.T) {
	spec := realModel(t)
	setMaxBatchSize(t, spec, "1")
	expectMAP(t, newRig(t).backend(t), spec)
}
