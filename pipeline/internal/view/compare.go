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
}

func compare(ref *reference, now *scene) comparison {
	c := comparison{ref: ref, now: now}
	var levels moments
	var all, kept float32
	for tile, t := range &ref.Tiles {
		levels.add(t.Level, now.level(tile))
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
	return c
}

// recognisable says whether the broad shapes of the scene are still there.
func (c *comparison) recognisable() bool { return c.shading > 0.9 }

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

// covered says whether most of the picture has gone blank.
func (c *comparison) covered() bool {
	var details [tiles]float32
	for tile, t := range &c.ref.Tiles {
		details[tile] = t.Detail * min(t.Light, 2*c.now.light.Mean)
	}
	least := min(max(0.3*median(details), 0.5), 4)
	blank, wiped, detailed := 0, 0, 0
	for tile, detail := range details {
		hidden := c.now.blank(tile, least) && c.match[tile] < alike && !c.now.occupied[tile]
		if hidden {
			blank++
		}
		if detail > 1.5*least {
			detailed++
			if hidden {
				wiped++
			}
		}
	}
	return blank >= tiles/2 && wiped*5 >= detailed*2 && wiped >= 4 && !c.recognisable()
}

// shifted says whether the scene as a whole is found at another place. A sway of one cell is allowed.
func (c *comparison) shifted() bool {
	if c.kept > 0.85 {
		return false
	}
	before, after := c.ref.Slopes.signs(), c.now.slopes.signs()
	by := before.bestOffset(&after)
	if by.sway() {
		return false
	}
	var gone, stayed, overlap float32
	for tile, weight := range c.weight {
		match, strength := c.ref.Slopes.match(&c.now.slopes, tile, by)
		if strength > 0 {
			overlap += weight
		}
		switch here := c.match[tile]; {
		case match >= alike && match > here+0.15:
			gone += weight
		case here >= alike && here > match+0.15 && strength > 0:
			stayed += weight
		}
	}
	return gone >= 4 && gone >= 0.25*overlap && gone >= 2*stayed
}

func (o offset) sway() bool { return max(o.x, -o.x, o.y, -o.y) <= 1 }

// warped says whether much of the scene is found near its place but not at it, as after a turn or a zoom.
// It also says whether the scene has only swayed.
func (c *comparison) warped() (warped, swayed bool) {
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
