package edit

import (
	"errors"
	"slices"

	"gantry/appliance/internal/config"
)

// maxPasses is twice what the deepest change needs.
const maxPasses = 40

var errLayout = errors.New("the way this part of the file is written cannot be edited safely; make this change in a text editor")

// rewrite lets change alter the file's settings, and then splices the text until the config's own reader finds just those in it.
// Each pass mends the differences that it sees. The next one sees what that did to aliases and merges, and mends those.
func rewrite(path string, content []byte, change func(root *value) error) ([]byte, error) {
	plain, wrapping, err := unwrap(content)
	if err != nil {
		return nil, err
	}
	have, place, err := config.Layout(path, plain)
	if err != nil {
		return nil, err
	}
	want, current := valueOf(have), text(plain)
	if err := change(want); err != nil {
		return nil, err
	}
	for range maxPasses {
		if want.matches(have) {
			return wrapping.wrap(string(current)), nil
		}
		p := pass{text: current, eol: current.newline()}
		p.mend(site{Place: place}, have, want)
		var ok bool
		if current, ok = current.apply(p.finish(place)); !ok {
			break
		}
		if have, place, err = config.Layout(path, string(current)); err != nil {
			return nil, errors.Join(errLayout, err)
		}
	}
	return nil, errLayout
}

// pass collects splices that do not overlap.
type pass struct {
	text
	eol     string
	splices []splice
	// uprooted is the text that goes or moves, and takes its anchors along.
	uprooted []splice
	// progress notes in the wanted values what the splices do to lists.
	progress []func()
}

// site is a place, with what is around it.
type site struct {
	*config.Place
	// inFlow is set within brackets. Elsewhere, keyColumn is that of the value's key or dash.
	inFlow    bool
	keyColumn int
}

func (p *pass) inner(outer site, entry config.Entry) site {
	if outer.inFlow || outer.Flow {
		return site{Place: entry.Value, inFlow: true}
	}
	return site{Place: entry.Value, keyColumn: p.column(entry.Start)}
}

func (p *pass) put(start, end int, with string) {
	p.splices = append(p.splices, splice{start, end, with})
}

func (p *pass) uproot(start, end int) {
	p.uprooted = append(p.uprooted, splice{start: start, end: end})
}

// finish returns the splices, unless an alias would lose its anchor. Then this pass only writes such aliases out.
func (p *pass) finish(root *config.Place) []splice {
	var orphans []splice
	var visit func(*config.Place)
	visit = func(place *config.Place) {
		if place.Form == config.Alias && slices.ContainsFunc(p.uprooted, func(s splice) bool { return s.start <= place.Anchor && place.Anchor < s.end }) {
			orphans = append(orphans, splice{place.Start, place.End, valueOf(place.Means).flow()})
		}
		for _, entry := range place.Entries {
			visit(entry.Value)
		}
	}
	if visit(root); orphans != nil {
		return orphans
	}
	for _, note := range p.progress {
		note()
	}
	return p.splices
}

func (p *pass) mend(at site, have *config.Setting, want *value) {
	switch {
	case want.matches(have):
		p.progress = append(p.progress, want.settle)
	case at.Form == config.Map && want.form == config.Map:
		p.mendMap(at, have, want)
	case at.Form == config.List && want.form == config.List && (len(at.Entries) > 0 || at.inFlow):
		p.mendList(at, have, want)
	default:
		p.replace(at, want)
	}
}

// settle forgets where items came from, once the file has them in their new places.
func (v *value) settle() {
	v.places = nil
	for _, item := range v.items {
		item.settle()
	}
}

func (p *pass) replace(at site, want *value) {
	p.uproot(at.Start, at.End)
	p.progress = append(p.progress, want.settle)
	start, gap := at.Start, ""
	if at.Form == config.Empty || !at.Flow && len(at.Entries) > 0 {
		start, gap = at.Lead, " "
	}
	if at.inFlow || !want.isTable() {
		p.put(start, at.End, gap+want.flow())
		return
	}
	if p.skipBlanks(at.Lead) == start {
		start = at.Lead
	}
	p.put(start, at.End, "")
	p.put(p.lineEnd(at.End), p.lineEnd(at.End), p.itemLines(want.items, at.keyColumn+indent, want.key == camerasKey))
}

// mendMap does one kind of thing in a pass, so that no splices overlap.
func (p *pass) mendMap(at site, have *config.Setting, want *value) {
	own, before := map[string]bool{}, len(p.splices)
	var extra []int
	for i, entry := range at.Entries {
		own[entry.Key] = !entry.Merge
		if item := want.get(entry.Key); item != nil && !entry.Merge {
			p.mend(p.inner(at, entry), settingOf(have, entry.Key), item)
		} else if !entry.Merge {
			extra = append(extra, i)
		}
	}
	if len(p.splices) > before {
		return
	}
	if extra != nil {
		p.drop(at, extra)
		return
	}
	if p.keepOutMerged(at, have, want, own) {
		return
	}
	p.addPairs(at, slices.DeleteFunc(slices.Clone(want.items), func(item *value) bool {
		return own[item.key] || item.matches(settingOf(have, item.key))
	}))
}

// keepOutMerged deals with the keys that a merge brings and the map should not have. It reports whether it had to
// write the merge out without them, for want of a stand-in.
func (p *pass) keepOutMerged(at site, have *config.Setting, want *value, own map[string]bool) bool {
	merged, unwanted := &value{form: config.Map}, false
	for _, item := range have.Items {
		standIn := (&value{form: config.Map, items: want.standIns}).get(item.Key)
		switch {
		case own[item.Key]:
		case want.get(item.Key) != nil:
			merged.items = append(merged.items, valueOf(item))
		case standIn != nil:
			want.set(item.Key, standIn.clone())
		default:
			unwanted = true
		}
	}
	for _, entry := range at.Entries {
		if entry.Merge && unwanted {
			p.replace(p.inner(at, entry), merged)
		}
	}
	return unwanted
}
