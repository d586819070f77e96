package view

import "math"

// shift says whether at least a share of the scene is found at another place, or has only swayed by one cell.
func (c *comparison) shift(share float32) (shifted, swayed bool) {
	if c.kept > 0.85 {
		return false, false
	}
	before, after := c.ref.Slopes.signs(), c.now.slopes.signs()
	by := before.bestOffset(&after)
	if by.sway() {
		return false, c.fitsBetter(&c.now.slopes, by, 0.5)
	}
	return c.fitsBetter(&c.now.slopes, by, share), false
}

func (c *comparison) shifted(share float32) bool {
	shifted, _ := c.shift(share)
	return shifted
}

func (o offset) sway() bool { return max(o.x, -o.x, o.y, -o.y) <= 1 }

// fitsBetter says whether the tiles are found in other at an offset, rather than where they stood.
// Things that move within the scene are outvoted by what stays.
func (c *comparison) fitsBetter(other *slopes, by offset, share float32) bool {
	var gone, stayed, overlap float32
	for tile, weight := range c.weight {
		match, strength := c.ref.Slopes.match(other, tile, by)
		if strength > 0 {
			overlap += weight
		}
		switch here := c.match[tile]; {
		case match >= alike && match > here+0.15:
			gone += weight
		case here >= alike && here > match+0.15 && match != 0:
			stayed += weight
		}
	}
	return gone >= 4 && gone >= share*overlap && gone >= 2*stayed
}

// warp takes a place in the reference to one in the picture. Both are in cells from the centre.
type warp struct{ xx, xy, x, yx, yy, y float32 }

// warps are the turns about the centre, and the zooms and stretches about the centre, a side or a corner.
var warps = func() (all []warp) {
	for degrees := 4.0; degrees < 358; degrees += 2 {
		sin, cos := math.Sincos(degrees * math.Pi / 180)
		all = append(all, warp{xx: float32(cos), xy: float32(-sin), yx: float32(sin), yy: float32(cos)})
	}
	for scale := float32(1.05); scale < 1.75; scale *= 1.025 {
		for _, side := range []float32{-1, 0, 1} {
			x, y := side*(scale-1)*columns/2, side*(scale-1)*rows/2
			all = append(all, warp{xx: scale, x: x, yy: 1}, warp{xx: 1, yy: scale, y: y})
			for _, end := range []float32{-1, 0, 1} {
				all = append(all, warp{xx: scale, x: x, yy: scale, y: end * (scale - 1) * rows / 2})
			}
		}
		all = append(all, warp{xx: 1 / scale, yy: 1 / scale})
	}
	return all
}()

// apply goes from a cell to a place in the grid.
func (w *warp) apply(cell int) (x, y float32, inside bool) {
	const centreX, centreY = (columns - 1) / 2.0, (rows - 1) / 2.0
	u, v := float32(cell%columns)-centreX, float32(cell/columns)-centreY
	x, y = w.xx*u+w.xy*v+w.x+centreX, w.yx*u+w.yy*v+w.y+centreY
	return x, y, x > -0.5 && x < columns-0.5 && y > -0.5 && y < rows-0.5
}

// zoomedOrTurned says whether the scene as a whole is found under one of the warps.
func (c *comparison) zoomedOrTurned() bool {
	if c.kept > 0.7 {
		return false
	}
	w := c.bestWarp()
	var restored slopes
	for cell := range cells {
		if x, y, inside := w.apply(cell); inside {
			across, down := c.now.slopes[0].between(x, y), c.now.slopes[1].between(x, y)
			restored[0][cell], restored[1][cell] = w.xx*across+w.yx*down, w.xy*across+w.yy*down
		}
	}
	return c.fitsBetter(&restored, offset{}, 0.2)
}

// bestWarp tries the steepest cell of each half of each tile.
func (c *comparison) bestWarp() (best warp) {
	type landmark struct {
		cell         int
		across, down float32
	}
	var landmarks [2 * tiles]landmark
	for cell := range cells {
		across, down := c.ref.Slopes[0][cell], c.ref.Slopes[1][cell]
		if l := &landmarks[2*tileAt(cell%columns, cell/columns)+cell%tileColumns/(tileColumns/2)]; abs(across)+abs(down) > abs(l.across)+abs(l.down) {
			*l = landmark{cell, across, down}
		}
	}
	bestScore := float32(-1)
	for _, w := range warps {
		score, count := float32(0), float32(len(landmarks)/2) // so that a small overlap does not win by chance
		for _, l := range &landmarks {
			if x, y, inside := w.apply(l.cell); inside {
				cell := int(y+0.5)*columns + int(x+0.5)
				u, v := c.now.slopes[0][cell], c.now.slopes[1][cell]
				across, down := w.xx*u+w.yx*v, w.xy*u+w.yy*v
				// This is 1 for slopes of the same size and direction, and near 0 for faint ones.
				score += 2 * (across*l.across + down*l.down) / (across*across + down*down + l.across*l.across + l.down*l.down + 8)
				count++
			}
		}
		if score/count > bestScore {
			best, bestScore = w, score/count
		}
	}
	return best
}

// between interpolates.
func (g *grid) between(x, y float32) float32 {
	left, top := min(max(int(x), 0), columns-2), min(max(int(y), 0), rows-2)
	right, down, i := x-float32(left), y-float32(top), top*columns+left
	return (1-down)*(g[i]+right*(g[i+1]-g[i])) + down*(g[i+columns]+right*(g[i+columns+1]-g[i+columns]))
}

// scattered says whether much of the scene is found near its place but not at it, as after a knock that fits no warp.
// It also says whether the scene has only swayed.
func (c *comparison) scattered() (scattered, swayed bool) {
	if c.kept > 0.6 {
		return false, false
	}
	var all, displaced, near float32
	for tile, weight := range c.weight {
		if all += weight; weight == 0 || c.match[tile] >= alike {
			continue
		}
		switch by, match := c.nearest(tile); {
		case match < 0.7:
		case by.sway():
			near += weight
		default:
			displaced += weight
		}
	}
	return displaced >= 4 && displaced >= 0.25*all && displaced >= 0.6*c.kept*all, near+c.kept*all >= 0.5*all
}

// nearest searches around a tile: every second offset, and then those next to the best.
func (c *comparison) nearest(tile int) (best offset, bestMatch float32) {
	try := func(centre offset, reach, step int) {
		for y := -reach; y <= reach; y += step {
			for x := -reach; x <= reach; x += step {
				by := offset{centre.x + x, centre.y + y}
				if match, _ := c.ref.Slopes.match(&c.now.slopes, tile, by); match > bestMatch {
					best, bestMatch = by, match
				}
			}
		}
	}
	try(offset{}, 3, 2)
	try(best, 1, 1)
	return best, bestMatch
}
