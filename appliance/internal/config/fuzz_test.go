package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"gantry/internal/textfile"
)

// outsidePath keeps the fuzzer to the files of its own folder.
var outsidePath = regexp.MustCompile(`(^|[^\w:/])/|[^:\w]:/|\.\.|~|(?i)file:/|\\`)

// hang is far above what any file takes on a loaded machine with the race detector.
const hang = 2 * time.Minute

func parseOrHang(t *testing.T, s site, content []byte) (*Config, error) {
	t.Helper()
	watchdog := time.AfterFunc(hang, func() { panic(fmt.Sprintf("still reading after %v: %.2000q", hang, content)) })
	defer watchdog.Stop()
	return Parse(s.dir+"/gantry.yaml", content)
}

func FuzzParse(f *testing.F) {
	s := everyKeySite(f)
	s.write("admin.token", aToken+"x")
	for _, seed := range []string{
		everyKey, guarded, withExamples(sampleConfig(f)), "\xff\xfen\x00o\x00d\x00e\x00:\x00 \x00a\x00",
		inCamera + "zones: [&z {name: z, polygon: [[0, 0], [1, 0], [1, 1]], modbus_address: 200}, {<<: *z, name: y}]",
		inCamera + "rules:\n  - name: r\n    together: [person, truck]\n  classifiers: [{model: door}]\n  title: |\n    two\n    lines",
		inMQTT + "password: !!str a #b\n  username: \"c\"\nshifts: {times: [06:00, 2pm]}\n? a\n: b\n---\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		text := textfile.Decode(content)
		if outsidePath.MatchString(text) {
			content = []byte(outsidePath.ReplaceAllString(text, "_"))
		}
		config, err := parseOrHang(t, s, content)
		var faults *Faults
		if !errors.As(err, &faults) {
			if again, _ := parseOrHang(t, s, content); len(content) <= maxFileBytes && (config == nil || !reflect.DeepEqual(config, again)) {
				t.Fatalf("got %+v, %v and then %+v", config, err, again)
			}
			return
		}
		for _, fault := range faults.List {
			if fault.Line < 1 || fault.Line > strings.Count(text, "\n")+2 || fault.Problem == "" || strings.Contains(fault.Problem, "%!") && !strings.Contains(text, "%") {
				t.Errorf("%+v", fault)
			}
		}
	})
}

func TestSmallFilesThatWouldGrowAreRefused(t *testing.T) {
	s := newSite(t)
	repeated := func(item string, n int) string { return "[" + strings.Repeat(item+", ", n) + "]" }
	for text, want := range map[string]string{
		"a: &a " + strings.Repeat("x", 8000) + "\nb: " + repeated("*a", 2000):                      "over 200000 values",
		"camera_defaults: {classes: " + repeated("x", 500) + "}\ncameras: " + repeated("{}", 1000): "filled in for each of the 1000 cameras",
		"cameras:\n" + strings.Repeat("-\n- a:\n- {a, b: }\n", 1251):                               "over 5000 keys or entries have no value",
		"cameras: " + repeated("{}", 1000):                                                         "1000 faults or more",
	} {
		if _, err := parseOrHang(t, s, []byte(top+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: %.300v", text, err)
		}
	}
}
