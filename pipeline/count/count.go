// Package count describes a camera's zones, lines, masks and rules, and the states and events that come of them.
package count

import "time"

// Anchor names the point of a box that stands for the object's position.
type Anchor string

// The anchors. An empty one means Bottom.
const (
	Bottom Anchor = "bottom" // the middle of the bottom edge
	Center Anchor = "center"
)

// Filter chooses the objects that a zone or a line counts.
type Filter struct {
	// Classes are labels. Empty means the camera's.
	Classes []string
	// Confidence is the score that an object must exceed to be taken up. It may be under the camera's, which 0 means.
	Confidence float32
	// MinSize and MaxSize bound a box's area, as a fraction of the picture. 0 sets no bound.
	MinSize, MaxSize float64
	Anchor           Anchor
}

// Zone is an area whose objects are counted.
type Zone struct {
	Name    string
	Polygon Polygon
	Filter
	// OnDelay is how long the zone must hold something before it is occupied, and OffDelay nothing before it is not.
	OnDelay, OffDelay time.Duration
	// Dwell is how long an object stays before its ZoneDwell event. 0 means no such event.
	Dwell time.Duration
}

// Line is a segment whose crossings are counted. Facing from From to To, one from left to right is In.
type Line struct {
	Name     string
	From, To Point
	Filter
}

// Mask is an area whose boxes are ignored.
type Mask struct {
	Polygon Polygon
	// Classes are labels. Empty means all.
	Classes []string
	Anchor  Anchor
}

// Rule is a condition with a boolean state. It has either Class and Without, or Together.
type Rule struct {
	// Zone names the zone to which the rule is confined. Empty means the whole picture.
	Name, Zone string
	// Class and Without hold for an object of the first label with none of the second on it.
	Class, Without string
	// Together holds while there is an object of each label, or two if they are the same.
	Together [2]string
	// OnDelay is how long the condition must hold before the rule is raised, and OffDelay be over before it is cleared.
	OnDelay, OffDelay time.Duration
}

// Config is all that one camera counts.
type Config struct {
	// MinSize and MaxSize bound the area of any box, as a fraction of the picture. 0 sets no bound.
	MinSize, MaxSize float64
	Masks            []Mask
	Zones            []Zone
	Lines            []Line
	Rules            []Rule
}

// ZoneState is what a zone holds.
type ZoneState struct {
	Count    int
	Occupied bool
	// ByLabel has every label of the zone, zeros included. It is shared: do not change it.
	ByLabel map[string]int
}

// Kind is the published name of a kind of Event.
type Kind string

// The kinds of Event.
const (
	LineCrossed Kind = "line_crossed"
	ZoneEntered Kind = "zone_entered"
	ZoneLeft    Kind = "zone_left"
	ZoneDwell   Kind = "zone_dwell"
	RuleRaised  Kind = "rule_raised"
	RuleCleared Kind = "rule_cleared"
)

// The directions of a crossing.
const (
	In  = "in"
	Out = "out"
)

// Event is one thing that happened. Fields that its Kind lacks are zero.
type Event struct {
	Kind Kind
	// Zone is also set for a rule that has one.
	Line, Direction, Zone, Rule string
	// Label, Track and Box are the object's; for RuleRaised, those of one that raised it. RuleCleared has none.
	Label string
	Track uint64
	// Box is x1, y1, x2, y2 in pixels, where the object was last seen.
	Box [4]float32
	// Dwell is how long the object has been in the zone, for ZoneDwell and ZoneLeft.
	Dwell time.Duration
}
