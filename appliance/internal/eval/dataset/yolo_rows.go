package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gantry/internal/textfile"
)

const (
	maxLabelBytes = 16 << 20
	// overshoot is how far outside 0 to 1 a coordinate may be, as when a box was dragged past the edge.
	overshoot = 0.05
)

type rowReader struct {
	set        *Set
	classes    classIndex
	namesFiles []string
	repeats    []string
}

// read returns a file's objects in fractions of the picture. names may be nil.
func (r *rowReader) read(path string, names *classNames) (objects []Object, err error) {
	text, err := textfile.Read(path, maxLabelBytes)
	if err != nil {
		return nil, err
	}
	if names != nil && names.classes == nil {
		names.classes, r.namesFiles = r.classes.addAll(r.set, names.names), append(r.namesFiles, names.path)
	}
	seen := map[Object]bool{}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.FieldsFunc(line, func(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) })
		if len(fields) == 0 {
			continue
		}
		if names != nil && names.keypoints {
			fields = fields[:min(len(fields), 5)]
		}
		place := path + ":" + strconv.Itoa(i+1)
		object, err := parseRow(fields)
		switch class := object.Class; {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", place, err)
		case names == nil:
			if r.set.firstUse[class] == "" {
				r.set.firstUse[class] = place
			}
		case class >= len(names.classes) || names.classes[class] < 0:
			return nil, fmt.Errorf("%s: %s has no class %d among its %d, which count from 0", place, names.path, class, len(names.classes))
		default:
			object.Class = names.classes[class]
		}
		if seen[object] { // Ultralytics drops these too
			r.repeats = append(r.repeats, place)
			continue
		}
		seen[object] = true
		objects = append(objects, object)
	}
	return objects, nil
}

func parseRow(fields []string) (Object, error) {
	switch count := len(fields); {
	case count == 6:
		return Object{}, errors.New("the row has 6 values, as a prediction with its score has; a label is class, centre x, centre y, width and height")
	case count < 5 || count%2 == 0:
		return Object{}, fmt.Errorf("the row needs 5 values with spaces between, and has %d: class, centre x, centre y, width and height; "+
			"or a class and a polygon's points", count)
	}
	class, ok := parseNumber(fields[0])
	if !ok || class != math.Trunc(class) || class < 0 || class >= maxClasses {
		return Object{}, fmt.Errorf("the class is %.40q, must be a whole number from 0 to %d", fields[0], maxClasses-1)
	}
	var xs, ys []float64
	for i, field := range fields[1:] {
		switch value, ok := parseNumber(field); {
		case !ok:
			return Object{}, fmt.Errorf("%.40q is not a number", field)
		case value == 2 && i > 4 && i%3 == 0 && len(fields)%3 == 2: // a keypoint's mark for "visible"
			return Object{}, errors.New("the row seems to have keypoints; give --names a data.yaml with their kpt_shape")
		case value < -overshoot || value > 1+overshoot:
			return Object{}, fmt.Errorf("%g is outside the picture; coordinates are fractions from 0 to 1, not pixels", value)
		case i%2 == 0:
			xs = append(xs, value)
		default:
			ys = append(ys, value)
		}
	}
	if len(xs) == 2 {
		if xs[1] < 0 || ys[1] < 0 {
			return Object{}, errors.New("the width or height is negative")
		}
		xs, ys = []float64{xs[0] - xs[1]/2, xs[0] + xs[1]/2}, []float64{ys[0] - ys[1]/2, ys[0] + ys[1]/2}
	}
	left, width := span(xs)
	top, height := span(ys)
	return Object{Class: int(class), Box: [4]float64{left, top, width, height}, Area: width * height}, nil
}

// span is clipped to the picture, as detections are.
func span(values []float64) (start, size float64) {
	start = min(max(slices.Min(values), 0), 1)
	return start, min(max(slices.Max(values), 0), 1) - start
}

// parseNumber takes a decimal comma, which can mean nothing else between two digits of a fraction.
func parseNumber(text string) (float64, bool) {
	if strings.HasSuffix(text, ",") || strings.ContainsAny(text, "_xX") {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}
