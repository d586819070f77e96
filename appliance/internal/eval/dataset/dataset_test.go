package dataset

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type files map[string]string

const (
	row, otherRow = "0 0.5 0.5 0.2 0.4\n", "1 0.5 0.5 0.2 0.4\n"
	box           = "[40 60 20 80]"

	coco = `{"images": [
{"id": 1, "file_name": "a.jpg", "width": 100, "height": 200}],
"categories": [
{"id": 7, "name": "nut"}],
"annotations": [
{"id": 1, "image_id": 1, "category_id": 7, "bbox": [40, 60, 20, 80], "area": 9, "iscrowd": 0}]}`
)

// read lays the files out, and lists each picture's objects as if it were 100x200. Unnamed classes are first and second.
func read(t *testing.T, tree files, images, labels string) (string, *Set, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range tree {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	set, err := Read(images, labels, "")
	if err == nil && len(set.Classes) == 0 {
		err = set.Name([]string{"first", "second"})
	}
	if err != nil {
		return "", nil, err
	}
	var parts []string
	for _, picture := range set.Pictures {
		objects, err := picture.In(100, 200, 1)
		if err != nil {
			return "", nil, err
		}
		parts = append(parts, picture.Path)
		for _, o := range objects {
			parts = append(parts, fmt.Sprintf("%s%.4g%s", set.Classes[o.Class], o.Box, map[bool]string{true: "crowd"}[o.Crowd]))
		}
	}
	return strings.ReplaceAll(strings.Join(parts, " "), box, ""), set, nil
}

func TestLayoutsOfYOLOLabels(t *testing.T) {
	splits := files{
		"d/images/train/1.jpg": "", "d/images/train/2.jpg": "", "d/images/val/1.jpg": "", "d/images/val/2.jpg": "", "d/images/test/1.jpg": "",
		"d/labels/train/1.txt": row, "d/labels/train/2.txt": row, "d/labels/val/1.txt": otherRow, "d/data.yaml": "names: [nut, bolt]", "d/val.txt": "a.jpg",
	}
	const val = "d/images/val/1.jpg bolt d/images/val/2.jpg"
	for _, c := range []struct {
		tree                 files
		images, labels, want string
	}{
		{splits, "d/images/val", "d/labels/val", val}, {splits, "d/images/val", "d/labels", val}, {splits, "d/images/val", "d", val},
		{splits, "d/images/val", "d/data.yaml", val}, {splits, "d/images", "d/labels/val", val},
		{splits, "d", "d/data.yaml", "d/images/train/1.jpg nut d/images/train/2.jpg nut " + val},
		{files{"d/valid/images/a.b.jpg": "", "d/valid/labels/a.b.txt": otherRow, "d/train/labels/a.b.txt": row, "d/set.yml": "names:\n  1: no\n  0: 007"},
			"d/valid/images", "d/valid/labels", "d/valid/images/a.b.jpg no"},
		{files{"a.JPG": "", "a.txt": row, "b.png": "", "b.txt": "", "._a.JPG": "", "c.bmp": "", "classes.txt": "hex nut\r\nbolt\r\n\r\n"}, ".", ".", "a.JPG hex nut b.png"},
		{files{"i/x/a.jpg": "", "i/y/b.jpg": "", "i/empty/c.jpg": "", "l/a.txt": row, "l/b.jpg.txt": otherRow, "classes.txt": "of another set"},
			"i", "l", "i/empty/c.jpg i/x/a.jpg first i/y/b.jpg second"},
		{files{"x/a.jpg": "", "x/a.txt": row, "x/classes.txt": "nut\nbolt", "y/a.jpg": "", "y/a.txt": row, "y/classes.txt": "bolt\nnut"},
			".", ".", "x/a.jpg nut y/a.jpg bolt"},
		{files{"a.jpg": "", "a.txt": "0 .5 .5 .2 .4 .1 .1 2", "data.yaml": "kpt_shape: [1, 3]\nnames:\n  0: person"}, ".", "data.yaml", "a.jpg person"},
		{files{"a.jpg": "", "README.txt": "", "_annotations.coco.json": coco}, ".", ".", "a.jpg nut"},
	} {
		if got, _, err := read(t, c.tree, c.images, c.labels); got != c.want {
			t.Errorf("%s with %s: got %q, %v, want %q", c.images, c.labels, got, err, c.want)
		}
	}
}

func TestRowsAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(row)
	for text, want := range map[string]string{
		utf16: "", "\ufeff0\t0.5\t0.5  0.2\u00a00.4 \r\n\r\n": "", "# a note\n0.0 5e-1 .5 0,2 0.4": "", row + row: "",
		"0 0.4 0.3 0.6 0.5 0.5 0.7": "", "0 0.5 0.9 1.002 0.4": "[0 140 100 60]",
	} {
		if got, _, err := read(t, files{"a.jpg": "", "a.txt": text}, ".", "."); got != "a.jpg first"+want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestCOCOAsToolsWriteIt(t *testing.T) {
	for _, c := range [][3]string{
		{`"id": 1, "file`, `"id": "1", "file`}, {`"category_id": 7`, `"category_id": 7.0`}, {`, "area": 9, "iscrowd": 0`, ""},
		{`"a.jpg"`, `"C:\\shots\\A.JPG"`}, {`[40,`, `["40",`}, {`, "width": 100, "height": 200`, ""},
		{`"width": 100, "height": 200`, `"width": 200, "height": 400`, "[20 30 10 40]"}, {"\n", "\r\n"},
		{`0}]}`, `0}, {"image_id": 1, "category_id": 7, "bbox": [40, 60, 20, 80], "iscrowd": true}]}`, " nutcrowd"},
		{`"annotations": [`, `"annotations": [{"image_id": 5, "category_id": 7, "bbox": [1, 2, 3, 4]},`},
	} {
		got, _, err := read(t, files{"i/a.jpg": "", "l.json": "\ufeff" + strings.ReplaceAll(coco, c[0], c[1])}, "i", "l.json")
		if got != "i/a.jpg nut"+c[2] {
			t.Errorf("%s: got %q, %v", c[1], got, err)
		}
	}
	more := strings.Replace(coco, "[\n", `[{"id": 10, "file_name": "b.jpg"}, {"id": 3, "file_name": "gone.jpg"}, {"id": 9, "file_name": "c.jpg"},`, 1)
	got, set, err := read(t, files{"a.jpg": "", "b.jpg": "", "c.jpg": "", "d.jpg": "", "l.json": more}, ".", "l.json")
	if got != "a.jpg nut c.jpg b.jpg" || set.Missing != 1 || set.LeftOut != 1 || !strings.Contains(set.Notes[0], "gone.jpg") {
		t.Errorf("got %q, %+v, %v", got, set, err)
	}
}

func TestLabelsOfTheStoredPictureAreTurned(t *testing.T) {
	picture := Picture{Objects: []Object{{Box: [4]float64{10, 20, 30, 40}}}, width: 200, height: 100}
	for orientation, want := range map[int][4]float64{5: {20, 10, 40, 30}, 6: {40, 10, 40, 30}, 7: {40, 160, 40, 30}, 8: {20, 160, 40, 30}} {
		if got, err := picture.In(100, 200, orientation); err != nil || got[0].Box != want {
			t.Errorf("orientation %d: got %v, %v, want %v", orientation, got, err, want)
		}
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	changed := func(old, replacement string) files {
		return files{"l.json": strings.Replace(coco, old, replacement, 1)}
	}
	for want, tree := range map[string]files{
		"a.txt:3: the row needs 5":           {"a.txt": row + "\r\n0 0.5 0.5 0.2"},
		"a.txt:1: the row has 6":             {"a.txt": "0 .5 .5 .2 .2 .9"},
		`a.txt:1: the class is "nut"`:        {"a.txt": "nut .5 .5 .2 .2"},
		`a.txt:1: the class is "0.5"`:        {"a.txt": "0.5 .5 .5 .2 .2"},
		`a.txt:1: "nan" is not`:              {"a.txt": "0 nan .5 .2 .2"},
		"a.txt:1: 320 is outside":            {"a.txt": "0 320 240 20 20"},
		"a.txt:1: the row seems to have key": {"a.txt": "0 .5 .5 .2 .2 .4 .4 2 .5 .5 2"},
		"a.txt:1: the width or height":       {"a.txt": "0 .5 .5 -.01 .2"},
		"a.txt:2: classes.txt has no class":  {"a.txt": row + otherRow, "classes.txt": "nut"},
		"a.txt:1: the model has no class 2":  {"a.txt": "2 .5 .5 .2 .2"},
		"data.yaml:2: each of the names":     {"a.txt": row, "data.yaml": "names:\n  nut: 0"},
		"a.txt:1: data.yaml has no class 0":  {"a.txt": row, "data.yaml": "names:\n  0:\n  1: bolt"},
		"data.yaml:1: ":                      {"a.txt": row, "data.yaml": "names: [nut"},
		"name the classes differently":       {"a.txt": row, "data.yaml": "names: [nut]", "classes.txt": "bolt"},
		"could label a.jpg":                  {"x/a.txt": row, "y/a.txt": row},
		"labels no object":                   {"a.txt": "\n"},
		"no picture has a .txt":              {"b.txt": row},
		"l.json:4: column 11: this is not":   changed(`7, "name"`, `7  "name"`),
		"l.json:6: annotations[0]: bbox":     changed("40, ", ""),
		"l.json:6: annotations[0]: bbox nee": changed("40", "null"),
		"l.json:6: annotations[0]: the wid":  changed("20, 80", "-20, 80"),
		`l.json:6: annotations[0]: "x" is`:   changed("40", `"x"`),
		"l.json:6: annotations[0]: image_id": changed(`"image_id": 1`, `"image_id": 2`),
		"l.json:6: annotations[0]: category": changed(`"category_id": 7`, `"category_id": 0`),
		"not in fractions":                   changed("40, 60, 20, 80", "0.4, 0.3, 0.2, 0.4"),
		"l.json:2: images[0]: file_name":     changed(`"a.jpg"`, "[]"),
		"none of the pictures":               changed("a.jpg", "b.jpg"),
		"was labelled as 200x100":            changed(`100, "height": 200`, `200, "height": 100`),
		"may be a file of results":           {"l.json": "[]"},
		"has 0 images":                       {"l.json": "{}"},
	} {
		labels := "."
		if tree["a.jpg"] = ""; tree["l.json"] != "" {
			labels = "l.json"
		}
		if _, _, err := read(t, tree, ".", labels); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
