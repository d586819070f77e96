package view

import (
	"math"
	"math/bits"
)

// slopes is how luma changes across and down at each cell. Light changes their size, but hardly their pattern.
type slopes [2]grid

func (s *slopes) of(luma *grid) {
	for y := range rows {
		above, row, below := max(y-1, 0)*columns, y*columns, min(y+1, rows-1)*columns
		for x := range columns {
			s[0][row+x] = luma[row+min(x+1, columns-1)] - luma[row+max(x-1, 0)]
			s[1][row+x] = luma[below+x] - luma[above+x]
		}
	}
}

// offset is a displacement in cells.
type offset struct{ x, y int }

// match correlates a tile with what lies at an offset from it in other, leaving out even shading.
// It also returns the strength of the tile's own pattern. Both are 0 if half of the tile falls outside.
func (s *slopes) match(other *slopes, tile int, by offset) (correlation, strength float32) {
	left, top := tileOrigin(tile)
	right, bottom := min(left+tileColumns, columns-by.x), min(top+tileRows, rows-by.y)
	left, top = max(left, -by.x), max(top, -by.y)
	count := float32(max(right-left, 0) * max(bottom-top, 0))
	if count < tileCells/2 {
		return 0, 0
	}
	var own, theirs, shared float32
	for direction := range s {
		var a, b, aa, bb, ab float32
		for y := top; y < bottom; y++ {
			here := s[direction][y*columns+left : y*columns+right]
			there := other[direction][(y+by.y)*columns+left+by.x:][:len(here)]
			for i, u := range here {
				v := there[i]
				a, b, aa, bb, ab = a+u, b+v, aa+u*u, bb+v*v, ab+u*v
			}
		}
		own, theirs, shared = own+aa-a*a/count, theirs+bb-b*b/count, shared+ab-a*b/count
	}
	strength = float32(math.Sqrt(float64(max(own, 0) / (2 * count))))
	if min(own, theirs) < 0.1 {
		return 0, strength
	}
	return shared / float32(math.Sqrt(float64(own*theirs))), strength
}

// signs has a bit for each of the steepest cells, so that a whole row is compared in a few instructions.
type signs [rows][2]struct{ steep, rising uint64 }

func (s *slopes) signs() (out signs) {
	var some [cells / 7 * 2]float32
	for i := range some {
		some[i] = abs(s[i%2][i/2*7])
	}
	least := max(quantile(some[:], 0.7), 0.5)
	for direction := range s {
		for i, slope := range &s[direction] {
			row := &out[i/columns][direction]
			if abs(slope) > least {
				row.steep |= 1 << (i % columns)
			}
			if slope > 0 {
				row.rising |= 1 << (i % columns)
			}
		}
	}
	return out
}

// bestOffset finds where s lies in other, up to nearly half the picture away.
func (s *signs) bestOffset(other *signs) (best offset) {
	const reachX, reachY = columns * 45 / 100, rows * 45 / 100
	bestScore := 0.0
	for x := -reachX; x <= reachX; x++ {
		moved := *s
		var above [rows + 1]int // steep cells that stay in the picture, above each row
		for y := range moved {
			above[y+1] = above[y]
			for direction := range moved[y] {
				row := &moved[y][direction]
				row.steep, row.rising = row.steep<<max(x, 0)>>max(-x, 0), row.rising<<max(x, 0)>>max(-x, 0)
				above[y+1] += bits.OnesCount64(row.steep)
			}
		}
		for y := -reachY; y <= reachY; y++ {
			top, bottom := max(-y, 0), min(rows-y, rows)
			agreement := 0
			for row := top; row < bottom; row++ {
				a, b := &moved[row], &other[row+y]
				across, down := a[0].steep&b[0].steep, a[1].steep&b[1].steep
				agreement += bits.OnesCount64(across) + bits.OnesCount64(down) -
					2*(bits.OnesCount64(across&(a[0].rising^b[0].rising))+bits.OnesCount64(down&(a[1].rising^b[1].rising)))
			}
			// The constant keeps a small overlap from winning by chance.
			if score := float64(agreement) / float64(above[bottom]-above[top]+300); score > bestScore {
				best, bestScore = offset{x, y}, score
			}
		}
	}
	return best
}
