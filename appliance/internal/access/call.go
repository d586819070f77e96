package access

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
)

// maxActBytes keeps a path that a client made up from filling the log.
const maxActBytes = 200

// refusal is why a call may not go ahead.
type refusal struct {
	// reason is the label in metrics.
	reason string
	// forbidden says that logging in again would not help: a 403, not a 401.
	forbidden bool
	text      string
}

func (r *refusal) Error() string { return r.text }

var (
	errNoToken = &refusal{reason: "no_token",
		text: "this server needs a token; send the header 'Authorization: Bearer TOKEN'. A token in the URL is not read"}
	errMalformed = &refusal{reason: "malformed",
		text: "the Authorization header holds no token; send it once, as 'Bearer TOKEN', or as a Basic login with the token as the password"}
	errUnknownToken = &refusal{reason: "unknown_token",
		text: "this token is not in server.tokens; send the token itself, not its sha256, or make one with `gantry token` and reload"}
	errRevoked = &refusal{reason: "revoked",
		text: "a reload has changed server.tokens, and this caller may not go on; connect again with a current token"}
	errNotOpen = &refusal{reason: "not_open", forbidden: true,
		text: "this server answers only on loopback; set server.tokens or server.open in its config"}
)

// call is a request of either protocol, as far as the guard reads it.
type call struct {
	server, act, address string
	local                net.Addr
	needs                Role
	authorization        []string
	session              *Session

	caller grant
	// subject is what the act concerns, where its name does not say.
	subject atomic.Pointer[string]
}

type callKey struct{}

// SetSubject adds the name of a model or region to the log's line about the call that ctx belongs to.
func SetSubject(ctx context.Context, name string) {
	if c, found := ctx.Value(callKey{}).(*call); found {
		c.subject.Store(&name)
	}
}

// admit sets the call's caller. A call that needs no token is never refused, whatever it shows.
func (g *Guard) admit(c *call) *refusal {
	if c.needs != None && c.needs != View {
		c.needs = Administer
	}
	var refused *refusal
	switch c.caller, refused = g.policy.Load().identify(c); {
	case c.needs == None:
		return nil
	case refused == nil && c.caller.Role < c.needs:
		refused = &refusal{reason: "role", forbidden: true,
			text: fmt.Sprintf("the token %q may only view and infer; this call needs a token with the role administer", c.caller.Name)}
	}
	return refused
}

func (p *policy) identify(c *call) (grant, *refusal) {
	if len(p.grants) == 0 {
		// The config refuses such an address too. This covers the moment in a reload when the tokens are gone and the port has not yet moved.
		if local, ok := c.local.(*net.TCPAddr); ok && !local.IP.IsLoopback() && !p.open {
			return grant{}, errNotOpen
		}
		return p.anyone, nil
	}
	var hash *[sha256.Size]byte
	if c.session != nil {
		hash = &c.session.Token
	}
	if len(c.authorization) > 0 {
		secret := secretOf(c.authorization[0])
		if secret == "" || len(c.authorization) > 1 {
			return grant{}, errMalformed
		}
		hash = new(sha256.Sum256([]byte(secret)))
	}
	if hash == nil {
		return grant{}, errNoToken
	}
	if caller, found := p.find(*hash); found {
		return caller, nil
	}
	return grant{}, errUnknownToken
}

func splitScheme(authorization string) (scheme, value string) {
	scheme, value, _ = strings.Cut(strings.TrimSpace(authorization), " ")
	return strings.ToLower(scheme), strings.TrimSpace(value)
}

func secretOf(authorization string) string {
	switch scheme, value := splitScheme(authorization); scheme {
	case "bearer":
		return value
	case "basic":
		if login, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "=")); err == nil {
			_, password, _ := strings.Cut(string(login), ":")
			return strings.TrimSpace(password)
		}
	}
	return ""
}

// onRevocation runs end if the caller loses its token before stop is called.
func (g *Guard) onRevocation(c *call, end func()) (stop func() bool) {
	if c.needs == None {
		return func() bool { return false }
	}
	return context.AfterFunc(c.caller.valid, func() {
		g.record.refusal(c, errRevoked)
		end()
	})
}

func clip(text string) string {
	if len(text) > maxActBytes {
		return strings.ToValidUTF8(text[:maxActBytes], "") + "..."
	}
	return text
}
