package evidence

import (
	"cmp"
	"log/slog"
	"strings"
	"time"

	"gantry/pipeline/count"
)

const (
	// Route is where the Handler belongs.
	Route = "/v1/evidence/"
	// LongestWindow is the most that Before and After may each be.
	LongestWindow = 5 * time.Minute
	// QualityChanged is the one kind of event that has evidence and is no count.Kind.
	QualityChanged = "quality_changed"

	defaultMaxBytes = 2_000_000_000
	defaultMaxAge   = 30 * 24 * time.Hour
	defaultKeepFree = 512_000_000
	defaultWindow   = 5 * time.Second
)

// Config describes the store. Dir is required, and any other zero means the default.
type Config struct {
	// Dir is the store's own folder, which one process uses at a time.
	Dir      string
	MaxBytes int64
	MaxAge   time.Duration
	// KeepFree is the bytes of Dir's disk that evidence leaves to the event store and the system.
	KeepFree int64
	// URL goes before Route in addresses. Without it they are paths.
	URL string
	Log *slog.Logger
}

// CameraConfig says what one camera keeps.
type CameraConfig struct {
	// Events are some of Kinds. Empty means line_crossed and rule_raised.
	Events         []string
	Snapshot, Clip bool
	// Before and After are the least that a clip holds on each side of its event. 0 means 5 s.
	Before, After time.Duration
	// Counting is drawn on annotated snapshots.
	Counting count.Config
}

// Kinds lists the events that can have evidence.
func Kinds() []string {
	return []string{
		string(count.LineCrossed), string(count.ZoneEntered), string(count.ZoneLeft), string(count.ZoneDwell),
		string(count.RuleRaised), string(count.RuleCleared), QualityChanged,
	}
}

func (c *Config) fillDefaults() {
	c.MaxBytes, c.MaxAge = cmp.Or(c.MaxBytes, defaultMaxBytes), cmp.Or(c.MaxAge, defaultMaxAge)
	c.KeepFree = cmp.Or(c.KeepFree, defaultKeepFree)
	c.URL = strings.TrimRight(c.URL, "/")
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
}

func (c *CameraConfig) fillDefaults() {
	if len(c.Events) == 0 {
		c.Events = []string{string(count.LineCrossed), string(count.RuleRaised)}
	}
	c.Before = min(cmp.Or(max(c.Before, 0), defaultWindow), LongestWindow)
	c.After = min(cmp.Or(max(c.After, 0), defaultWindow), LongestWindow)
}
