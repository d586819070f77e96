package edit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/pipeline/count"
)

// ErrNoCamera is returned for a name that the config lacks.
var ErrNoCamera = errors.New("there is no such camera")

// zoneUsers are a camera's lists whose entries may name a zone.
var zoneUsers = []string{"rules", "classifiers"}

// redrawing is a change to one camera's shapes.
type redrawing struct {
	camera, defaults *value
	notes            []string
}

// SetShapes returns the content of the running config's file with the camera's shapes changed, and notes on effects
// that its user may not expect. The caller checks the content with config.Parse.
func SetShapes(running *config.Config, content []byte, camera string, next Shapes) (changed []byte, notes []string, err error) {
	index := slices.IndexFunc(running.Cameras, func(c config.Camera) bool { return c.Name == camera })
	if index < 0 {
		return nil, nil, ErrNoCamera
	}
	old, r := ShapesOf(running.Cameras[index]), redrawing{}
	changed, err = rewrite(running.Path, content, func(root *value) error {
		cameras := itemsOf(root.get(camerasKey))
		if len(cameras) != len(running.Cameras) {
			return errors.New("the file is not the one in force")
		}
		r.camera, r.defaults = cameras[index], root.get(defaultsKey)
		r.shield(cameras)
		return cmp.Or(r.redraw(zone, old.Zones, next.Zones), r.redraw(line, old.Lines, next.Lines), r.redraw(mask, old.Masks, next.Masks))
	})
	return changed, r.notes, err
}

// shield keeps a camera that merges this one from gaining its new lists.
func (r *redrawing) shield(cameras []*value) {
	standIns := &value{form: config.Map}
	for _, key := range append([]string{zone.key(), line.key(), mask.key()}, zoneUsers...) {
		standIns.set(key, listOf(itemsOf(r.defaults.get(key)), (*value).clone))
	}
	for _, camera := range cameras {
		camera.standIns = standIns.items
	}
}

// inForce returns a copy of the camera's entries, which may be those of camera_defaults.
func (r *redrawing) inForce(key string) *value {
	return listOf(itemsOf(cmp.Or(r.camera.get(key), r.defaults.get(key))), (*value).clone)
}

func (r *redrawing) setList(key string, list *value) {
	if r.camera.get(key) == nil && len(itemsOf(r.defaults.get(key))) > 0 {
		r.notes = append(r.notes, fmt.Sprintf("This camera now has its own %s, and no longer follows those of camera_defaults.", key))
	}
	r.camera.set(key, list)
}

func (r *redrawing) redraw(k kind, old, next []Shape) error {
	if next == nil {
		return nil
	}
	places, err := k.trace(old, next)
	if err != nil {
		return err
	}
	entries := r.inForce(k.key()).items
	if len(entries) < len(old) {
		return errors.New("the file is not the one in force")
	}
	list, changed := &value{form: config.List, places: places}, len(old) != len(next)
	for i, shape := range next {
		entry, was := &value{form: config.Map}, Shape{}
		if place := places[i]; place != isNew {
			entry, was = entries[place], old[place]
		}
		if shape.update(entry, was) || places[i] != i {
			changed = true
		}
		if k != mask && was.Name != "" && was.Name != shape.Name {
			r.notes = append(r.notes, k.renamed(was.Name, shape.Name))
		}
		list.items = append(list.items, entry)
	}
	if !changed {
		return nil
	}
	r.setList(k.key(), list)
	if k == zone {
		return r.followZones(old, next, places)
	}
	return nil
}

// followZones gives rules and classifiers their zone's new name.
func (r *redrawing) followZones(old, next []Shape, places []int) error {
	var orphans []error
	for _, key := range zoneUsers {
		list, changed := r.inForce(key), false
		for _, user := range list.items {
			named := user.get("zone")
			if named == nil {
				continue
			}
			was := indexByName(old, named.text)
			if now := slices.Index(places, was); was >= 0 && now >= 0 && next[now].Name != old[was].Name {
				user.set("zone", textValue(next[now].Name))
				changed = true
			} else if indexByName(next, named.text) < 0 {
				orphans = append(orphans, fmt.Errorf("zone %q cannot be deleted, as the %s %q uses it; change that in the config file first",
					named.text, strings.TrimSuffix(key, "s"), cmp.Or(user.get("name"), user.get("model"), named).text))
			}
		}
		if changed {
			r.setList(key, list)
		}
	}
	return errors.Join(orphans...)
}

// update sets the keys in which the shape differs from what it was, and reports whether there were any.
func (s Shape) update(entry *value, was Shape) (changed bool) {
	set := func(key string, same, none bool, item *value) {
		if same {
			return
		}
		if changed = true; none {
			entry.remove(key)
		} else {
			entry.set(key, item)
		}
	}
	point := func(p Point) *value { return listOf(p, numberValue) }
	anchor := func(s Shape) string { return cmp.Or(s.Anchor, string(count.Bottom)) }
	set("name", s.Name == was.Name, s.Name == "", textValue(s.Name))
	set("polygon", samePolygon(s, was), len(s.Polygon) == 0, listOf(s.Polygon, point))
	set("from", slices.Equal(s.From, was.From), len(s.From) == 0, point(s.From))
	set("to", slices.Equal(s.To, was.To), len(s.To) == 0, point(s.To))
	set("classes", slices.Equal(s.Classes, was.Classes), len(s.Classes) == 0, listOf(s.Classes, textValue))
	set("anchor", anchor(s) == anchor(was), anchor(s) == string(count.Bottom), textValue(s.Anchor))
	return changed
}
