package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/textfile"
	"gantry/pipeline/vision"
)

// Label is what every MOT row is taken to show.
const Label = "person"

const (
	maxMOTBytes  = 256 << 20
	maxFrame     = 10_000_000
	maxPixel     = 1e6
	leastColumns = 6
	mostColumns  = 10
	// noScore is the confidence that MOT files give to a box that has none.
	noScore = -1
)

var columnNames = [...]string{"frame", "id", "left", "top", "width", "height", "confidence"}

// Row is one box of a MOT file.
type Row struct {
	Frame int
	Box   [4]float32
	Score float32
}

// ReadMOT returns the rows of a file in order of frame.
func ReadMOT(path string) ([]Row, error) {
	text, err := textfile.Read(path, maxMOTBytes)
	if err != nil {
		return nil, err
	}
	var rows []Row
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		heading := len(rows) == 0 && strings.HasPrefix(strings.ToLower(strings.TrimLeft(line, `"<`)), "frame")
		if strings.Trim(line, ",; \t") == "" || line[0] == '#' || heading {
			continue
		}
		row, err := parseRow(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Frame, b.Frame) })
	return rows, nil
}

// columns splits at commas or blanks, or at the semicolons of a spreadsheet that writes decimal commas.
func columns(line string) []string {
	line = strings.TrimRight(line, ",; \t")
	switch {
	case strings.Contains(line, ";"):
		return strings.SplitN(strings.ReplaceAll(line, ",", "."), ";", mostColumns+1)
	case strings.Contains(line, ","):
		return strings.SplitN(line, ",", mostColumns+1)
	}
	return strings.Fields(line)
}

func parseRow(line string) (Row, error) {
	fields := columns(line)
	if len(fields) < leastColumns || len(fields) > mostColumns {
		return Row{}, fmt.Errorf("expected %d to %d columns, starting %s", leastColumns, mostColumns, strings.Join(columnNames[:], ", "))
	}
	values := [len(columnNames)]float64{6: noScore}
	for i, field := range fields[:min(len(fields), len(values))] {
		field = strings.Trim(field, "\" \t")
		value, err := strconv.ParseFloat(field, 64)
		if columnNames[i] != "id" && (err != nil || math.IsNaN(value) || math.IsInf(value, 0)) {
			return Row{}, fmt.Errorf("%s is %.20q; expected a number", columnNames[i], field)
		}
		values[i] = value
	}
	frame, left, top, width, height, score := values[0], values[2], values[3], values[4], values[5], values[6]
	switch {
	case frame != math.Trunc(frame) || frame < 0 || frame > maxFrame:
		return Row{}, fmt.Errorf("frame is %g; expected a whole number, at most %d", frame, maxFrame)
	case width < 0 || height < 0:
		return Row{}, fmt.Errorf("the box is %g by %g; columns 5 and 6 are its width and height, in pixels", width, height)
	case max(math.Abs(left), math.Abs(top), width, height) > maxPixel:
		return Row{}, errors.New("the box is beyond any picture; columns 3 to 6 are left, top, width and height, in pixels")
	case score == noScore:
		score = 1
	}
	box := [4]float32{float32(left), float32(top), float32(left + width), float32(top + height)}
	return Row{Frame: int(frame), Box: box, Score: float32(score)}, nil
}

func writeRow(out io.Writer, frame int, d vision.Detection) error {
	_, err := fmt.Fprintf(out, "%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,-1,-1,-1\n",
		frame, d.Track, d.Box[0], d.Box[1], d.Box[2]-d.Box[0], d.Box[3]-d.Box[1], d.Score)
	return err
}
