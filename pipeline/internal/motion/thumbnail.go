package motion

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"gantry/pipeline/vision"
)

const (
	// longSide is the cells along a picture's longer side. A cell is then 4 pixels of a network's 640, and the
	// smallest person whom it finds covers three or more.
	longSide = 160
	// A cell is the mean of about this many rows, and of up to twice this many points in each.
	cellLines, cellPoints = 2, 4
	// unit is one level of 255 in a cell's value.
	unit = 16
)

// shape is what two pictures must share to be compared.
type shape struct {
	columns, rows, planes     int
	sourceWidth, sourceHeight int
	orientation               int
	color                     vision.Color
}

// thumbnail is a picture as stored, reduced to square cells. It keeps colour, as a lamp may change in nothing else.
type thumbnail struct {
	shape
	cells []int16 // plane by plane, then row by row
}

func (t *thumbnail) plane(i int) []int16 { return t.cells[i*t.columns*t.rows:][:t.columns*t.rows] }

// step is the largest difference between a cell and the four beside it.
func (t *thumbnail) step(plane, i int) (largest int) {
	cells, x := t.plane(plane), i%t.columns
	for _, other := range [4]int{i - t.columns, i + t.columns, i - min(x, 1), i + min(t.columns-1-x, 1)} {
		if other >= 0 && other < len(cells) {
			largest = max(largest, abs(int(cells[other]-cells[i])))
		}
	}
	return largest
}

func (t *thumbnail) copyFrom(other *thumbnail) {
	t.shape, t.cells = other.shape, append(t.cells[:0], other.cells...)
}

// scratches are shared by all cameras, since few of them read at once.
var scratches = sync.Pool{New: func() any { return new([]byte) }}

// read takes evenly spaced rows, which a GPU sends in one copy for each plane.
func (t *thumbnail) read(picture *vision.Picture) error {
	if picture.Width < 1 || picture.Height < 1 {
		return errors.New("the picture is empty")
	}
	planes := picture.Planes[:]
	if planes[0] == planes[1] {
		planes = planes[:1]
	}
	longer := max(picture.Width, picture.Height)
	cells := min(longSide, longer/2)
	t.shape = shape{
		max(picture.Width*cells/longer, 1), max(picture.Height*cells/longer, 1), len(planes),
		picture.SourceWidth, picture.SourceHeight, picture.Orientation, picture.Color,
	}
	size := t.columns * t.rows * t.planes
	t.cells = slices.Grow(t.cells[:0], size)[:size]
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)
	for i, plane := range planes {
		if err := t.readPlane(t.plane(i), picture, plane, scratch); err != nil {
			return fmt.Errorf("read the picture's rows: %w", err)
		}
	}
	return nil
}

func (t *thumbnail) readPlane(cells []int16, picture *vision.Picture, plane vision.Plane, scratch *[]byte) error {
	width, height := (picture.Width-1)/plane.SubX+1, (picture.Height-1)/plane.SubY+1
	every := max(min(picture.Height/(t.rows*cellLines), height/t.rows), 1)
	size, lines := (width-1)*plane.Step+1, (height-every/2-1)/every+1
	*scratch = slices.Grow((*scratch)[:0], size*lines)[:size*lines]
	if err := picture.Pixels.ReadRows(*scratch, plane.Offset+every/2*plane.Pitch, max(every*plane.Pitch, size), size, lines); err != nil {
		return err
	}
	stride := max(width/(t.columns*cellPoints), 1)
	var spans [longSide]struct{ first, points int }
	for x := range t.columns {
		from, to := span(x, t.columns, width)
		spans[x].first, spans[x].points = from*plane.Step, (to-from-1)/stride+1
	}
	for y := range t.rows {
		var sums [longSide]int32
		from, to := span(y, t.rows, lines)
		for line := from; line < to; line++ {
			row := (*scratch)[line*size:][:size]
			for x, s := range spans[:t.columns] {
				for i := range s.points {
					sums[x] += int32(row[s.first+i*stride*plane.Step])
				}
			}
		}
		for x, s := range spans[:t.columns] {
			cells[y*t.columns+x] = int16(sums[x] * unit / int32(s.points*(to-from)))
		}
	}
	return nil
}

// span is the part of a length that falls to one of its cells. It is never empty.
func span(cell, cells, length int) (from, to int) {
	from = cell * length / cells
	return from, max((cell+1)*length/cells, from+1)
}
