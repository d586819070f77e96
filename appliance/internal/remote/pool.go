package remote

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"gantry/appliance/internal/v2client"
)

const (
	// failuresInARow is how many refusals make a server rest. One that is broken rests at once.
	failuresInARow = 3
	longestRest    = time.Minute
)

// verdict is what a request says of its server.
type verdict int

const (
	served    verdict = iota
	mistaken          // the caller's mistake
	abandoned         // the caller left
	failed            // the server was busy, or the model failed
	broken            // no answer, or one that shows the server to be set up wrongly
)

// health is a server's standing. The pool's lock guards it.
type health struct {
	inFlight int
	// down is why the last check failed, or nil.
	down error
	// A server that passes its checks but fails requests rests, each time for twice as long. It is then on
	// probation, with one request at a time, until one succeeds.
	suspect    error
	rest       time.Duration
	restUntil  time.Time
	failures   int // since the last success
	lastServed time.Time
	verdicts   [broken + 1]uint64
}

// why is nil for a server in use.
func (h *health) why(now time.Time) error {
	if h.down == nil && now.Before(h.restUntil) {
		return h.suspect
	}
	return h.down
}

func (h *health) available(now time.Time) bool {
	return h.why(now) == nil && (h.suspect == nil || h.inFlight == 0)
}

// pool chooses among a model's servers.
type pool struct {
	servers  []*server
	interval time.Duration // between checks

	mu   sync.Mutex
	next int // where the search starts, so that equals take turns
}

// take returns the available server with the fewest requests in flight, leaving out those tried, or nil.
func (p *pool) take(tried map[*server]error, orResting bool) *server {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, best := time.Now(), -1
	for i := range p.servers {
		at := (p.next + i) % len(p.servers)
		s := p.servers[at]
		if tried[s] != nil || s.down != nil || !orResting && !s.available(now) {
			continue
		}
		if best < 0 || s.betterThan(&p.servers[best].health, now) {
			best = at
		}
	}
	if best < 0 {
		return nil
	}
	p.next = best + 1
	p.servers[best].inFlight++
	return p.servers[best]
}

func (h *health) betterThan(other *health, now time.Time) bool {
	if h.available(now) != other.available(now) {
		return h.available(now)
	}
	return h.inFlight < other.inFlight
}

// insist takes a server whatever its standing: one that is shutting down still finishes its sequences.
func (p *pool) insist(s *server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.inFlight++
}

// change is news of a server: that it is out and why, or that it is back.
type change struct {
	out  error
	back bool
}

// give ends what take began.
func (p *pool) give(s *server, v verdict, err error, began time.Time) change {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	s.inFlight--
	s.verdicts[v]++
	if v == served {
		back := s.suspect != nil && s.down == nil
		s.pardon()
		s.lastServed = now
		return change{back: back}
	}
	if v < failed {
		return change{}
	}
	if located, ok := errors.AsType[*serverError](err); ok {
		err = located.err
	}
	s.failures++
	// One request too many, or too slow, says nothing against a server that is answering others.
	working := s.lastServed.After(began) || v == failed && (s.failures < failuresInARow || now.Sub(s.lastServed) < p.interval)
	if working || now.Before(s.restUntil) {
		return change{}
	}
	if s.rest = min(max(2*s.rest, p.interval), longestRest); isLoop(err) {
		s.rest = longestRest
	}
	s.suspect, s.restUntil = err, now.Add(s.rest)
	return change{out: err}
}

func (h *health) pardon() { h.suspect, h.rest, h.restUntil, h.failures = nil, 0, time.Time{}, 0 }

// checked enters the result of a check, and reports whether the server has also served nothing since that began.
func (p *pool) checked(s *server, err error, began time.Time) (_ change, idle bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle = !s.lastServed.After(began); errors.Is(err, errSilent) && !idle {
		return change{}, false // it is only busy
	}
	back := s.down != nil && err == nil
	if s.down = err; back { // what it failed before is explained by its having been down
		s.pardon()
	}
	return change{out: err, back: back}, idle
}

// explain says of each server why it did not answer.
func (p *pool) explain(failures map[*server]error) string {
	var reasons []string
	for i, s := range p.states() {
		if err := failures[p.servers[i]]; err != nil {
			reasons = append(reasons, err.Error())
		} else if s.why != nil {
			reasons = append(reasons, fmt.Sprintf("server %s: %v", s.address, s.why))
		} else {
			reasons = append(reasons, fmt.Sprintf("server %s: on trial after a failure", s.address))
		}
	}
	return strings.Join(reasons, "; ")
}

// state is a server at one moment.
type state struct {
	address  v2client.Address
	why      error
	inFlight int
	verdicts [broken + 1]uint64
}

func (p *pool) states() []state {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, states := time.Now(), make([]state, len(p.servers))
	for i, s := range p.servers {
		states[i] = state{s.address, s.why(now), s.inFlight, s.verdicts}
	}
	return states
}

func (p *pool) close() {
	for _, s := range p.servers {
		s.link.Load().close()
	}
}
