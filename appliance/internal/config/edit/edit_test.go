package edit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/appliance/internal/config"
)

// folder is known by the path of its config, which is beside a repository that has labels and no weights.
type folder string

const head = "models: {repository: models}\n"

func newFolder(t testing.TB) folder {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"yolov8s/config.pbtxt": `backend: "onnxruntime"`, "yolov8s/1/labels.txt": "person\ntruck\ntraffic light\n", "yolov8s_pipeline/1/empty": "",
		"yolov8s_pipeline/config.pbtxt": `ensemble_scheduling { step { model_name: "yolov8s" model_version: -1 } }`,
	} {
		path := filepath.Join(dir, "models", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder(filepath.Join(dir, "gantry.yaml"))
}

func (s folder) parse(t testing.TB, content []byte) *config.Config {
	t.Helper()
	parsed, err := config.Parse(string(s), content)
	if err != nil {
		t.Fatalf("%v\n%s", err, content)
	}
	return parsed
}

var (
	triangle = []Point{{0, 0}, {1, 0}, {1, 1}}
	gate     = Shape{Name: "gate", From: Point{0.5, 1}, To: Point{0.5, 0}}
)

// expand spares the tables some width.
var expand = strings.NewReplacer(
	"TRI", "[[0, 0], [1, 0], [1, 1]]", "GATE", "{name: gate, from: [0.5, 1], to: [0.5, 0]}", "URL", "url: rtsp://127.0.0.1/a",
).Replace

func TestShapesAreSplicedIn(t *testing.T) {
	s := newFolder(t)
	addGate := Shapes{Lines: []Shape{gate}}
	for name, c := range map[string]struct {
		before, after string
		next          Shapes
	}{
		"a first line, with no final newline": {
			"cameras:\n- name: a  # dock\n  URL", "cameras:\n- name: a  # dock\n  URL\n  lines:\n    - GATE", addGate,
		},
		"a key left empty": {
			"cameras:\n- name: a\n  lines:  # none yet\n  URL\n", "cameras:\n- name: a\n  lines:  # none yet\n    - GATE\n  URL\n", addGate,
		},
		"empty brackets": {"cameras:\n- name: a\n  lines: []\n  URL\n", "cameras:\n- name: a\n  lines:\n    - GATE\n  URL\n", addGate},
		"flow":           {"cameras: [{name: a, URL}]\n", "cameras: [{name: a, URL, lines: [GATE]}]\n", addGate},
		"the last one goes": {
			"cameras:\n- name: a\n  lines: # doors\n  - GATE\n  URL\n", "cameras:\n- name: a\n  lines: [] # doors\n  URL\n", Shapes{Lines: []Shape{}},
		},
		"a move and a rename, which a rule follows": {
			"cameras:\n- name: a\n  URL\n  zones:\n  - name:\tbay # left\n    polygon:\n    - [0.0, 0] # post\n    - [1, 0]\n    - [1, 1.0] # wall\n" +
				"    dwell: 30m\n    classes: Person\n  rules: [{name: r, zone: BAY, together: [person, truck]}]\n",
			"cameras:\n- name: a\n  URL\n  zones:\n  - name:\t'007' # left\n    polygon:\n    - [0.0, 0] # post\n    - [1, 0]\n    - [0.5, 1.0] # wall\n" +
				"    dwell: 30m\n    classes: Person\n  rules: [{name: r, zone: '007', together: [person, truck]}]\n",
			Shapes{Zones: []Shape{{Was: "bay", Name: "007", Polygon: []Point{{0, 0}, {1, 0}, {0.5, 1}}, Classes: []string{"person"}}}},
		},
		"comments move with their shapes": {
			"cameras:\n- name: a\n  URL\n  zones:\n  # one\n  - {name: p, polygon: TRI} # 1\n  - name: q\n    polygon: TRI\n    # two\n",
			"cameras:\n- name: a\n  URL\n  zones:\n  - name: q\n    polygon: TRI\n    # two\n  # one\n  - {name: p, polygon: TRI} # 1\n",
			Shapes{Zones: []Shape{{Name: "q", Polygon: triangle}, {Name: "p", Polygon: triangle}}},
		},
		"inherited shapes are copied": {
			"camera_defaults:\n  masks: [{name: road, polygon: TRI}]\ncameras:\n- name: a\n  URL\n",
			"camera_defaults:\n  masks: [{name: road, polygon: TRI}]\ncameras:\n- name: a\n  URL\n  masks:\n    - {name: road, polygon: TRI, anchor: center}\n",
			Shapes{Masks: []Shape{{Was: 0.0, Polygon: triangle, Anchor: "center"}}},
		},
		"inherited shapes that stay are not": {
			"camera_defaults: {lines: [GATE]}\ncameras: [{name: a, URL}]", "camera_defaults: {lines: [GATE]}\ncameras: [{name: a, URL}]", addGate,
		},
		"a camera that merges this one gains nothing": {
			"cameras:\n- &cam\n  name: a\n  URL\n- <<: *cam\n  name: b\n",
			"cameras:\n- &cam\n  name: a\n  URL\n  lines:\n    - GATE\n- <<: *cam\n  name: b\n  lines: []\n", addGate,
		},
		"an alias outlives its anchor": {
			"cameras:\n- {name: a, URL, lines: [&g GATE]}\n- {name: b, URL, lines: [*g]}\n",
			"cameras:\n- {name: a, URL, lines: []}\n- {name: b, URL, lines: [GATE]}\n", Shapes{Lines: []Shape{}},
		},
		"a code page, pasted spaces and DOS": {
			"cameras: # T\xfcr\r\n\u200b\u00a0\u00a0- name:\u00a0a\r\n    URL\r\n\x1a",
			"cameras: # T\xfcr\r\n\u200b\u00a0\u00a0- name:\u00a0a\r\n    URL\r\n    lines:\r\n      - GATE\r\n\x1a", addGate,
		},
		"a block of text, and the document's end": {
			"---\ncameras:\n- name: \"\\x61\"\n  URL\n  title: >\n    Dock #1\n    north\n...\n",
			"---\ncameras:\n- name: \"\\x61\"\n  URL\n  title: >\n    Dock #1\n    north\n  lines:\n    - GATE\n...\n", addGate,
		},
	} {
		t.Run(name, func(t *testing.T) {
			whole := func(text string) string {
				if rest, marked := strings.CutPrefix(text, "---\n"); marked {
					return "---\n" + head + expand(rest)
				} else if strings.Contains(text, "\r") {
					return strings.Replace(head, "\n", "\r\n", 1) + expand(text)
				}
				return head + expand(text)
			}
			before := []byte(whole(c.before))
			got, _, err := SetShapes(s.parse(t, before), before, "a", c.next)
			if err != nil || string(got) != whole(c.after) {
				t.Fatalf("error %v, and\n%s\nwant\n%s", err, got, whole(c.after))
			}
			s.parse(t, got)
		})
	}
}

func TestShapesAreRefused(t *testing.T) {
	s := newFolder(t)
	before := []byte(head + expand("cameras: [{name: a, URL, zones: [{name: bay, polygon: TRI}], rules: [{name: r, zone: bay, together: [person, truck]}]}]"))
	for want, next := range map[string]Shapes{
		`zone "bay" cannot be deleted, as the rule "r" uses it`: {Zones: []Shape{}},
		"zone 1: `was` must name":                               {Zones: []Shape{{Was: []any{"bay"}}}},
		"zone 2: `was` must name":                               {Zones: []Shape{{Was: "bay"}, {Was: "bay"}}},
		"mask 1: `was` must name":                               {Masks: []Shape{{Was: 0.0}}},
		"the limit is 256":                                      {Lines: make([]Shape, 257)},
	} {
		if _, _, err := SetShapes(s.parse(t, before), before, "a", next); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestACameraIsAppended(t *testing.T) {
	s := newFolder(t)
	const block = "- name: new\n    url: '/dev/video0'"
	for before, after := range map[string]string{
		"":                          "cameras:\n  " + block + "\n",
		"cameras:":                  "cameras:\n  " + block,
		"cameras: null # soon\n":    "cameras: # soon\n  " + block + "\n",
		"cameras: [{name: a, URL}]": "cameras: [{name: a, URL}, {name: new, url: '/dev/video0'}]",
		"cameras:\n  - name: a\n    URL\n    # fps: 2\n\n# The end\n": "cameras:\n  - name: a\n    URL\n    # fps: 2\n  " + block + "\n\n# The end\n",
	} {
		content := []byte(head + expand(before))
		got, err := AddCamera(s.parse(t, content), content, Camera{Name: "new", URL: " /dev/video0\n"})
		if want := head + expand(after); err != nil || string(got) != want {
			t.Errorf("error %v, and\n%s\nwant\n%s", err, got, want)
		}
	}
}

func TestOnlyALiveCameraIsAdded(t *testing.T) {
	running := newFolder(t).parse(t, []byte(head))
	for _, url := range []string{"", "clip.mp4", "/srv/clip.mp4", "file:///srv/clip.mp4", " FILE:///srv/clip.mp4", "/dev/v4l/../../srv/clip.mp4"} {
		if _, err := AddCamera(running, []byte(head), Camera{Name: "a", URL: url}); err == nil || !strings.Contains(err.Error(), "must start with") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestTheSampleTakesALineAndACamera(t *testing.T) {
	s := newFolder(t)
	sample, err := os.ReadFile("../../../../configs/gantry.yaml")
	if err != nil {
		t.Fatal(err)
	}
	before := []byte(strings.Replace(string(sample), "# repository: /srv/models", "repository: models", 1))
	got, _, err := SetShapes(s.parse(t, before), before, "dock", Shapes{Lines: []Shape{gate}})
	if err == nil {
		got, err = AddCamera(s.parse(t, got), got, Camera{Name: "yard", URL: "rtsp://127.0.0.1/b", Password: "plain"})
	}
	rest := strings.Replace(string(got), expand("    lines:\n      - GATE\n"), "", 1)
	if want := string(before) + "  - name: yard\n    url: 'rtsp://127.0.0.1/b'\n    password: 'plain'\n"; err != nil || rest != want || rest == string(got) {
		t.Errorf("error %v, and\n%s", err, got)
	}
}
