package view

import (
	"math"
	"slices"

	"gantry/pipeline/vision"
)

// A picture of any size and shape is reduced to a grid of cells, which is judged in tiles.
const (
	columns, rows           = 64, 36
	tileColumns, tileRows   = 8, 6 // cells in a tile
	tilesAcross, tilesDown  = columns / tileColumns, rows / tileRows
	cells, tiles, tileCells = columns * rows, tilesAcross * tilesDown, tileColumns * tileRows
)

// grid is a value for each cell, row by row.
type grid [cells]float32

// tileOrigin is the tile's top left cell.
func tileOrigin(tile int) (x, y int) {
	return tile % tilesAcross * tileColumns, tile / tilesAcross * tileRows
}

func tileAt(x, y int) int { return y/tileRows*tilesAcross + x/tileColumns }

// Sample is what the checks need of one upright picture. Levels are luma, from 0 to 255.
type Sample struct {
	luma grid
	// points is how many points of a row were read, which bounds how sharp an edge can look.
	points int
	edges  [tiles]edge
	// grain is the mean difference between nearby points: noise, and the finest texture.
	grain [tiles]float32
	// boxed marks the cells that detected objects cover.
	boxed [cells]bool
}

// edge sums up the strongest step of each row of a tile.
type edge struct {
	contrast float32
	// sharpness is the share of the step that is made within two points: near 1 if crisp, 0.17 for a ramp.
	sharpness float32
}

// Mark notes where objects were found, so that one which hides the view is not taken for a fault.
func (s *Sample) Mark(found []vision.Detection, width, height int) {
	s.boxed = [cells]bool{}
	cell := func(pixel float32, size, count int) int {
		return min(max(int(math.Round(float64(pixel)*float64(count)/float64(size))), 0), count)
	}
	for _, object := range found {
		left, right := cell(object.Box[0], width, columns), cell(object.Box[2], width, columns)
		top, bottom := cell(object.Box[1], height, rows), cell(object.Box[3], height, rows)
		if (right-left)*(bottom-top) > cells*9/10 {
			continue // whatever it is, the camera sees nothing else
		}
		for y := top; y < bottom; y++ {
			for x := left; x < right; x++ {
				s.boxed[y*columns+x] = true
			}
		}
	}
}

// scene is a Sample with the measures that several checks share.
type scene struct {
	*Sample
	light  light
	slopes slopes
	// detail is each tile's contrast at a scale where noise has averaged out.
	detail [tiles]float32
	// noise is the grain of a typical tile.
	noise float32
	// occupied marks the tiles that lie mostly under detected objects.
	occupied [tiles]bool
}

func (s *scene) measure(sample *Sample) {
	s.Sample, s.light, s.noise = sample, lightOf(&sample.luma), median(sample.grain)
	s.slopes.of(&sample.luma)
	for tile := range tiles {
		left, top := tileOrigin(tile)
		var blocks moments
		boxed := 0
		for y := top; y < top+tileRows; y += 2 {
			for x := left; x < left+tileColumns; x += 2 {
				i := y*columns + x
				blocks.add((s.luma[i]+s.luma[i+1]+s.luma[i+columns]+s.luma[i+columns+1])/4, 0)
				if s.boxed[i] {
					boxed += 4
				}
			}
		}
		s.detail[tile], s.occupied[tile] = blocks.deviation(), boxed >= tileCells/2
	}
}

// moments gathers pairs of values for their correlation.
type moments struct{ n, a, b, aa, bb, ab float64 }

func (m *moments) add(first, second float32) {
	a, b := float64(first), float64(second)
	m.n, m.a, m.b, m.aa, m.bb, m.ab = m.n+1, m.a+a, m.b+b, m.aa+a*a, m.bb+b*b, m.ab+a*b
}

// deviation is that of the first values.
func (m *moments) deviation() float32 { return float32(math.Sqrt(max(m.aa-m.a*m.a/m.n, 0) / m.n)) }

// correlation is 0 if either side is constant.
func (m *moments) correlation() float32 {
	a, b := m.aa-m.a*m.a/m.n, m.bb-m.b*m.b/m.n
	if min(a, b) < 1e-3 {
		return 0
	}
	return float32((m.ab - m.a*m.b/m.n) / math.Sqrt(a*b))
}

// quantile sorts the values. It is 0 if there are none.
func quantile(values []float32, share float32) float32 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(share*float32(len(values)-1)+0.5)]
}

func median(values [tiles]float32) float32 { return quantile(values[:], 0.5) }

func abs(v float32) float32 { return math.Float32frombits(math.Float32bits(v) &^ (1 << 31)) }
