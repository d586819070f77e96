package sparkplug

import (
	"maps"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/feed"
)

// A change of config brings no NBIRTH, since every device would have to be born again with it. So the node's copies of
// a new camera's or line's tags wait for the next one, and those that have gone are null until then.

// removeDevices ends those whose cameras have left the config.
func (s *session) removeDevices(cameras []*feed.Camera) error {
	var kept []*device
	for _, d := range s.devices {
		if slices.ContainsFunc(cameras, func(camera *feed.Camera) bool { return camera.Name == d.name() }) {
			kept = append(kept, d)
			continue
		}
		if err := s.bury(d); err != nil {
			return err
		}
		if err := s.replaceCopies(d, nil); err != nil {
			return err
		}
	}
	s.devices = kept
	s.listControls()
	s.warnOfTwins()
	return nil
}

// replaceDevice bears a device with the view's tags, after the death of the old one, which is nil for a new camera.
func (s *session) replaceDevice(old *device, view feed.View) error {
	d := &device{names: newCameraNames(view.Camera.Name)}
	metrics, onNode := d.see(view)
	if old == nil {
		s.devices = append(s.devices, d)
	} else {
		if err := s.bury(old); err != nil {
			return err
		}
		s.devices[slices.Index(s.devices, old)] = d
	}
	s.listControls()
	if err := s.bear(d, metrics); err != nil {
		return err
	}
	return s.replaceCopies(d, onNode)
}

// replaceCopies gives the node's copies of a camera's tags these values, and null to the rest.
func (s *session) replaceCopies(d *device, copies []metric) error {
	for _, name := range slices.Sorted(maps.Keys(s.own.sent)) {
		if strings.HasPrefix(name, d.names.folder) && !slices.ContainsFunc(copies, func(m metric) bool { return m.name == name }) {
			gone := s.own.sent[name]
			gone.value, gone.quality = nil, qualityBad
			copies = append(copies, gone)
		}
	}
	return s.sendData("", s.own.changes(copies, time.Now(), false))
}

// listControls tells the receiving path what may be written.
func (s *session) listControls() {
	writable := make(map[string]*feed.Camera, len(s.devices))
	for _, d := range s.devices {
		writable[d.name()] = d.view.Camera
	}
	s.writable.Store(&writable)
}

func (n *Node) warnOfTwins() {
	twins := caseTwins(n.feed.Cameras())
	for _, pair := range twins {
		if !slices.Contains(n.twins, pair) {
			n.log.Warn("two names differ only by case, and some hosts will merge them; rename one", "first", pair[0], "second", pair[1])
		}
	}
	n.twins = twins
}
