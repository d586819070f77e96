package feed

import (
	"bytes"
	"slices"
	"time"

	"gantry/appliance/internal/spool"
	"gantry/pipeline/count"
)

// Kinds lists every kind of event.
func Kinds() []string {
	return []string{
		string(count.LineCrossed), string(count.ZoneEntered), string(count.ZoneLeft), string(count.ZoneDwell),
		string(count.RuleRaised), string(count.RuleCleared), QualityChanged, TotalsReset, Gap,
	}
}

// Filter chooses events. One must meet every field that is set, and any one value of a list.
type Filter struct {
	Cameras, Kinds []string
	// Rules are names of zones, lines or rules.
	Rules []string
	// From is included, and To is not.
	From, To time.Time
	// BlindSpells names cameras whose quality_changed and gap events pass whatever Kinds and Rules say.
	BlindSpells []string
}

// sieve is a Filter for stored JSON, as parsing every event would make a search of a full store take seconds.
// A quote inside a value is escaped, so a member's text cannot be found anywhere but in its place.
type sieve struct {
	cameras, blindSpells []string
	kinds, rules         [][]byte
	// from and to are in timeLayout, which sorts as the times do. Each may be empty.
	from, to []byte
}

var (
	blindKinds = members([]string{QualityChanged, Gap}, "kind")
	timeMember = []byte(`"time":"`)
)

func (f Filter) sieve() *sieve {
	return &sieve{
		cameras: f.Cameras, blindSpells: f.BlindSpells, kinds: members(f.Kinds, "kind"), rules: members(f.Rules, "line", "zone", "rule"),
		from: bound(f.From), to: bound(f.To),
	}
}

func members(values []string, keys ...string) (all [][]byte) {
	for _, value := range values {
		for _, key := range keys {
			all = append(all, slices.Concat(mustJSON(key), []byte(":"), mustJSON(value)))
		}
	}
	return all
}

// bound rounds up to the milliseconds that events have.
func bound(t time.Time) []byte {
	if t.IsZero() {
		return nil
	}
	if t = t.Add(time.Millisecond - 1).UTC(); t.Year() > 9999 {
		return []byte("A") // sorts after every digit
	}
	return t.AppendFormat(nil, timeLayout)
}

func (s *sieve) passes(entry spool.Entry) bool {
	if len(s.cameras) > 0 && !slices.Contains(s.cameras, entry.Camera) || !s.inTime(entry.Body) {
		return false
	}
	return hasAny(entry.Body, s.kinds) && hasAny(entry.Body, s.rules) ||
		slices.Contains(s.blindSpells, entry.Camera) && hasAny(entry.Body, blindKinds)
}

func (s *sieve) inTime(body []byte) bool {
	if s.from == nil && s.to == nil {
		return true
	}
	_, at, _ := bytes.Cut(body, timeMember)
	return bytes.Compare(at, s.from) >= 0 && (s.to == nil || bytes.Compare(at, s.to) < 0)
}

// hasAny is true if nothing is wanted.
func hasAny(body []byte, wanted [][]byte) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(member []byte) bool { return bytes.Contains(body, member) })
}
