package yolo

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
	"gantry/pipeline/internal/checkpoint"
	"gantry/pipeline/internal/graph"
)

func TestCheckpointsAgreeWithUltralytics(t *testing.T) {
	for name, test := range map[string]struct {
		output        string
		width, height int
	}{
		"best.pt":  {"tiny", 96, 96},
		"last.pt":  {"tiny", 96, 64},
		"dill.pt":  {"tiny", 640, 640},
		"views.pt": {"tiny", 96, 96},
		"fused.pt": {"tiny", 640, 640},
		"gray.pt":  {"gray", 96, 96},
	} {
		t.Run(name, func(t *testing.T) {
			network := must(FromCheckpoint(fixture(t, name)))(t)
			wantFree(t, network, test.width, test.height, fixtureLabels)
			wantClose(t, run(t, network, pattern(1, 64, 96)), reference(t, test.output), 5e-5)
		})
	}
}

func TestYOLOv8sIsTheSameFromCheckpointAndExport(t *testing.T) {
	checkpoint := must(FromCheckpoint(testenv.Data(t, "models/yolov8s.pt")))(t)
	export := must(FromONNX(testenv.Data(t, "models/yolov8s.onnx")))(t)
	wantFree(t, export, 640, 640, checkpoint.Labels)
	if len(checkpoint.Labels) != 80 || checkpoint.Labels[9] != "traffic light" || checkpoint.Width != 640 {
		t.Errorf("width %d, labels %q", checkpoint.Width, checkpoint.Labels)
	}
	wantClose(t, run(t, checkpoint, pattern(2, 64, 96)), run(t, export, pattern(2, 64, 96)), 1e-3)
}

func TestOldAndNewModulePathsGiveOneGraph(t *testing.T) {
	var files [2][]byte
	for i := range files {
		network := must(FromCheckpoint(testmodel.Checkpoint(t, testmodel.Options{OldPaths: i == 0})))(t)
		files[i] = must(network.Graph.Marshal())(t)
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("the graphs differ")
	}
}

func TestLabelsAreOneLineAndNeverEmpty(t *testing.T) {
	network := must(FromCheckpoint(testmodel.Checkpoint(t, testmodel.Options{Labels: []string{" hard\r\nhat\t", "", "bad\xff"}, Size: 300})))(t)
	wantFree(t, network, 320, 320, []string{"hard  hat", "class1", "bad"})

	names := &checkpoint.List{Items: []any{int64(7), true, 1.5}}
	if got := labelsOf(4, func(class int) string { return nameOf(names, class) }); !slices.Equal(got, []string{"7", "True", "1.5", "class3"}) {
		t.Errorf("got %q", got)
	}
}

func TestOtherCheckpointsAreRefusedForWhatTheyAre(t *testing.T) {
	for class, want := range map[string]string{
		"ultralytics.nn.tasks.SegmentationModel":   "a segmentation model",
		"ultralytics.nn.tasks.PoseModel":           "a pose model",
		"ultralytics.nn.tasks.OBBModel":            "(OBB) model",
		"ultralytics.nn.tasks.ClassificationModel": "a classification model",
		"ultralytics.nn.modules.block.A2C2f":       "YOLO12",
		"ultralytics.nn.modules.block.C3":          "YOLOv5",
		"models.yolo.DetectionModel":               "YOLOv5",
		"fractions.Fraction":                       "not a stock YOLOv8",
		"my.layers.Conv":                           "not a stock YOLOv8",
	} {
		path := testmodel.Checkpoint(t, testmodel.Options{ModelClass: class})
		_, err := FromCheckpoint(path)
		wantError(t, err, path, class, want)
	}
	for path, want := range map[string]string{
		fixture(t, "yolo26.pt"):     "a YOLO26 model",
		fixture(t, "script.pt"):     "TorchScript",
		fixture(t, "state_dict.pt"): "bare state_dict",
		t.TempDir():                 "not a file",
		testmodel.Checkpoint(t, testmodel.Options{ModelClass: "argparse.Namespace"}): "no YOLOv8 or YOLO11 detector",
		testmodel.Checkpoint(t, testmodel.Options{Size: 100_000}):                    "picture size",
	} {
		_, err := FromCheckpoint(path)
		wantError(t, err, path, want)
	}
}

