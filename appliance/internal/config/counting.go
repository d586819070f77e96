package config

import (
	"slices"
	"strings"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/pipeline/count"
)

// countingReader reads what one camera counts, once its labels are known.
type countingReader struct {
	*reader
	camera *draft
	known  []string
}

func (r countingReader) read() {
	c := r.camera
	for _, entry := range r.entries(c.masks, "polygon") {
		r.mask(entry)
	}
	for _, entry := range r.namedEntries(c.zones, "zone") {
		r.zone(entry)
	}
	for _, entry := range r.namedEntries(c.lines, "line") {
		r.line(entry)
	}
	for _, entry := range r.namedEntries(c.rules, "rule") {
		r.rule(entry)
	}
}

// class refuses one that the camera drops, which would read as never there.
func (r countingReader) class(v *value) string {
	typed, before := r.text(v), r.reported
	if typed == "" {
		return ""
	}
	label := r.label(v, typed, r.known)
	if classes := r.camera.Classes; r.known != nil && r.reported == before && len(classes) > 0 && !slices.Contains(classes, label) {
		r.fault(v, "%s is not among the camera's classes, so it would never be seen; add it there", shown(label))
	}
	return label
}

func (r countingReader) classes(v *value) (labels []string) {
	for _, item := range listed(v) {
		if label := r.class(item); !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

// part reads the keys that zones and lines share, and the others.
func (r countingReader) part(entry *value, kind string, filter *count.Filter, others keys) (part feed.Part, ok bool) {
	part.ModbusAddress = feed.NoAddress
	others["name"] = func(v *value) { part.Name = r.name(v) }
	others["classes"] = func(v *value) { filter.Classes = r.classes(v) }
	others["anchor"] = func(v *value) { filter.Anchor = r.anchor(v) }
	others["confidence"] = func(v *value) { filter.Confidence = r.confidence(v) }
	others["modbus_address"] = func(v *value) { part.ModbusAddress = r.modbusAddress(v) }
	ok = r.section(entry, r.sizeKeys(&filter.MinSize, &filter.MaxSize, others))
	r.checkSizes(entry, filter.MinSize, filter.MaxSize)
	r.noteAddress(r.camera.Name, kind, part.Name, entry.get("modbus_address"))
	part.Labels = filter.Classes
	return part, ok
}

func (r countingReader) mask(entry *value) {
	var mask count.Mask
	if r.section(entry, keys{
		"name":    func(v *value) { r.text(v) }, // for the reader of the file
		"polygon": func(v *value) { mask.Polygon = r.polygon(v) },
		"classes": func(v *value) { mask.Classes = r.classes(v) },
		"anchor":  func(v *value) { mask.Anchor = r.anchor(v) },
	}) {
		r.require(entry, "polygon", "[[0, 0], [1, 0], [1, 0.2], [0, 0.2]]")
		r.camera.Counting.Masks = append(r.camera.Counting.Masks, mask)
	}
}

func (r countingReader) zone(entry *value) {
	var zone count.Zone
	part, ok := r.part(entry, modbus.KindZone, &zone.Filter, keys{
		"polygon":   func(v *value) { zone.Polygon = r.polygon(v) },
		"on_delay":  func(v *value) { zone.OnDelay = r.delay(v) },
		"off_delay": func(v *value) { zone.OffDelay = r.delay(v) },
		"dwell":     func(v *value) { zone.Dwell = r.delay(v) },
	})
	if !ok {
		return
	}
	r.require(entry, "polygon", "[[0.1, 0.5], [0.6, 0.5], [0.6, 1]]")
	zone.Name = part.Name
	r.camera.Counting.Zones, r.camera.Feed.Zones = append(r.camera.Counting.Zones, zone), append(r.camera.Feed.Zones, part)
}

func (r countingReader) line(entry *value) {
	var line count.Line
	var hasFrom, hasTo bool
	part, ok := r.part(entry, modbus.KindLine, &line.Filter, keys{
		"from": func(v *value) { line.From, hasFrom = r.point(v) },
		"to":   func(v *value) { line.To, hasTo = r.point(v) },
	})
	if !ok {
		return
	}
	r.require(entry, "from", "[0.5, 1]")
	r.require(entry, "to", "[0.5, 0]")
	if err := (count.Line{Name: part.Name, From: line.From, To: line.To}).Check(); hasFrom && hasTo && err != nil {
		r.fault(entry.get("to"), "%v", err)
	}
	line.Name = part.Name
	r.camera.Counting.Lines, r.camera.Feed.Lines = append(r.camera.Counting.Lines, line), append(r.camera.Feed.Lines, part)
}

func (r countingReader) rule(entry *value) {
	var rule count.Rule
	address := feed.NoAddress
	if !r.section(entry, keys{
		"name":           func(v *value) { rule.Name = r.name(v) },
		"zone":           func(v *value) { rule.Zone = r.zoneName(v) },
		"class":          func(v *value) { rule.Class = r.class(v) },
		"without":        func(v *value) { rule.Without = r.class(v) },
		"together":       func(v *value) { rule.Together = r.pair(v) },
		"on_delay":       func(v *value) { rule.OnDelay = r.delay(v) },
		"off_delay":      func(v *value) { rule.OffDelay = r.delay(v) },
		"modbus_address": func(v *value) { address = r.modbusAddress(v) },
	}) {
		return
	}
	class, without, together := entry.get("class") != nil, entry.get("without") != nil, entry.get("together") != nil
	if class != without || class == together {
		r.fault(entry, "needs either 'class' and 'without', as in {class: person, without: helmet}, or 'together: [person, forklift]'")
	} else if rule.Class != "" && rule.Class == rule.Without {
		r.fault(entry.get("without"), "is the rule's own class, so the rule could never be raised; name what should be on it")
	}
	r.noteAddress(r.camera.Name, modbus.KindRule, rule.Name, entry.get("modbus_address"))
	r.camera.Counting.Rules = append(r.camera.Counting.Rules, rule)
	r.camera.Feed.Rules = append(r.camera.Feed.Rules, feed.Part{Name: rule.Name, ModbusAddress: address})
}

func (r countingReader) pair(v *value) [2]string {
	if v.kind != list || len(v.items) != 2 {
		r.fault(v, "expected two classes, such as [person, forklift]")
		return [2]string{}
	}
	return [2]string{r.class(v.items[0]), r.class(v.items[1])}
}

func (r countingReader) zoneName(v *value) string {
	typed := r.text(v)
	var names []string
	for _, zone := range r.camera.Counting.Zones {
		if strings.EqualFold(zone.Name, typed) {
			return zone.Name
		}
		names = append(names, zone.Name)
	}
	if typed != "" {
		r.fault(v, "this camera has no zone called %s; %s", shown(typed), r.advice(typed, names, "zones"))
	}
	return typed
}
