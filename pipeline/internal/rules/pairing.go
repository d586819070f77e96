package rules

import (
	"cmp"
	"math"
	"slices"
)

const (
	// An item is on a holder if onShare of it lies within the holder's box grown by reach: a helmet often stands out above.
	onShare, reach = 0.5, 0.1
	// headLevel is where items are first expected, from 0 at the top of the holder's box to 1 at its bottom.
	headLevel = 0.1
	// learning is the weight of one undisputed pair in where they are expected from then on.
	learning = 0.05
)

// pairing gives each item, such as a helmet, to one holder at most.
type pairing struct {
	level   float64
	holders []holder
	owners  []int // by item; -1 for none
	offers  []offer
}

type holder struct {
	subject    *subject // nil for a box that has no track yet, which may own an item all the same
	box, reach box
	item       int // -1 for none
}

func newHolder(s *subject, b box) holder {
	x, y := reach*b.width(), reach*b.height()
	return holder{subject: s, box: b, reach: box{b[0] - x, b[1] - y, b[2] + x, b[3] + y}, item: -1}
}

type offer struct {
	holder, item int
	cost         float64
}

// match pairs the items in the frame with the objects of a class that are seen in it, in or out of any zone.
func (p *pairing) match(e *Engine, frame *Frame, class int, item string) {
	p.holders, p.owners, p.offers = p.holders[:0], p.owners[:0], p.offers[:0]
	for _, s := range e.subjects {
		if s.class == class && s.seen() {
			p.holders = append(p.holders, newHolder(s, s.detected))
		}
	}
	for i := range frame.Detections {
		if d := &frame.Detections[i]; d.Track == 0 && frame.Starters[i] && d.Label == e.labels[class].Name {
			p.holders = append(p.holders, newHolder(nil, d.Box))
		}
	}
	for i := range frame.Detections {
		if d := &frame.Detections[i]; d.Label == item && (frame.Starters[i] || d.Track != 0) {
			p.offer(d.Box)
		}
	}
	slices.SortFunc(p.offers, func(a, b offer) int { return cmp.Compare(a.cost, b.cost) })
	for _, o := range p.offers {
		if p.holders[o.holder].item < 0 && p.owners[o.item] < 0 {
			p.give(o)
		}
	}
	p.trade()
}

func (p *pairing) offer(item box) {
	before, level := len(p.offers), 0.0
	for i := range p.holders {
		if shared := item.shared(p.holders[i].reach); shared == 0 || shared < onShare*item.area() {
			continue
		}
		b := p.holders[i].box
		aside := float64((item[0] + item[2] - b[0] - b[2]) / 2 / b.width())
		level = float64(((item[1]+item[3])/2 - b[1]) / b.height())
		p.offers = append(p.offers, offer{i, len(p.owners), math.Abs(aside) + 2*math.Abs(level-p.level)})
	}
	if len(p.offers) == before+1 {
		p.level += learning * (level - p.level)
	}
	p.owners = append(p.owners, -1)
}

func (p *pairing) give(o offer) { p.holders[o.holder].item, p.owners[o.item] = o.item, o.holder }

// trade lets a holder with nothing take an item whose owner can have a spare one instead.
func (p *pairing) trade() {
	if !slices.Contains(p.owners, -1) {
		return
	}
	for _, wanted := range p.offers {
		if p.holders[wanted.holder].item >= 0 {
			continue
		}
		owner := p.owners[wanted.item]
		if at := slices.IndexFunc(p.offers, func(o offer) bool { return o.holder == owner && p.owners[o.item] < 0 }); at >= 0 {
			p.give(p.offers[at])
			p.give(wanted)
		}
	}
}
