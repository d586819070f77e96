package motion

import (
	"time"

	"gantry/pipeline/vision"
)

const (
	// A cell is a clock's once it has changed in this many seconds, with no pause over longestPause.
	// Somebody who walks by has left it sooner.
	ticksToLearn = 6
	tickTime     = 900 * time.Millisecond
	longestPause = 2500 * time.Millisecond
	// A clock is within one bandShare of the height from the top or the bottom.
	bandShare = 6
	// The cells this near to a ticking one are left out with it. That takes in the tens of seconds.
	reachAcross, reachDown = 5, 2
	// What covers more than one areaShare of the picture is no clock.
	areaShare = 50
)

// clock finds an on-screen clock: a small place near the top or the bottom that never rests, where nothing is detected.
type clock struct {
	shape
	cells   []ticks
	covered []bool // the cells to leave out
	boxes   [][4]int
}

type ticks struct {
	last  time.Duration
	count int
}

func (c *clock) reset(to shape) {
	*c = clock{shape: to, cells: make([]ticks, to.columns*to.rows), covered: make([]bool, to.columns*to.rows)}
}

// learn takes each cell's difference from the picture before.
func (c *clock) learn(at time.Duration, differences []int16, limit int) {
	if c.orientation > 1 { // its boxes lie elsewhere than its cells
		return
	}
	clear(c.covered)
	band, area := c.rows/bandShare, 0
	for _, first := range [2]int{0, (c.rows - band) * c.columns} {
		for i := first; i < first+band*c.columns; i++ {
			cell := &c.cells[i]
			switch changed := int(differences[i]) > limit; {
			case changed && (cell.count == 0 || at-cell.last >= tickTime):
				cell.last, cell.count = at, min(cell.count+1, ticksToLearn)
			case !changed && at-cell.last > longestPause:
				cell.count = 0
			}
			if cell.count == ticksToLearn {
				x, y := i%c.columns, i/c.columns
				c.each([4]int{x - reachAcross, y - reachDown, x + reachAcross, y + reachDown}, func(i int) {
					if !c.covered[i] {
						c.covered[i], area = true, area+1
					}
				})
			}
		}
	}
	if area > len(c.covered)/areaShare {
		clear(c.covered)
		clear(c.cells)
	}
	for _, box := range c.boxes {
		c.each(box, func(i int) { c.cells[i].count, c.covered[i] = 0, false })
	}
}

// exclude names the objects that are in view from now on, and other boxes in fractions of the picture.
func (c *clock) exclude(found []vision.Detection, fractions [][4]float64) {
	c.boxes = c.boxes[:0]
	columns, rows := float64(c.columns), float64(c.rows)
	for _, b := range fractions {
		c.boxes = append(c.boxes, [4]int{int(b[0] * columns), int(b[1] * rows), int(b[2] * columns), int(b[3] * rows)})
	}
	x, y := float32(c.columns)/float32(max(c.sourceWidth, 1)), float32(c.rows)/float32(max(c.sourceHeight, 1))
	for _, object := range found {
		b := object.Box
		c.boxes = append(c.boxes, [4]int{int(b[0]*x) - 1, int(b[1]*y) - 1, int(b[2]*x) + 1, int(b[3]*y) + 1})
	}
}

// each visits the cells of a box, edges included, that are in the picture.
func (c *clock) each(box [4]int, visit func(i int)) {
	for y := max(box[1], 0); y <= min(box[3], c.rows-1); y++ {
		for x := max(box[0], 0); x <= min(box[2], c.columns-1); x++ {
			visit(y*c.columns + x)
		}
	}
}
