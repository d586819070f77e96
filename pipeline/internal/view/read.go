package view

import (
	"errors"
	"fmt"
	"sync"

	"gantry/pipeline/vision"
)

const (
	linesPerCell = 3
	// maxPoints is the most points read along a row. Blur finer than this is lost on a detector too.
	maxPoints = 640
	// An edge's contrast is measured this many points to each side of it.
	edgeReach = 6
)

// scratch is shared by all cameras, since few of them sample at once.
type scratch struct {
	stored []byte
	// lines holds the points of the rows that were read, each the sum of two pixels.
	lines []int16
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Read fills the sample from about a hundred rows of the picture, which may be on a GPU.
func (s *Sample) Read(picture *vision.Picture) error {
	if picture.Width < 1 || picture.Height < 1 {
		return errors.New("the picture is empty")
	}
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	turn := turnOf(picture.Orientation)
	lines, points := turn.down*linesPerCell, min(max(picture.Width, 2*columns), maxPoints)
	work.lines = resized(work.lines, lines*points)

	planes := picture.Planes[:1]
	if picture.Color == vision.RGB && picture.Planes[0] != picture.Planes[1] {
		planes = picture.Planes[:]
	}
	clear(work.lines)
	for _, plane := range planes {
		if err := work.add(picture, plane, lines, points); err != nil {
			return fmt.Errorf("read the picture's rows: %w", err)
		}
	}
	gain, black := 1/float32(2*len(planes)), float32(0)
	if picture.Color == vision.BT601Limited || picture.Color == vision.BT709Limited {
		gain, black = gain*255/219, 16*255.0/219
	}
	s.points = points
	s.readCells(work.lines, turn, gain, black)
	s.readEdges(work.lines, turn, gain)
	return nil
}

func resized[T any](values []T, size int) []T {
	if cap(values) < size {
		return make([]T, size)
	}
	return values[:size]
}

// add adds one plane to the lines. Its rows are evenly spaced, so that a GPU sends them in one copy.
func (w *scratch) add(picture *vision.Picture, plane vision.Plane, lines, points int) error {
	width, height := (picture.Width-1)/plane.SubX+1, (picture.Height-1)/plane.SubY+1
	every := max(height/lines, 1)
	first, size := every/2, (width-1)*plane.Step+1
	count := (height-first-1)/every + 1
	w.stored = resized(w.stored, size*count)
	err := picture.Pixels.ReadRows(w.stored, plane.Offset+first*plane.Pitch, max(every*plane.Pitch, size), size, count)
	if err != nil {
		return err
	}
	var room [maxPoints][2]int32
	taps := room[:points]
	for i := range taps {
		taps[i] = [2]int32{int32((4*i + 1) * width / (4 * points) * plane.Step), int32((4*i + 3) * width / (4 * points) * plane.Step)}
	}
	for y := range lines {
		row := w.stored[min((2*y+1)*height/(2*lines)/every, count-1)*size:][:size]
		line := w.lines[y*points:][:len(taps)]
		for i, tap := range taps {
			line[i] += int16(row[tap[0]]) + int16(row[tap[1]])
		}
	}
	return nil
}

// turn takes cells from the stored picture to the upright one.
type turn struct {
	across, down             int // cells, as stored
	flipX, flipY, transposed bool
}

func turnOf(exif int) turn {
	t := turn{columns, rows, exif == 2 || exif == 3 || exif == 7 || exif == 8, exif == 3 || exif == 4 || exif == 6 || exif == 7, exif >= 5}
	if t.transposed {
		t.across, t.down = rows, columns
	}
	return t
}

func (t turn) upright(x, y int) (column, row int) {
	if t.flipX {
		x = t.across - 1 - x
	}
	if t.flipY {
		y = t.down - 1 - y
	}
	if t.transposed {
		return y, x
	}
	return x, y
}

func (s *Sample) readCells(lines []int16, turn turn, gain, black float32) {
	var bounds [columns + 1]int
	for x := range turn.across + 1 {
		bounds[x] = (x*s.points + turn.across/2) / turn.across
	}
	for y := range turn.down {
		band := lines[y*linesPerCell*s.points:]
		top, middle, bottom := band[:s.points], band[s.points:][:s.points], band[2*s.points:][:s.points]
		for x := range turn.across {
			sum := 0
			for i := bounds[x]; i < bounds[x+1]; i++ {
				sum += int(top[i] + middle[i] + bottom[i])
			}
			column, row := turn.upright(x, y)
			s.luma[row*columns+column] = min(max(float32(sum)*gain/float32(linesPerCell*(bounds[x+1]-bounds[x]))-black, 0), 255)
		}
	}
}

// readEdges looks along the middle line of each row of cells.
func (s *Sample) readEdges(lines []int16, turn turn, gain float32) {
	var sums [tiles]struct{ strongest, wide, narrow, grain, points float32 }
	spans := tilesAcross
	if turn.transposed {
		spans = tilesDown
	}
	for y := range turn.down {
		line := lines[(y*linesPerCell+1)*s.points:][:s.points]
		for span := range spans {
			from, to := max(span*s.points/spans, edgeReach), min((span+1)*s.points/spans, s.points-edgeReach)
			wide, narrow, grain := strongestStep(line[from-edgeReach : to+edgeReach])
			sum := &sums[tileAt(turn.upright(span*turn.across/spans, y))]
			// Weighting by contrast lets a real edge outweigh the rows that have only noise.
			sum.wide, sum.narrow = sum.wide+wide*wide*wide, sum.narrow+wide*wide*min(narrow, wide)
			sum.strongest, sum.grain, sum.points = max(sum.strongest, wide), sum.grain+grain, sum.points+float32(to-from)
		}
	}
	for tile, sum := range sums {
		s.edges[tile] = edge{contrast: sum.strongest * gain, sharpness: sum.narrow / max(sum.wide, 1)}
		s.grain[tile] = sum.grain * gain / sum.points
	}
}

// strongestStep finds the largest change across twice edgeReach, and the largest across two points within it.
// grain is the sum of all changes across two points.
func strongestStep(line []int16) (wide, narrow, grain float32) {
	distance := func(a, b int16) int { return max(int(a-b), int(b-a)) }
	best, sum := 0, 0
	for i := range len(line) - 2*edgeReach {
		best = max(best, distance(line[i], line[i+2*edgeReach])<<16|i) // the place rides along, which spares a branch
		sum += distance(line[i+edgeReach-1], line[i+edgeReach+1])
	}
	steepest, at := 0, best&0xffff
	for i := at; i <= at+2*edgeReach-2; i++ {
		steepest = max(steepest, distance(line[i], line[i+2]))
	}
	return float32(best >> 16), float32(steepest), float32(sum)
}
