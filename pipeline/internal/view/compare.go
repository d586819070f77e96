package view

// comparison is a picture held against a reference.
type comparison struct {
	ref *reference
	now *scene
	// match is each tile's correlation where it stands.
	match [tiles]float32
	// weight is how much a tile's pattern tells in the present light: 0 for a plain tile or one behind an object.
	weight [tiles]float32
	// kept is the share of all weight that is still in place.
	kept float32
	// shading is the correlation of the tiles' levels, which outlasts blur, noise and poor light.
	shading float32
	// contrast is the spread of those levels, as a share of what the reference would have in this light.
	contrast float32
}

func compare(ref *reference, now *scene) comparison {
	c := comparison{ref: ref, now: now}
	var levels, spread moments
	var all, kept float32
	for tile, t := range &ref.Tiles {
		level := now.level(tile)
		levels.add(t.Level, level)
		spread.add(level/max(now.light.Mean, 1), 0)
		match, strength := ref.Slopes.match(&now.slopes, tile, offset{})
		c.match[tile] = match
		strength *= min(now.light.Mean/t.Light, 1)
		// Infrared turns some contrasts round.
		same := match >= alike || match <= -0.75
		if strength < faint || !same && (now.occupied[tile] || strength < now.noise/4) {
			continue
		}
		c.weight[tile] = min(strength, 3)
		all += c.weight[tile]
		if same {
			kept += c.weight[tile]
		}
	}
	const benefitOfTheDoubt = 1
	c.kept, c.shading = (kept+benefitOfTheDoubt)/(all+benefitOfTheDoubt), levels.correlation()
	c.contrast = (spread.deviation() + 0.002) / (levels.deviation() + 0.002)
	return c
}

// recognisable says whether the broad shapes of the scene are still there.
func (c *comparison) recognisable() bool { return c.shading > 0.9 && c.contrast > 0.15 }

// lost says whether next to nothing of the scene is where it was.
func (c *comparison) lost() bool { return c.kept < 0.2 && !c.recognisable() }

// blank says whether a tile shows less than the least detail, once its noise is allowed for.
func (s *scene) blank(tile int, least float32) bool { return s.detail[tile] < least+0.25*s.grain[tile] }

// featureless says whether the picture shows nothing, other than perhaps a line of on-screen text.
func (s *scene) featureless() bool {
	count := 0
	for tile := range tiles {
		if s.blank(tile, min(s.light.Mean/200, 0.5)) {
			count++
		}
	}
	return count >= tiles-6
}

// covered says whether most of the picture has gone blank. A plain scene, such as a yard, differs from a cover
// in that it has some shading and is in focus.
func (c *comparison) covered() bool {
	if c.contrast < 0.1 {
		return true // at most a trace shows through
	}
	var details [tiles]float32
	for tile, t := range &c.ref.Tiles {
		details[tile] = t.Detail * min(t.Light, 2*c.now.light.Mean)
	}
	least := min(max(0.3*median(details), 0.5), 4)
	var flat, plain, detailed, wiped, crisp int
	for tile, detail := range details {
		if detail > 1.5*least {
			detailed++
		}
		switch {
		case c.match[tile] >= alike || c.now.occupied[tile]:
		case c.now.blank(tile, least):
			plain++
			if c.now.blank(tile, 0.5) {
				flat++
			}
			if detail > 1.5*least {
				wiped++
			}
		case c.now.crisp(tile, softEdge):
			crisp++
		}
	}
	if wiped < 4 || wiped*3 < detailed || c.kept > 0.8 || c.recognisable() {
		return false
	}
	return flat >= tiles/2-1 || plain >= tiles*6/10 && crisp < 2
}
