package eval

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"testing"

	"gantry/appliance/internal/eval/dataset"
	"gantry/internal/testenv"
)

type object = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seededCase has boxes on a coarse grid and few scores, so that ties and overlaps right at a threshold are common.
// Class 3 has no labels, class 4 no detections, and class 0 over 100 detections in the first picture.
func seededCase(seed uint64) (object, Accuracy) {
	random := rand.New(rand.NewPCG(seed, 1))
	grid := func(steps int) float64 { return float64(8 * random.IntN(steps)) }
	box := func() [4]float64 { return [4]float64{grid(6), grid(6), grid(16), grid(16)} }
	names := []string{"a", "b", "c", "d", "e"}
	tallies := make(scorer, len(names))
	var images, categories, annotations, results []object
	for class, name := range names {
		categories = append(categories, object{"id": class, "name": name})
	}
	for image := range 8 {
		var objects []dataset.Object
		var found []detection
		score := func() float64 { return float64(1+random.IntN(8)) / 8 }
		for range []int{30, 0, 10}[image%3] {
			o := dataset.Object{Class: []int{0, 0, 1, 2, 4}[random.IntN(5)], Box: box(), Crowd: random.IntN(10) == 0}
			o.Area = o.Box[2] * o.Box[3] / float64(1+random.IntN(2))
			objects = append(objects, o)
			annotations = append(annotations, object{
				"id": len(annotations) + 1, "image_id": image, "category_id": o.Class, "bbox": o.Box, "area": o.Area, "iscrowd": o.Crowd,
			})
			for range random.IntN(3) {
				found = append(found, detection{o.Class % 4, score(), [4]float64{o.Box[0] + grid(2), o.Box[1], o.Box[2], o.Box[3] + grid(3)}})
			}
		}
		for i := range []int{130, 5}[min(image, 1)] {
			found = append(found, detection{i % 4 * min(image, 1), score() * score(), box()})
		}
		for _, d := range found {
			results = append(results, object{"image_id": image, "category_id": d.class, "bbox": d.box, "score": d.score})
		}
		images = append(images, object{"id": image})
		tallies.add(objects, found)
	}
	labels := object{"images": images, "categories": categories, "annotations": annotations}
	return object{"labels": labels, "results": results, "confidence": 0.25}, tallies.accuracy(names, 0.25)
}

func TestScoresAreThoseOfPycocotools(t *testing.T) {
	cases, scores := make([]object, 8), make([]Accuracy, 8)
	for seed := range cases {
		cases[seed], scores[seed] = seededCase(uint64(seed))
	}
	input, err := json.Marshal(cases)
	must(t, err)
	var faults bytes.Buffer
	peer := exec.Command(testenv.Python(t), "testdata/cocoeval.py")
	peer.Stdin, peer.Stderr = bytes.NewReader(input), &faults
	output, err := peer.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &faults)
	}
	var wanted [][]float64
	must(t, json.Unmarshal(output, &wanted))
	for seed, a := range scores {
		got := []*float64{&a.MAP, &a.MAP50, &a.MAP75, a.MAPSmall, a.MAPMedium, a.MAPLarge}
		for _, class := range a.Classes {
			got = append(got, class.AP, new(float64(class.TruePositives)), new(float64(class.FalsePositives)))
		}
		for i, want := range wanted[seed] {
			if got[i] == nil && want != -1 || got[i] != nil && math.Abs(*got[i]-want) > 1e-12 {
				t.Errorf("seed %d, figure %d: got %s, want %g", seed, i, figure(got[i]), want)
			}
		}
		if a.MAP < 0.02 || *a.Precision != float64(a.TruePositives)/float64(a.TruePositives+a.FalsePositives) || *a.Recall != float64(a.TruePositives)/float64(a.Objects) {
			t.Errorf("seed %d: mAP is %g, with %+v", seed, a.MAP, a.Counts)
		}
	}
}
