// Package login answers Basic and Digest challenges, for HTTP and RTSP alike.
package login

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"github.com/icholy/digest"

	"gantry/capture"
)

// maxRenewals bounds the new nonces taken in a row from a camera that accepts none of them.
const maxRenewals = 2

// Login is the state of one visit to a camera. It sends nothing until asked, so a password never travels in clear
// to a camera that offers Digest, and it offers a wrong password only once. It is not safe for concurrent use.
type Login struct {
	user      *url.Userinfo
	challenge *challenge
	count     int  // requests made with this nonce
	expirable bool // a refusal may be about the nonce rather than the password
	renewals  int
}

// New returns the login of a user, who may be nil.
func New(user *url.Userinfo) *Login { return &Login{user: user} }

// Challenged takes the WWW-Authenticate headers of a 401. It returns nil if the request is worth sending again.
func (l *Login) Challenged(headers []string) error {
	if l.user == nil {
		return fmt.Errorf("%w: the camera wants a login; give its username and password", capture.ErrLoginRefused)
	}
	next, err := choose(headers)
	if l.challenge != nil {
		renewed := err == nil && (next.stale() || l.expirable && !next.same(l.challenge))
		if l.renewals++; !renewed || l.renewals > maxRenewals {
			return fmt.Errorf("%w: the camera does not accept this username and password; check both, and that the account is not locked",
				capture.ErrLoginRefused)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", capture.ErrLoginRefused, err)
	}
	l.challenge, l.count, l.expirable = next, 0, false
	return nil
}

// Accepted notes that a request got past the login.
func (l *Login) Accepted() { l.expirable, l.renewals = l.challenge != nil, 0 }

// Reconnected notes a new connection, to which the last nonce may not apply.
func (l *Login) Reconnected() { l.expirable = l.challenge != nil }

// Header returns the Authorization header for a request, or "" before any challenge.
func (l *Login) Header(method, target string) string {
	if l.challenge == nil {
		return ""
	}
	password, _ := l.user.Password()
	if l.challenge.Scheme == "basic" {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.user.Username()+":"+password))
	}
	l.count++
	options := digest.Options{Method: method, URI: target, Count: l.count, Username: l.user.Username(), Password: password}
	asked, session := l.challenge.digest()
	if session {
		options.Cnonce = rand.Text()
		secret := hash(asked.Algorithm, options.Username, asked.Realm, password)
		options.A1 = hash(asked.Algorithm, secret, asked.Nonce, options.Cnonce)
	}
	answer, err := digest.Digest(asked, options)
	if err != nil {
		return "" // choose has ruled out what Digest refuses
	}
	answer.Algorithm = l.challenge.Parameters["algorithm"]
	header := answer.String()
	if opaque, given := l.challenge.Parameters["opaque"]; given && opaque == "" {
		header += `, opaque=""` // the library leaves an empty one out
	}
	return header
}

// Forbidden is the error for status 403, which cameras give to a locked account and to one without the right to view.
func Forbidden() error {
	return fmt.Errorf("%w: the camera answers 403 Forbidden; check that the account may view this stream and is not locked",
		capture.ErrLoginRefused)
}

func hash(algorithm string, parts ...string) string {
	text := []byte(strings.Join(parts, ":"))
	if algorithm == "SHA-256" {
		return fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return fmt.Sprintf("%x", md5.Sum(text))
}
