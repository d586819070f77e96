package service

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
	"gantry/pipeline/convert"
)

func TestANewVersionIsTakenUnlessItLacksALabelInUse(t *testing.T) {
	const both = "cameras: [{name: dock, classes: [person]}, {name: yard}]"
	s := newSite(t, both)
	s.up("dock", "yard")
	dock := s.loops()["dock"]
	s.addModel("tiny")
	s.takes(both, "model tiny version 2 loaded")
	s.awaitNetworks("tiny:2")

	s.addModel("tiny", "person", "pallet")
	s.takesWithOldModel(both, `version 3 has no label "bicycle"`)
	s.awaitNetworks("tiny:2")
	s.awaitGood("dock", "yard")

	// One reload gives up the old labels and takes the new one.
	s.takes("cameras: [{name: dock, classes: [person]}, {name: yard, classes: [pallet]}]", "camera yard restarted", "model tiny version 3 loaded")
	s.awaitGood("dock", "yard")
	s.awaitNetworks("tiny:3")
	s.expectMetric("gantry_config_model_versions_refused 0", true)
	if table := s.Overview().Table(); !strings.Contains(table, "ago, done") {
		t.Errorf("the refusal outlasts its cause:\n%s", table)
	}

	s.takes("cameras: [{name: dock, classes: [person]}]", "camera yard removed")
	s.addModel("tiny", "person")
	s.takes("cameras: [{name: dock, classes: [person]}]", "model tiny version 4 loaded")
	if s.loops()["dock"] != dock {
		t.Error("a camera restarted for a version that has its labels")
	}
}

// takesWithOldModel also checks that every camera's loop is the one from before.
func (s *site) takesWithOldModel(text, reason string, want ...string) {
	s.t.Helper()
	before := s.loops()
	s.configure(text)
	changes, err := s.Reload(s.t.Context(), "test")
	if err != nil || len(changes) != len(want)+1 || !slices.Equal(changes[:len(want)], want) || !strings.Contains(changes[len(want)], reason) {
		s.t.Fatalf("changes %q and error %v, want %q and a refusal with %q", changes, err, want, reason)
	}
	if !maps.Equal(before, s.loops()) {
		s.t.Error("a camera was disturbed")
	}
	s.expectMetric("gantry_config_model_versions_refused 1", true)
	s.expectMetric("gantry_config_last_reload_successful 1", true)
	report := s.Overview()
	if !slices.Equal(report.LastReload.RefusedModels, changes[len(want):]) || !strings.Contains(report.Table(), reason) ||
		!strings.HasSuffix(statusLine(report), "new model version refused") {
		s.t.Errorf("the status hides the refusal: %q\n%s", statusLine(report), report.Table())
	}
}

func TestABadVersionDoesNotHoldUpTheConfig(t *testing.T) {
	const text = "cameras: [{name: dock, classes: [bicycle], title: %s}, {name: yard}]"
	s := newSite(t, fmt.Sprintf(text, "A"))
	s.up("dock", "yard")
	s.addModel("tiny", "person", "pallet")
	s.takesWithOldModel(fmt.Sprintf(text, "B"), `no label "bicycle"`, "camera dock updated")
	s.refuses("cameras: [{name: dock, classes: [pallet]}, {name: yard}]", "new version REFUSED")

	s.write("models/tiny/2/model.onnx", "half a copy")
	s.takesWithOldModel(fmt.Sprintf(text, "C"), "new version REFUSED", "camera dock updated")

	if err := os.RemoveAll(s.dir + "/models/tiny/2"); err != nil {
		t.Fatal(err)
	}
	for i, folder := range []string{"tiny_nms", "tiny", "tiny_pipeline"} {
		if err := os.RemoveAll(s.dir + "/models/" + folder); err != nil {
			t.Fatal(err)
		}
		s.takesWithOldModel(fmt.Sprintf(text, fmt.Sprint("D", i)), "is not found", "camera dock updated")
	}
	s.awaitNetworks("tiny:1")
	if _, err := s.repository.Model("tiny_pipeline", 0); err != nil {
		t.Error(err)
	}
}

func TestACameraThatMadeWayForABrokenVersionComesBack(t *testing.T) {
	s := newSite(t, dockAlone)
	s.up("dock")
	s.addModel("tiny", "pallet")
	s.write("models/tiny/2/model.onnx", "half a copy")
	s.configure("cameras: [{name: dock, classes: [pallet]}]")
	if _, err := s.Reload(t.Context(), "test"); err == nil || !strings.Contains(err.Error(), "model tiny: new version REFUSED") {
		t.Fatal(err)
	}
	s.awaitGood("dock")
	s.awaitNetworks("tiny:1")
}

