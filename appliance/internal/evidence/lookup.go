package evidence

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"
)

// Gone reports whether the Handler would answer 404 for an address that an event holds. A file yet to be made is not gone.
func (s *Store) Gone(address string) bool {
	at := strings.LastIndex(address, Route)
	if at < 0 {
		return true
	}
	name, err := url.PathUnescape(address[at+len(Route):])
	stamp, ours := stampOf(name)
	if err != nil || !ours {
		return true
	}
	if s.shelf.pending(name) != nil {
		return false
	}
	f, err := s.shelf.open(name, stamp)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// SnapshotKinds lists the kinds of event that get a snapshot. The config may be nil.
func (c *CameraConfig) SnapshotKinds() []string {
	if c == nil || !c.Snapshot {
		return []string{}
	}
	filled := *c
	filled.fillDefaults()
	return filled.Events
}
