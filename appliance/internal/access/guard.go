package access

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

// Guard applies a Config to connections and calls. A nil Guard lets everyone in, and logs nothing.
type Guard struct {
	log         *slog.Logger
	record      *record
	policy      atomic.Pointer[policy]
	sessions    atomic.Pointer[Sessions]
	connections connections

	updating sync.Mutex // one Update or renewal at a time
}

// policy is a Config at work. It is replaced whole, never changed.
type policy struct {
	open   bool
	grants []grant
	names  names
	// anyone is the grant of every caller while there are no tokens.
	anyone grant
	// certificates is nil without TLS.
	certificates *certificates
}

// grant is a token for as long as the config has it.
type grant struct {
	Token
	valid  context.Context
	revoke context.CancelFunc
}

func newGrant(token Token) grant {
	valid, revoke := context.WithCancel(context.Background())
	return grant{token, valid, revoke}
}

// NewGuard reads the certificates. It starts nothing: see Watch.
func NewGuard(config Config, log *slog.Logger) (*Guard, error) {
	log = cmp.Or(log, slog.Default())
	g := &Guard{log: log, record: newRecord(log)}
	g.policy.Store(&policy{anyone: newGrant(Token{Role: Administer})})
	if err := g.Update(config); err != nil {
		return nil, err
	}
	return g, nil
}

// Update applies all of a new config, or none of it. It ends the calls of tokens that are gone or demoted,
// and every connection if TLS is switched or the clients' authority is another.
func (g *Guard) Update(config Config) error {
	if err := checkTokens(config.Tokens); err != nil {
		return err
	}
	g.updating.Lock()
	defer g.updating.Unlock()
	loaded, err := config.TLS.load()
	if err != nil {
		return err
	}
	old := g.policy.Load()
	next := &policy{open: config.Open, names: ownNames(config), anyone: old.anyone, certificates: loaded}
	if len(config.Tokens) > 0 || old.open && !config.Open {
		next.anyone = newGrant(old.anyone.Token)
		defer old.anyone.revoke()
	}
	kept := map[context.Context]bool{}
	for _, token := range config.Tokens {
		current, found := old.find(token.SHA256)
		if !found || token.Role < current.Role {
			current = newGrant(token)
		}
		current.Token, kept[current.valid] = token, true
		next.grants = append(next.grants, current)
	}
	g.install(next)
	for _, previous := range old.grants {
		if !kept[previous.valid] {
			previous.revoke()
		}
	}
	return nil
}

func (g *Guard) install(next *policy) {
	if old := g.policy.Swap(next); !old.certificates.admitsSameClients(next.certificates) {
		g.connections.close(func(string) bool { return true })
	}
	g.warnOfExpiry(next.certificates)
}

func checkTokens(tokens []Token) error {
	for i, token := range tokens {
		if token.Role != View && token.Role != Administer {
			return fmt.Errorf("server.tokens: %q has no role; give it view or administer", token.Name)
		}
		for _, earlier := range tokens[:i] {
			if earlier.SHA256 == token.SHA256 {
				return fmt.Errorf("server.tokens: %q and %q are the same token; make one for each with `gantry token`", earlier.Name, token.Name)
			}
		}
	}
	return nil
}

// find compares with every token, so the time that it takes tells nothing of them.
func (p *policy) find(hash [32]byte) (match grant, found bool) {
	for _, candidate := range p.grants {
		if subtle.ConstantTimeCompare(candidate.SHA256[:], hash[:]) == 1 {
			match, found = candidate, true
		}
	}
	return match, found
}

// UsesTLS reports whether new connections get TLS.
func (g *Guard) UsesTLS() bool { return g != nil && g.policy.Load().certificates != nil }

// Exposure is what to warn of for a port that the network can reach, or empty.
func (g *Guard) Exposure() string {
	p := &policy{}
	if g != nil {
		p = g.policy.Load()
	}
	switch {
	case len(p.grants) > 0 && p.certificates == nil:
		return "tokens cross the network unencrypted on this port; set server.tls"
	case len(p.grants) == 0 && (p.certificates == nil || p.certificates.config.ClientCAs == nil):
		return "this port is open to the network, and asks for no login"
	}
	return ""
}