func TestModelsComeAndGoWithTheirFoldersAndPins(t *testing.T) {
	s := newSite(t, "")
	s.up()
	picture, err := os.ReadFile(s.picture)
	if err != nil {
		t.Fatal(err)
	}
	s.addModel("other")
	s.addModel("tiny")
	s.takes("cameras: [{name: dock, model: other}, {name: yard, model: 'tiny:1'}]",
		"camera dock added", "camera yard added", "model other version 1 loaded", "model tiny version 1 loaded", "model tiny version 2 loaded")
	s.awaitGood("dock", "yard")
	s.awaitNetworks("other:1", "tiny:1", "tiny:2")
	if status := s.request(t, "/v1/detect", string(picture)); status != http.StatusOK {
		t.Errorf("the default model gave status %d", status)
	}

	folders, _ := filepath.Glob(s.dir + "/models/other*") // the pattern is sound
	for _, folder := range folders {
		if err := os.RemoveAll(folder); err != nil {
			t.Fatal(err)
		}
	}
	s.takes(dockAlone, "camera yard removed", "camera dock restarted", "model other unloaded")
	s.awaitNetworks("tiny:2")
	if status := s.request(t, "/v1/detect", string(picture)); status != http.StatusOK {
		t.Errorf("the next default model gave status %d", status)
	}
}

func TestAModelUnloadedThroughTheAPIStaysSoUntilACameraNamesIt(t *testing.T) {
	const explicit = "models: {engine: cpu, control: explicit}\n"
	s := newSite(t, explicit)
	s.up()
	if status := s.request(t, "/v2/repository/models/tiny/unload", "{}"); status != http.StatusOK {
		t.Fatalf("unload: status %d", status)
	}
	s.takes(explicit)
	s.awaitNetworks()
	s.takes(explicit+dockAlone, "camera dock added", "model tiny version 1 loaded")
	s.awaitGood("dock")
}

func TestAClassifierThatLostALabelIsRefusedUntilItsCameraPinsTheOldOne(t *testing.T) {
	const text = "cameras: [{name: dock}, {name: press, classifiers: [{name: lamp, model: colour}]}]"
	s := newSite(t, text)
	add := func(labels string) {
		t.Helper()
		s.write("colour.onnx", string(testmodel.Classifier(32)))
		s.write("labels.txt", labels)
		options := convert.Options{Source: s.dir + "/colour.onnx", Labels: s.dir + "/labels.txt", Repository: s.dir + "/models", Name: "colour"}
		if _, err := convert.Add(t.Context(), options); err != nil {
			t.Fatal(err)
		}
	}
	add("red\ngreen\nblue\n")
	s.up("dock", "press")
	add("red\namber\nblue\n")
	s.takesWithOldModel(text, `no label "green"`)
	s.takes(strings.Replace(text, "colour", "'colour:1'", 1), "camera press restarted", "model colour version 1 loaded", "model colour version 2 loaded")
	s.awaitGood("dock", "press")
	s.takes(text, "camera press restarted")
	s.awaitGood("dock", "press")
	s.awaitNetworks("colour:2", "tiny:1")
}

// This one runs alone, as it counts for the whole process.
func TestManyReloadsLeaveNothingBehind(t *testing.T) {
	s := loneSite(t, dockAlone)
	s.up("dock")
	count := func() (goroutines, descriptors int) {
		open, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		return runtime.NumGoroutine(), len(open)
	}
	s.client.Await("box/status", has("online", true))
	goroutines, descriptors := count()
	const rounds, slack = 12, 4 // a leak of one in each round must show
	for i := range rounds {
		s.configure(fmt.Sprintf("cameras: [{name: c%d, evidence: {snapshot: true}}]\nmqtt: {url: 'tcp://BROKER', prefix: box, client_id: c%[1]d}\n"+
			"modbus: {listen: '%s'}\nserver: {http: '%s', grpc: '%s', metrics: off}", i,
			testbroker.FreeAddress(t), testbroker.FreeAddress(t), testbroker.FreeAddress(t)))
		if _, err := s.Reload(t.Context(), "test"); err != nil {
			t.Fatal(err)
		}
	}
	s.configure(dockAlone)
	if _, err := s.Reload(t.Context(), "test"); err != nil {
		t.Fatal(err)
	}
	s.awaitGood("dock")
	testbroker.Eventually(t, fmt.Sprintf("%d goroutines and %d descriptors", goroutines, descriptors), func() bool {
		g, d := count()
		return g <= goroutines+slack && d <= descriptors+slack
	})
}
