package edit

import (
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"gantry/appliance/internal/config"
	"gantry/internal/textfile"
)

// namesAFile keeps the fuzzer from having the reader open one.
var namesAFile = regexp.MustCompile(`_file|tls|state_dir`)

// FuzzEdit may refuse whatever the reader takes, but must neither panic nor change more than it was asked to.
func FuzzEdit(f *testing.F) {
	s := newFolder(f)
	for seed := range uint64(4) {
		parts := (&author{Rand: rand.New(rand.NewPCG(seed, 10)), shares: true}).config()
		f.Add(strings.TrimPrefix(strings.Join(parts[:], ""), head))
	}
	f.Add("? cameras\n: - ? name\n    : !!str a\n    &k url: /dev/video0\n    title: |+\n      x\n\n    lines: &l\n      - " + expand("GATE\n"))
	f.Add(expand("cameras: [{<<: [{name: a}, {URL}], masks: [polygon: TRI], model: [yolov8s:1]}]\nshifts: {times: [06:00]}"))
	f.Fuzz(func(t *testing.T, text string) {
		content := []byte(head + text)
		if namesAFile.MatchString(textfile.Decode(content)) {
			return
		}
		before, err := config.Parse(string(s), content)
		if err != nil || len(before.Cameras) == 0 {
			return
		}
		next := Shapes{Lines: []Shape{{Name: "new", From: gate.From, To: gate.To}}, Masks: []Shape{}}
		got, _, err := SetShapes(before, content, before.Cameras[0].Name, next)
		if err != nil {
			t.Skip(err)
		}
		if after, err := config.Parse(string(s), got); err == nil {
			next.Zones = ShapesOf(before.Cameras[0]).Zones
			if drawn(ShapesOf(after.Cameras[0])) != drawn(next) || !reflect.DeepEqual(after.Cameras[1:], before.Cameras[1:]) {
				t.Errorf("%s\nbecame\n%s", content, got)
			}
		}
	})
}
