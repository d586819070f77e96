package edit

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"gantry/internal/textfile"
)

var rounds = flag.Uint64("rounds", 24, "the number of random configs to edit")

// awkward are pieces of what users type.
var awkward = []string{
	"a", " ", "#", " #", ": ", "'", `"`, `\`, "@", "%41", "${X}", "&a", "*a", "!t", "- ", "{", "}", "[", "]", ",", "ü", "😀", "“", "null", "~", "007", "|", ">", "?", "`", "\u00a0",
}

func typed(r *rand.Rand, extra ...string) (text string) {
	for range 1 + r.IntN(5) {
		text += pick(r, slices.Concat(awkward, extra)...)
	}
	return text
}

func typedName(r *rand.Rand) string {
	return strings.TrimSpace(strings.NewReplacer("#", "", "\u00a0", "").Replace(typed(r))) + fmt.Sprint(r.Uint32())
}

// redrawn changes the shapes as a user might, and reports whether any part of the file has to go.
func redrawn(r *rand.Rand, k kind, old []Shape) (next []Shape, deletes bool) {
	next = []Shape{}
	draw := func(s Shape) Shape {
		if k == line {
			s.From, s.To = Point{r.Float64(), 1}, Point{0.25, 0}
		} else {
			s.Polygon = randomPolygon(r)
		}
		return s
	}
	for i, was := range old {
		shape := was
		if shape.Was = any(shape.Name); k == mask {
			shape.Was = float64(i)
		}
		switch r.IntN(8) {
		case 0:
			deletes = true
			continue
		case 1, 2:
			shape = draw(shape)
			deletes = deletes || len(shape.Polygon) < len(was.Polygon)
		case 3:
			if k != mask {
				shape.Name = typedName(r)
			}
		case 4:
			shape.Classes, shape.Anchor = pick(r, nil, []string{"truck"}, []string{"traffic light", "person", "truck"}), pick(r, "", "center")
			deletes = true
		}
		next = append(next, shape)
	}
	for range r.IntN(3) {
		shape := draw(Shape{})
		if k != mask {
			shape.Name = typedName(r)
		}
		next = append(next, shape)
	}
	if r.IntN(4) == 0 {
		r.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
	}
	return next, deletes
}

func drawn(shapes Shapes) (text string) {
	for _, s := range slices.Concat(shapes.Zones, shapes.Lines, shapes.Masks) {
		text += fmt.Sprintln(s.Name, s.Polygon, s.From, s.To, s.Classes, cmp.Or(s.Anchor, "bottom"))
	}
	return text
}

// saver returns one of the ways in which editors save a text.
func saver(r *rand.Rand) (eol string, save func(text string, start bool) []byte) {
	eol = pick(r, "\n", "\n", "\r\n", "\r")
	mark, code := pick(r, "", "\uFEFF"), encoding.Nop
	if r.IntN(4) == 0 {
		mark, code = "\uFEFF", unicode.UTF16(pick(r, unicode.LittleEndian, unicode.BigEndian), unicode.IgnoreBOM)
	}
	return eol, func(text string, start bool) []byte {
		if start {
			text = mark + text
		}
		content, _ := code.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", eol)))
		return content
	}
}

var note = regexp.MustCompile(`# note\d+:.*`)

func TestAnyRedrawingOfAnyLayout(t *testing.T) {
	s := newFolder(t)
	for seed := range *rounds {
		r := rand.New(rand.NewPCG(seed, 8))
		a := author{Rand: r, shares: seed%2 == 0}
		parts := a.config()
		plain := strings.Join(parts[:], "")
		_, save := saver(r)
		content := save(plain, true)
		before := s.parse(t, content)
		old := ShapesOf(before.Cameras[1])
		var next Shapes
		var deletes [3]bool
		next.Zones, deletes[0] = redrawn(r, zone, old.Zones)
		next.Lines, deletes[1] = redrawn(r, line, old.Lines)
		next.Masks, deletes[2] = redrawn(r, mask, old.Masks)
		got, _, err := SetShapes(before, content, "cam1", next)
		if err != nil {
			t.Errorf("seed %d: %v\n%s\n%s", seed, err, plain, drawn(next))
			continue
		}
		after, text := s.parse(t, got), textfile.Decode(got)
		check := func(holds bool, fault string) {
			if !holds {
				t.Fatalf("seed %d: %s\n%s\nbecame\n%s", seed, fault, plain, text)
			}
		}
		check(drawn(ShapesOf(after.Cameras[1])) == drawn(next), "the shapes are not those drawn")
		check(reflect.DeepEqual(after.Cameras[0], before.Cameras[0]) && reflect.DeepEqual(after.Cameras[2], before.Cameras[2]), "another camera changed")
		check(bytes.Equal(save(text, true), got), "the encoding or the line ends changed")
		check(bytes.HasPrefix(got, save(parts[0], true)), "bytes above the camera changed")
		check(a.shares || bytes.HasSuffix(got, save(parts[2], false)), "bytes below the camera changed")
		for i, z := range next.Zones {
			if was, ok := z.Was.(string); ok {
				check(after.Cameras[1].Counting.Zones[i].OffDelay == before.Cameras[1].Counting.Zones[indexByName(old.Zones, was)].OffDelay, "a delay changed")
			}
		}
		for _, comment := range note.FindAllString(plain, -1) {
			check(deletes != [3]bool{} || strings.Count(text, comment) == 1, "lost "+comment)
		}
	}
}

func TestTypedTextReadsBackExactly(t *testing.T) {
	s := newFolder(t)
	for seed := range *rounds {
		r := rand.New(rand.NewPCG(seed, 9))
		content := []byte(head + pick(r, "", "cameras: [{name: a, url: /dev/video0}]\n"))
		camera := Camera{
			Name: typedName(r), Title: typed(r, "\n", "\r\n", "\t", "\x00", "\u200b", "\u2028", "\nnode: other\n"),
			URL: "rtsp://127.0.0.1/a?b=c", Username: typed(r), Password: typed(r),
		}
		got, err := AddCamera(s.parse(t, content), content, camera)
		if err != nil {
			t.Errorf("seed %d: %#v: %v", seed, camera, err)
			continue
		}
		after := s.parse(t, got)
		c := after.Cameras[len(after.Cameras)-1]
		if read := (Camera{Name: c.Name, Title: c.Title, URL: c.Source.URL, Username: c.Source.Username, Password: c.Source.Password}); read != camera || after.Node != "" {
			t.Errorf("seed %d: %#v was read as %#v", seed, camera, read)
		}
	}
}
