package feed

import (
	"log/slog"
	"slices"
	"time"
)

const (
	// NoAddress is the ModbusAddress of whatever has none.
	NoAddress = -1
	// DefaultMaxBytes is the size cap of a Config that gives none.
	DefaultMaxBytes = 256 << 20
	// MinBytes is the smallest cap that the file can keep to. A smaller one is raised to it.
	MinBytes = 256 << 10
)

// Config says what a Feed holds, and where.
type Config struct {
	Dir      string
	MaxBytes int64
	Shifts   Shifts
	Cameras  []Camera
	// Readers names the outputs that are owed every event, such as "mqtt" and "sparkplug".
	Readers []string
	// AcceptView carries out the accept_view command. It may be nil.
	AcceptView func(camera string)
	// QualityEvidence is asked for each quality_changed event, but never during Open. It may be nil, and must not block.
	QualityEvidence func(camera string, at time.Time) Evidence
	Log             *slog.Logger
}

// Camera lists what a camera reports. Labels are in config order.
type Camera struct {
	Name, Title         string
	Labels              []string
	Zones, Lines, Rules []Part
	Classifiers         []Part
	ModbusAddress       int
	// LabelsFromModel is set when no classes in the config chose the Labels, so that another model would change them.
	LabelsFromModel bool
}

// SameTags reports whether two configs of a camera give the same tags, so that a state of one is a state of the other.
func (c *Camera) SameTags(other *Camera) bool {
	same := func(a, b []Part) bool {
		return slices.EqualFunc(a, b, func(a, b Part) bool { return a.Name == b.Name && slices.Equal(a.Labels, b.Labels) })
	}
	return c == other || slices.Equal(c.Labels, other.Labels) &&
		same(c.Zones, other.Zones) && same(c.Lines, other.Lines) && same(c.Rules, other.Rules) && same(c.Classifiers, other.Classifiers)
}

// Part is a zone, a line, a rule or a classifier.
type Part struct {
	Name          string
	Labels        []string
	ModbusAddress int
	// LabelsFromModel is as for a Camera.
	LabelsFromModel bool
}

// Shifts says when every line's since_reset is cleared.
type Shifts struct {
	// Times are readings of the local clock, as the time since 00:00.
	Times []time.Duration
	// Location is nil for the box's own zone.
	Location *time.Location
}
