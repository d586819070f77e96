package view

const (
	// softEdge is the sharpness below which an edge is blurred in any scene: it is spread over 1% of the picture's width.
	softEdge = 0.4
	// softened is the share of its accepted sharpness below which a picture is blurred.
	softened = 0.6
)

// leastEdge is the contrast from which a step is an edge, rather than noise or shading.
func (s *scene) leastEdge() float32 { return max(0.12*s.light.Mean, 6*s.noise, 6) }

// without is the edge's sharpness, less what noise adds to its steepest step.
func (e edge) without(noise float32) float32 { return max(e.sharpness-noise/e.contrast, 0.1) }

// sharpness is that of the picture's crisper edges, or 0 if it has too few to tell.
// A scene may have any number of soft edges, and on-screen text has a few crisp ones that the lens cannot spoil.
func (s *scene) sharpness() float32 {
	found := make([]float32, 0, tiles)
	for _, e := range &s.edges {
		if e.contrast >= s.leastEdge() {
			found = append(found, e.without(s.noise))
		}
	}
	if len(found) < 3 {
		return 0
	}
	return quantile(found, 0.7)
}

// soft says whether the picture is blurred, whatever it should show.
func (s *scene) soft() bool {
	sharpness := s.sharpness()
	return sharpness > 0 && sharpness < softEdge || sharpness == 0 && s.noise < s.light.Mean/250 && s.crispEdges(softEdge) == 0
}

func (s *scene) crisp(tile int, sharpness float32) bool {
	return s.edges[tile].contrast >= s.leastEdge() && s.edges[tile].without(s.noise) >= sharpness
}

func (s *scene) crispEdges(sharpness float32) (count int) {
	for tile := range tiles {
		if s.crisp(tile, sharpness) {
			count++
		}
	}
	return count
}

// blurred says whether the scene's edges have gone soft, or gone altogether.
func (c *comparison) blurred() bool {
	// A view that was accepted at a lower resolution may have been no sharper than that allowed.
	least := softened * c.ref.Sharpness * min(float32(c.ref.Points)/float32(c.now.points), 1)
	if sharpness := c.now.sharpness(); sharpness > 0 && sharpness < least {
		return true
	}
	expected := 0
	var grain [tiles]float32
	for tile, t := range &c.ref.Tiles {
		grain[tile] = t.Grain * c.now.light.Mean
		if t.Edge*c.now.light.Mean >= 1.5*c.now.leastEdge() && !c.now.occupied[tile] {
			expected++
		}
	}
	return expected >= 2 && c.now.crispEdges(least)*3 <= expected && c.shading > 0.65 &&
		(c.now.noise < 0.6*median(grain) || c.recognisable())
}
