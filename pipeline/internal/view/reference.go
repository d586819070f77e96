package view

import "time"

const (
	// A tile that has changed and then kept still for this long is the new background.
	absorbAfter = 60 * time.Second
	// alike is the correlation from which two tiles show the same thing.
	alike = 0.55
	// faint is the strength below which a tile's pattern is the encoder's rather than the scene's.
	faint = 0.5
)

// reference is how the scene should look. Its tiles date from different times, so they do not depend on the light.
type reference struct {
	Slopes slopes
	Tiles  [tiles]referenceTile
	// Sharpness is that of the scene's edges when rows were read at Points points, or 0 if it had too few.
	Sharpness float32
	Points    int32
}

// referenceTile gives levels as fractions of the picture's mean level.
type referenceTile struct {
	Level, Detail, Grain float32
	// Edge is the contrast of the tile's strongest edge if that is crisp, or else 0.
	Edge float32
	// Light is that mean level.
	Light float32
}

func newReference(now *scene) *reference {
	r := &reference{Sharpness: now.sharpness(), Points: int32(now.points)}
	for tile := range tiles {
		r.take(now, tile)
	}
	return r
}

func (r *reference) take(now *scene, tile int) {
	left, top := tileOrigin(tile)
	for y := top; y < top+tileRows; y++ {
		for direction := range r.Slopes {
			copy(r.Slopes[direction][y*columns+left:][:tileColumns], now.slopes[direction][y*columns+left:])
		}
	}
	mean := max(now.light.Mean, 1)
	t := referenceTile{Level: now.level(tile) / mean, Detail: now.detail[tile] / mean, Grain: now.grain[tile] / mean, Light: mean}
	if now.crisp(tile, softEdge) {
		t.Edge = now.edges[tile].contrast / mean
	}
	r.Tiles[tile] = t
}

func (s *scene) level(tile int) (mean float32) {
	left, top := tileOrigin(tile)
	for y := top; y < top+tileRows; y++ {
		for _, level := range s.luma[y*columns+left:][:tileColumns] {
			mean += level
		}
	}
	return mean / tileCells
}

// background follows a scene as things are put down and taken away.
type background struct {
	previous slopes
	changed  [tiles]time.Duration // how long each tile has been still, and unlike the reference
}

// absorb takes the tiles that have changed for good into the reference, and says whether there were any.
func (b *background) absorb(r *reference, now *scene, elapsed, after time.Duration) (absorbed bool) {
	for tile := range tiles {
		known, _ := r.Slopes.match(&now.slopes, tile, offset{})
		relit := now.light.Mean > 1.5*r.Tiles[tile].Light // more light shows more
		if known >= 0.8 && !relit {
			b.changed[tile] = 0
			continue
		}
		if still, strength := now.slopes.match(&b.previous, tile, offset{}); still < 0.8 && strength >= 2*faint {
			b.changed[tile] = 0
		} else if b.changed[tile] += elapsed; b.changed[tile] >= after {
			r.take(now, tile)
			b.changed[tile], absorbed = 0, true
		}
	}
	b.previous = now.slopes
	return absorbed
}