func TestFaultyLayersAreNamed(t *testing.T) {
	layer := func(model module, index string) module { return model.child("model").child(index) }
	object := func(m module) *checkpoint.Object { return m.value.(*checkpoint.Object) }
	for name, test := range map[string]struct {
		change func(model module)
		want   string
	}{
		"a block that holds itself": {func(m module) { *object(layer(m, "8").child("cv1")) = *object(layer(m, "8")) }, "nests them"},
		"channels that do not fit":  {func(m module) { *object(layer(m, "2")) = *object(layer(m, "1")) }, "model.2.conv: takes 8 channels but is given 16"},
		"an input from further on":  {func(m module) { checkpoint.Items(layer(m, "7").get("f"))[1] = int64(9) }, "model.7: reads layer 9"},
		"maps of two sizes joined":  {func(m module) { checkpoint.Items(layer(m, "7").get("f"))[1] = int64(2) }, "model.7: joins maps of stride 16 and 8"},
		"a lost weight":             {func(m module) { object(layer(m, "3").child("conv")).State = nil }, "model.3.conv: weight: missing"},
		"no head":                   {func(m module) { object(layer(m, "12")).Class = "torch.nn.Identity" }, "does not end in a Detect"},
		"a negative variance": {func(m module) {
			norm := layer(m, "4").child("bn")
			*norm.tensor("running_var").(*checkpoint.Object) = *norm.tensor("running_mean").(*checkpoint.Object)
		}, "model.4.conv: has weights that are infinite or NaN"},
	} {
		t.Run(name, func(t *testing.T) {
			file := must(checkpoint.Open(testmodel.Checkpoint(t, testmodel.Options{}), allow))(t)
			defer file.Close()
			test.change(must(findModel(file.Root))(t))
			_, err := convert(file)
			wantError(t, err, test.want)
		})
	}
}

func TestTheSeededCheckpointFollowsThePicture(t *testing.T) {
	const side, cells = 320, 10
	// square is grey with a white square, whose left edge runs through the middle of a half of that column of cells.
	square := func(column int) *graph.Constant {
		values := slices.Repeat([]float32{0.4}, 3*side*side)
		for i := range values {
			if x, y := i%side-32*column-8, i/side%side-128; column >= 0 && x >= 0 && x < 64 && y >= 0 && y < 32 {
				values[i] = 1
			}
		}
		return graph.Floats([]int64{1, 3, side, side}, values)
	}
	for seed := range uint64(5) {
		options := testmodel.Options{Seed: seed, Classes: 1 + 13*int(seed)}
		path := testmodel.Checkpoint(t, options)
		if !bytes.Equal(must(os.ReadFile(path))(t), must(os.ReadFile(testmodel.Checkpoint(t, options)))(t)) {
			t.Error("equal options gave different files")
		}
		network := must(FromCheckpoint(path))(t)
		wantFree(t, network, 640, 640, testmodel.Labels(options))
		for _, column := range []int{-1, 2, 6} {
			output := run(t, network, square(column))
			anchors := len(output) / (4 + options.Classes)
			var found, want []int
			for anchor, score := range output[4*anchors : 5*anchors] {
				if score > 0.25 {
					found = append(found, anchor)
				}
			}
			if column >= 0 {
				want = []int{anchors - cells*cells + 4*cells + column}
			}
			if !slices.Equal(found, want) {
				t.Errorf("seed %d, column %d: class 0 at anchors %v, want %v", seed, column, found, want)
			}
		}
	}
}
