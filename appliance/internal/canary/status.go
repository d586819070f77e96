package canary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Status is one version that is held back, or whose trial this process has seen. Its JSON is public.
type Status struct {
	Model   string `json:"model"`
	Version int64  `json:"version"`
	// Serving is the version that serves now, or 0 if none does.
	Serving int64 `json:"serving_version"`
	Outcome
	// Trial is nil unless this is the model's latest in this process.
	Trial *Figures `json:"trial,omitempty"`
}

// Figures are a trial's. Answered and Failed include the shadow's pictures.
type Figures struct {
	Plan      Plan                  `json:"plan"`
	Answered  uint64                `json:"answered"`
	Failed    uint64                `json:"failed"`
	LastError string                `json:"last_error,omitempty"`
	Latency   map[string]Comparison `json:"latency"`
	Shadow    *ShadowFigures        `json:"shadow,omitempty"`
}

// Comparison is the two versions on one kind of work.
type Comparison struct {
	Canary Latency `json:"canary"`
	Stable Latency `json:"stable"`
}

// Latency is over the latest samples.
type Latency struct {
	Samples int     `json:"samples"`
	P50MS   float64 `json:"p50_ms"`
	P95MS   float64 `json:"p95_ms"`
}

// ShadowFigures count pictures, and the objects in those that were compared.
type ShadowFigures struct {
	Compared      uint64 `json:"compared"`
	Dropped       uint64 `json:"dropped"`
	SameCounts    uint64 `json:"same_counts"`
	StableObjects uint64 `json:"stable_objects"`
	CanaryObjects uint64 `json:"canary_objects"`
	Matched       uint64 `json:"matched_objects"`
	// Agreement is the fraction of both versions' objects that the other found too. It is nil while there are none.
	Agreement *float64 `json:"agreement"`
}

// Statuses reads no disk, so a version that was just added may be missing. It is never nil.
func (m *Manager) Statuses() []Status {
	statuses := []Status{}
	if m == nil {
		return statuses
	}
	m.mu.Lock()
	held, last := m.held, maps.Clone(m.last)
	m.mu.Unlock()
	for _, h := range held {
		t := last[h.Name]
		if t == nil || t.Held != h.Held {
			statuses = append(statuses, m.statusOf(h))
		} else if isClosed(t.settled) && h.Time.IsZero() && t.outcome().State != Held { // removed, and added anew
			statuses = append(statuses, m.statusOf(h))
			delete(last, h.Name)
		}
	}
	for _, t := range last {
		there := slices.ContainsFunc(held, func(h heldVersion) bool { return h.Held == t.Held })
		if status := t.status(); there || status.State == Promoted || !isClosed(t.settled) {
			statuses = append(statuses, status)
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.Version, b.Version)) })
	return statuses
}

// FreshStatuses first searches the repository.
func (m *Manager) FreshStatuses() []Status {
	if m != nil {
		m.list()
	}
	return m.Statuses()
}

func (m *Manager) statusOf(h heldVersion) Status {
	status := Status{Model: h.Name, Version: h.Version, Outcome: h.Outcome}
	if model, err := m.repo.Model(h.Name, 0); err == nil {
		status.Serving = model.Version()
	}
	return status
}

func (t *trial) status() Status {
	status := t.manager.statusOf(heldVersion{Held: t.Held})
	t.mu.Lock()
	defer t.mu.Unlock()
	if status.Outcome = t.state; !isClosed(t.ready) {
		return status
	}
	f := &Figures{Plan: t.plan, Answered: t.score.answered, Failed: t.score.failed, LastError: t.score.lastError, Latency: map[string]Comparison{}}
	for name, l := range t.score.lanes {
		f.Latency[name] = Comparison{latencyOf(l.canary.values), latencyOf(l.stable.values)}
	}
	if s := &t.shadow; len(t.plan.Shadow) > 0 {
		f.Shadow = &ShadowFigures{s.compared, s.dropped, s.sameCounts, s.stableObjects, s.canaryObjects, s.matched, nil}
		if objects := s.stableObjects + s.canaryObjects; objects > 0 {
			agreement := 2 * float64(s.matched) / float64(objects)
			f.Shadow.Agreement = &agreement
		}
	}
	status.Trial = f
	return status
}

// Summary is one line. Its reason may hold any text.
func (s Status) Summary() string {
	text := fmt.Sprintf("%s version %d: ", s.Model, s.Version)
	switch s.State {
	case Promoted:
		return text + "promoted"
	case RolledBack:
		text += fmt.Sprintf("ROLLED BACK (%s)", s.Cause)
	case Held:
		text += "held back"
	default:
		text += s.State
	}
	if s.Serving != 0 {
		text += fmt.Sprintf(", version %d serves", s.Serving)
	}
	if s.Reason != "" && s.Cause != causeCommand {
		text += ": " + s.Reason
	}
	return text
}

// Details are the lines that follow the Summary.
func (s Status) Details() (lines []string) {
	f := s.Trial
	if f == nil {
		return nil
	}
	work := fmt.Sprintf("%g%% of requests", f.Plan.share())
	if len(f.Plan.Shadow) > 0 {
		work += ", and the shadow of " + strings.Join(f.Plan.Shadow, ", ")
	}
	lines = append(lines, fmt.Sprintf("%s: %d answered, %d failed", work, f.Answered, f.Failed))
	if f.LastError != "" && s.Cause != causeErrors {
		lines = append(lines, "last error: "+f.LastError)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Latency)) {
		lines = append(lines, fmt.Sprintf("%s: canary %s; stable %s", name, f.Latency[name].Canary, f.Latency[name].Stable))
	}
	if shadow := f.Shadow; shadow != nil {
		line := fmt.Sprintf("%d pictures compared, %d with the same counts, %d dropped", shadow.Compared, shadow.SameCounts, shadow.Dropped)
		if shadow.Agreement != nil {
			line += fmt.Sprintf("; agreement %.1f%%, on %d objects against %d", 100**shadow.Agreement, shadow.CanaryObjects, shadow.StableObjects)
		}
		lines = append(lines, line)
	}
	return lines
}

func (l Latency) String() string {
	if l.Samples == 0 {
		return "no samples"
	}
	return fmt.Sprintf("p50 %.1f ms, p95 %.1f ms", l.P50MS, l.P95MS)
}
