// Package access decides who may use the HTTP, gRPC and metrics ports, and keeps the record of what administrators did.
package access

import (
	"context"
	"crypto/sha256"
	"fmt"
)

// Role is what a token may do, or what a call needs. Each role includes those before it.
type Role int

// The roles. None is a caller without a token, and a call that needs none.
const (
	None Role = iota
	View
	Administer
)

// MinTokenLength is the fewest characters that a token in a config may have.
const MinTokenLength = 16

// String gives the config's word for the role.
func (r Role) String() string {
	switch r {
	case None:
		return "none"
	case View:
		return "view"
	case Administer:
		return "administer"
	}
	return fmt.Sprintf("role %d", int(r))
}

// Token is one client's secret, of which only the hash is kept.
type Token struct {
	Name   string
	Role   Role
	SHA256 [sha256.Size]byte
}

// TLS names the PEM files. The zero value is off. With ClientCAFile, every client must show a certificate that it signed.
type TLS struct{ CertFile, KeyFile, ClientCAFile string }

// Config is who may come in. Without tokens, anyone who reaches a port may do anything.
type Config struct {
	// Open says that addresses beyond loopback are meant to need no token.
	Open   bool
	Tokens []Token
	TLS    TLS
	// Hosts are the names by which browsers may reach a box without tokens, beyond those that it knows of itself.
	Hosts []string
}

// Caller is the token of the request that ctx belongs to. Where no tokens are asked for, it is nameless and administers.
// A request that showed no token, or did not pass a guard, has the role None.
func Caller(ctx context.Context) (name string, role Role) {
	if c, found := ctx.Value(callKey{}).(*call); found {
		return c.caller.Name, c.caller.Role
	}
	return "", None
}
