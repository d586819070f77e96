package edit

import (
	"slices"

	"gantry/appliance/internal/config"
)

// mendList drops, then appends, then sorts, and then mends the items: one of those in a pass.
func (p *pass) mendList(at site, have *config.Setting, want *value) {
	places := slices.Clone(want.places)
	if places == nil {
		places = align(have.Items, want.items)
	}
	p.progress = append(p.progress, func() { want.places = places })
	var gone []int
	for i := range at.Entries {
		if !slices.Contains(places, i) {
			gone = append(gone, i)
		}
	}
	switch {
	case gone != nil:
		p.drop(at, gone)
		for i, place := range places {
			above, _ := slices.BinarySearch(gone, place)
			places[i] -= above
		}
	case slices.Contains(places, isNew):
		var added []*value
		for i, item := range want.items {
			if places[i] == isNew {
				places[i], added = len(at.Entries)+len(added), append(added, item)
				p.progress = append(p.progress, item.settle)
			}
		}
		p.addItems(at, added, want.key == camerasKey)
	case !slices.IsSorted(places):
		p.reorder(at, places)
		slices.Sort(places)
	default:
		for i, entry := range at.Entries {
			p.mend(p.inner(at, entry), have.Items[i], want.items[i])
		}
	}
}

// align keeps the items that match at either end, and pairs off those between.
func align(have []*config.Setting, want []*value) []int {
	tail := 0
	for tail < min(len(have), len(want)) && want[len(want)-1-tail].matches(have[len(have)-1-tail]) {
		tail++
	}
	places := make([]int, len(want))
	for i := range want {
		switch {
		case i >= len(want)-tail:
			places[i] = i + len(have) - len(want)
		case i < len(have)-tail:
			places[i] = i
		default:
			places[i] = isNew
		}
	}
	return places
}

// reorder moves an item of a block with its comments. Within brackets, comments stay on their lines.
func (p *pass) reorder(at site, places []int) {
	extent := func(entry config.Entry) (start, end int) {
		if at.Flow || !p.startsLine(entry.Start) {
			return entry.Start, entry.Value.End
		}
		return p.headStart(entry.Start), p.blockEnd(entry.Value.End, p.column(entry.Start))
	}
	for i, place := range places {
		if i != place {
			start, end := extent(at.Entries[i])
			from, to := extent(at.Entries[place])
			p.uproot(start, end)
			p.put(start, end, string(p.text[from:to]))
		}
	}
}
