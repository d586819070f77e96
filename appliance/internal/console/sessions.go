package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gantry/appliance/internal/access"
)

const (
	// maxSessions is for each token, so that one token's logins cannot push out another's.
	maxSessions = 64
	// A page that is showing uses its session every second. These are how long one outlasts its last use.
	viewerIdle        = 30 * 24 * time.Hour
	administratorIdle = 12 * time.Hour
	// saveUseEvery is how far the file may lag behind the sessions' use, which spares the flash.
	saveUseEvery = time.Hour
)

type hash = [sha256.Size]byte

// session is one browser's login.
type session struct {
	// secret is the hash of the cookie's value.
	secret, token hash
	idle          time.Duration
	used          time.Time
	// lasts ends with the session or its token.
	lasts context.Context
	end   context.CancelFunc
}

func (s *session) over() bool { return s.lasts.Err() != nil || time.Since(s.used) > s.idle }

// Sessions are the browsers that have logged in. They are kept on disk, so that a wall display outlasts a restart of the box.
type Sessions struct {
	guard      *access.Guard
	node, path string
	log        *slog.Logger

	mu    sync.Mutex
	open  []*session
	saved time.Time
}

// OpenSessions reads the sessions that the folder holds, and has the guard let them in. node tells this box's cookie from
// that of another behind the same proxy.
func OpenSessions(guard *access.Guard, node, dir string, log *slog.Logger) *Sessions {
	s := &Sessions{guard: guard, node: node, path: sessionsPath(dir), log: log, saved: time.Now()}
	if err := s.load(); err != nil {
		log.Warn("cannot read the console's sessions, so browsers must log in again", "err", err)
	}
	guard.UseSessions(s.ofRequest)
	return s
}

// add does nothing if the token has gone. The caller holds mu.
func (s *Sessions) add(added session) {
	if life, known := s.guard.TokenLife(added.token); known {
		added.lasts, added.end = context.WithCancel(life)
		s.open = append(s.open, &added)
	}
}

// begin returns the cookie's value. Past maxSessions, it ends the token's session that has been unused longest.
func (s *Sessions) begin(token hash, idle time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(s.open), func(other *session) bool { return other.token != token || other.over() })
	if len(own) >= maxSessions {
		slices.MinFunc(own, func(a, b *session) int { return a.used.Compare(b.used) }).end()
		s.log.Warn("a token has too many console sessions, so its least used one has ended", "limit", maxSessions)
	}
	secret := rand.Text()
	s.add(session{secret: sha256.Sum256([]byte(secret)), token: token, idle: idle, used: time.Now()})
	s.save()
	return secret
}

// use returns nil if there is no such session.
func (s *Sessions) use(secret string) *session {
	wanted := sha256.Sum256([]byte(secret))
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.open, func(candidate *session) bool { return candidate.secret == wanted })
	if i < 0 || s.open[i].over() {
		return nil
	}
	found := s.open[i]
	found.used = time.Now()
	if time.Since(s.saved) >= saveUseEvery {
		s.save()
	}
	return found
}

// Sweep takes the sessions that are over off the disk, so that a revoked token which comes back does not bring them along.
func (s *Sessions) Sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.open, (*session).over) {
		s.save()
	}
}

// save drops the sessions that are over. The caller holds mu.
func (s *Sessions) save() {
	s.open = slices.DeleteFunc(s.open, func(candidate *session) bool {
		if candidate.over() {
			candidate.end()
		}
		return candidate.lasts.Err() != nil
	})
	s.saved = time.Now()
	if err := s.write(); err != nil {
		s.log.Warn("cannot save the console's sessions, so browsers must log in again after a restart", "err", err)
	}
}
