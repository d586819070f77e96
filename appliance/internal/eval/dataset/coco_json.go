package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gantry/internal/textfile"
)

// maxCOCOBytes is twice the size of COCO's own training labels.
const maxCOCOBytes = 1 << 30

// cocoFile is what scoring needs of a COCO file, and its text, by which a fault finds its line.
type cocoFile struct {
	path, text  string
	images      []entry[cocoImage]
	categories  []entry[cocoCategory]
	annotations []entry[cocoAnnotation]
}

type cocoImage struct {
	ID       id     `json:"id"`
	FileName string `json:"file_name"`
	Width    number `json:"width"`
	Height   number `json:"height"`
}

type cocoCategory struct {
	ID   id `json:"id"`
	Name id `json:"name"` // a class may be called 7
}

type cocoAnnotation struct {
	Image    id        `json:"image_id"`
	Category id        `json:"category_id"`
	Box      []*number `json:"bbox"`
	Area     *number   `json:"area"`
	Crowd    number    `json:"iscrowd"`
}

// place is where an element of one of the file's lists starts.
type place struct {
	list          string
	index, offset int
}

type entry[T any] struct {
	place
	value T
}

// faultf names the element too, as the whole file is often one line.
func (f *cocoFile) faultf(at place, format string, values ...any) error {
	return fmt.Errorf("%s:%d: %s[%d]: %s", f.path, f.line(at.offset), at.list, at.index, fmt.Sprintf(format, values...))
}

func (f *cocoFile) line(offset int) int { return strings.Count(f.text[:offset], "\n") + 1 }

func parseCOCO(path string) (*cocoFile, error) {
	text, err := textfile.Read(path, maxCOCOBytes)
	if err != nil {
		return nil, err
	}
	f := &cocoFile{path: path, text: text}
	// A Decoder's offsets of faults are not the file's, so the syntax is checked apart.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &struct{}{})); ok {
		offset := max(int(syntax.Offset)-1, 0)
		return nil, fmt.Errorf("%s:%d: column %d: this is not JSON: %w; --labels takes a COCO file or a folder of YOLO labels",
			path, f.line(offset), offset-strings.LastIndexByte(text[:offset], '\n'), syntax)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil, fmt.Errorf("%s:1: COCO labels are an object with images, annotations and categories; this may be a file of results", path)
	}
	for err == nil && decoder.More() {
		switch key, _ := decoder.Token(); key {
		case "images":
			f.images, err = readList[cocoImage](f, decoder, "images")
		case "categories":
			f.categories, err = readList[cocoCategory](f, decoder, "categories")
		case "annotations":
			f.annotations, err = readList[cocoAnnotation](f, decoder, "annotations")
		default:
			err = decoder.Decode(&json.RawMessage{})
		}
	}
	if err == nil && min(len(f.images), len(f.categories), len(f.annotations)) == 0 {
		err = fmt.Errorf("%s has %d images, %d annotations and %d categories; COCO labels need some of each",
			path, len(f.images), len(f.annotations), len(f.categories))
	}
	return f, err
}

func readList[T any](f *cocoFile, decoder *json.Decoder, list string) (entries []entry[T], err error) {
	if start, _ := decoder.Token(); start != json.Delim('[') {
		return nil, fmt.Errorf("%s:%d: %s must be a list", f.path, f.line(int(decoder.InputOffset())), list)
	}
	for decoder.More() {
		rest := strings.TrimLeft(f.text[decoder.InputOffset():], ", \t\n")
		e := entry[T]{place: place{list, len(entries), len(f.text) - len(rest)}}
		err := decoder.Decode(&e.value)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, f.faultf(e.place, "%s cannot be this %s", cmp.Or(wrong.Field, "an element"), wrong.Value)
		} else if err != nil {
			return nil, f.faultf(e.place, "%v", err)
		}
		entries = append(entries, e)
	}
	_, err = decoder.Token()
	return entries, err
}

// id is a number or a string. 7, 7.0 and "7" have the same text, which is empty for an id that is absent.
type id struct {
	text    string
	numeric bool
}

func (i *id) UnmarshalJSON(data []byte) error {
	if data[0] == '-' || data[0] >= '0' && data[0] <= '9' {
		i.text, i.numeric = string(data), true
		if whole, fraction, _ := strings.Cut(i.text, "."); strings.Trim(fraction, "0") == "" {
			i.text = whole
		}
		return nil
	}
	return json.Unmarshal(data, &i.text)
}

// compare sorts as Python does. Digits are not converted, since ids that are hashes outgrow a float.
func (i id) compare(other id) int {
	if i.numeric && other.numeric {
		return cmp.Or(cmp.Compare(len(i.text), len(other.text)), cmp.Compare(i.text, other.text))
	}
	return cmp.Compare(i.text, other.text)
}

// number also takes a number in quotes, and true and false, which tools write for iscrowd.
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	const largest = 1e12
	switch text := strings.Trim(string(data), `"`); text {
	case "true":
		*n = 1
	case "false", "null":
	default:
		value, err := strconv.ParseFloat(text, 64)
		if inRange := value > -largest && value < largest; err != nil || !inRange {
			return fmt.Errorf("%.40q is not a usable number", text)
		}
		*n = number(value)
	}
	return nil
}
