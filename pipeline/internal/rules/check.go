package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gantry/internal/spelling"
	"gantry/pipeline/count"
)

// checker gathers the faults of a config.
type checker struct {
	labels []string
	names  map[string][]string // by kind of part
	place  string
	faults []error
}

func check(config count.Config, labels []Label) error {
	c := checker{names: map[string][]string{}}
	for _, label := range labels {
		c.labels = append(c.labels, label.Name)
	}
	c.filter(count.Filter{MinSize: config.MinSize, MaxSize: config.MaxSize})
	for i, m := range config.Masks {
		c.place = fmt.Sprintf("masks[%d]: ", i)
		c.note(m.Polygon.Check())
		c.filter(count.Filter{Anchor: m.Anchor}) // a class that the camera does not report is masked already
	}
	for _, z := range config.Zones {
		c.begin("zone", z.Name)
		c.note(z.Polygon.Check())
		c.filter(z.Filter)
		c.times(z.OnDelay, z.OffDelay, z.Dwell)
	}
	for _, l := range config.Lines {
		c.begin("line", l.Name)
		c.note(l.Check())
		c.filter(l.Filter)
	}
	for _, r := range config.Rules {
		c.begin("rule", r.Name)
		c.rule(r)
	}
	return errors.Join(c.faults...)
}

func (c *checker) note(err error) {
	if err != nil {
		c.faults = append(c.faults, fmt.Errorf("%s%w", c.place, err))
	}
}

func (c *checker) begin(kind, name string) {
	c.place = fmt.Sprintf("%s %q: ", kind, name)
	if name == "" || slices.Contains(c.names[kind], name) {
		c.note(fmt.Errorf("give each %s a name of its own", kind))
	}
	c.names[kind] = append(c.names[kind], name)
}

func (c *checker) filter(f count.Filter) {
	c.classes(f.Classes...)
	c.fraction("confidence", float64(f.Confidence))
	c.fraction("min_size", f.MinSize)
	c.fraction("max_size", f.MaxSize)
	if f.MaxSize > 0 && f.MinSize > f.MaxSize {
		c.note(fmt.Errorf("min_size %g is over max_size %g, which no box can meet", f.MinSize, f.MaxSize))
	}
	if f.Anchor != "" && f.Anchor != count.Bottom && f.Anchor != count.Center {
		c.note(fmt.Errorf("anchor is %q; use bottom or center", f.Anchor))
	}
}

func (c *checker) fraction(key string, value float64) {
	if within := value >= 0 && value <= 1; !within {
		c.note(fmt.Errorf("%s is %g; use a number from 0 to 1", key, value))
	}
}

func (c *checker) times(times ...time.Duration) {
	if slices.Min(times) < 0 {
		c.note(errors.New("a time is negative; use 0 for none"))
	}
}

func (c *checker) classes(labels ...string) {
	for _, label := range labels {
		if !slices.Contains(c.labels, label) {
			c.note(fmt.Errorf("the camera does not report %q; %s", label, spelling.Advice(label, c.labels, "camera's classes")))
		}
	}
}

func (c *checker) rule(r count.Rule) {
	c.times(r.OnDelay, r.OffDelay)
	if r.Zone != "" && !slices.Contains(c.names["zone"], r.Zone) {
		c.note(fmt.Errorf("the camera has no zone %q; add it, or leave it out for the whole picture", r.Zone))
	}
	switch without, together := r.Class != "" || r.Without != "", r.Together != [2]string{}; {
	case without == together:
		c.note(errors.New("give either class and without, or together"))
	case together:
		c.classes(r.Together[:]...)
	case r.Class == r.Without:
		c.note(fmt.Errorf("class and without are both %q; name two classes", r.Class))
	default:
		c.classes(r.Class, r.Without)
	}
}
