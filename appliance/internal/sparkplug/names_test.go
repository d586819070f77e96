package sparkplug

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gantry/appliance/internal/feed"
)

func TestMetricName(t *testing.T) {
	for path, want := range map[string]string{
		"zones/bay/count":                   "zones/bay/count",
		"zones/bay_2-a/by_label/fire truck": "zones/bay_2-a/by_label/fire truck",
		"lines/Tür 東/since_reset/in":        "lines/Tür 東/since_reset/in",
		"zones/zone_x/count":                "zones/zone_x/count",
		"counts/tv/monitor":                 "counts/tv_x2F_monitor",
		"zones/a.b/by_label/c/d":            "zones/a_x2E_b/by_label/c_x2F_d",
		"lines/by_label/by_label/a/in/out":  "lines/by_label/by_label/a_x2F_in/out",
		"lines/by_label/in":                 "lines/by_label/in",
		"rules/50%":                         "rules/50_x25_",
		"rules/50_x25_":                     "rules/50_x5F_x25_",
		"counts/ a\n":                       "counts/_x20_a_x0A_",
	} {
		if got := MetricName(path); got != want {
			t.Errorf("%q gives %q, want %q", path, got, want)
		}
	}
}

// A name that can be read back cannot be shared by two labels.
func TestAnyLabelIsOneSafeLevelThatReadsBack(t *testing.T) {
	safe, escaped := regexp.MustCompile(`^[\pL\p{Nd}\pM_][\pL\p{Nd}\pM_ -]*$`), regexp.MustCompile(`_x[0-9A-F]{2}_`)
	pieces := rapid.SampledFrom([]string{"_", "x", "2F", "_x2F_", "/", ".", " ", "-", "é", "€", "\xff", "\n", "in", "by_label"})
	rapid.Check(t, func(t *rapid.T) {
		label := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "label"), "")
		levels := strings.Split(MetricName("lines/gate/by_label/"+label+"/in"), "/")
		if len(levels) != 5 || !safe.MatchString(levels[3]) {
			t.Fatalf("got %q", levels)
		}
		back := escaped.ReplaceAllStringFunc(levels[3], func(s string) string { b, _ := hex.DecodeString(s[2:4]); return string(b) })
		if back != label {
			t.Fatalf("%q reads back as %q", levels[3], back)
		}
	})
}

func TestCaseTwins(t *testing.T) {
	cameras := []*feed.Camera{{Name: "dock", Labels: []string{"cap", "Cap"}}, {Name: "Dock"}, {Name: "yard", Labels: []string{"cap"}}}
	got := caseTwins([]feed.View{cameras[0].Blank(), cameras[1].Blank(), cameras[2].Blank()})
	if want := [][2]string{{"dock/counts/cap", "dock/counts/Cap"}, {"dock", "Dock"}}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
