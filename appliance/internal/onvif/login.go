package onvif

import (
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/icholy/digest"

	"gantry/internal/wwwauth"
)

// maxRefusals is below the three failures after which the strictest settings lock an account.
const maxRefusals = 2

var errLogin = errors.New("login")

type method int

const (
	anonymous method = iota
	usernameToken
	httpDigest
)

// login is the state of one visit to a device. It sends nothing until asked, one kind at a time, and never Basic,
// which would give the password to anything that answers a probe.
type login struct {
	account
	method    method
	challenge *digest.Challenge
	count     int // requests made with the challenge's nonce
	tried     []method
	refusals  int
	proven    bool // the device has accepted this method
	renewed   bool // a new nonce was taken since then
	givenUp   error
}

// refused takes a refusal. It returns nil if the request is worth sending again.
func (l *login) refused(header http.Header) error {
	if l.username == "" {
		return fmt.Errorf("%w needed: give the username and password of an ONVIF account", errLogin)
	}
	challenge := digestChallenge(header)
	newNonce := l.method == httpDigest && challenge != nil && challenge.Nonce != l.challenge.Nonce
	if challenge != nil {
		l.challenge, l.count = challenge, 0
	}
	if newNonce && l.proven && !l.renewed {
		l.renewed = true
		return nil
	}
	if l.method != anonymous {
		l.refusals++
	}
	switch {
	case l.refusals >= maxRefusals:
	case newNonce && challenge.Stale:
		return nil
	case challenge != nil && !slices.Contains(l.tried, httpDigest):
		l.use(httpDigest)
		return nil
	case !slices.Contains(l.tried, usernameToken):
		l.use(usernameToken)
		return nil
	}
	if challenge == nil && slices.ContainsFunc(wwwauth.Parse(header.Values("WWW-Authenticate")), func(c wwwauth.Challenge) bool { return c.Scheme == "basic" }) {
		l.givenUp = fmt.Errorf("%w refused: check the username and password; the device also asks for Basic, which is not sent as it shows the password, "+
			"so set its ONVIF login to Digest", errLogin)
		return l.givenUp
	}
	l.givenUp = fmt.Errorf("%w refused: check the username and password, and that the account may use ONVIF and is not locked; "+
		"many cameras keep ONVIF accounts apart from those of their web page", errLogin)
	return l.givenUp
}

// failed counts any failure as a refusal until the login has once been accepted: a device may refuse in words
// of its own, or by hanging up.
func (l *login) failed(err error) {
	if l.method == anonymous || l.proven || errors.Is(err, syscall.ECONNREFUSED) {
		return
	}
	if l.refusals++; l.refusals >= maxRefusals {
		l.givenUp = fmt.Errorf("%w not accepted, so check the username and password: %w", errLogin, err)
	}
}

func (l *login) use(m method) { l.method, l.tried, l.proven = m, append(l.tried, m), false }

func (l *login) accepted() { l.proven, l.renewed = l.method != anonymous, false }

// authorization returns the HTTP header for a request, if Digest is in use.
func (l *login) authorization(target, body string) string {
	if l.method != httpDigest {
		return ""
	}
	l.count++
	answer, err := digest.Digest(l.challenge, digest.Options{Method: http.MethodPost, URI: target, Count: l.count,
		Username: l.username, Password: l.password, GetBody: bodyOf(body)})
	if err != nil {
		return "" // digestChallenge has ruled out what Digest refuses
	}
	return answer.String()
}

// security returns the SOAP header for a request, if a token is in use.
func (l *login) security(deviceTime time.Time) string {
	if l.method != usernameToken {
		return ""
	}
	nonce := make([]byte, 16)
	_, _ = rand.Read(nonce) // never fails
	created := deviceTime.UTC().Format(time.RFC3339)
	return `<wsse:Security xmlns:wsse="` + wss + `wssecurity-secext-1.0.xsd" xmlns:wsu="` + wss + `wssecurity-utility-1.0.xsd">` +
		`<wsse:UsernameToken><wsse:Username>` + escape(l.username) + `</wsse:Username>` +
		`<wsse:Password Type="` + wss + `username-token-profile-1.0#PasswordDigest">` + passwordDigest(nonce, created, l.password) + `</wsse:Password>` +
		`<wsse:Nonce EncodingType="` + wss + `soap-message-security-1.0#Base64Binary">` + base64.StdEncoding.EncodeToString(nonce) + `</wsse:Nonce>` +
		`<wsu:Created>` + created + `</wsu:Created></wsse:UsernameToken></wsse:Security>`
}

func passwordDigest(nonce []byte, created, password string) string {
	sum := sha1.Sum(slices.Concat(nonce, []byte(created), []byte(password)))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// digestChallenge returns the first that can be answered.
func digestChallenge(header http.Header) *digest.Challenge {
	for _, offered := range wwwauth.Parse(header.Values("WWW-Authenticate")) {
		offer := offered.Parameters
		challenge := &digest.Challenge{
			Realm: offer["realm"], Nonce: offer["nonce"], Opaque: offer["opaque"], Algorithm: offer["algorithm"],
			Stale: strings.EqualFold(offer["stale"], "true"), QOP: strings.Fields(strings.ReplaceAll(strings.ToLower(offer["qop"]), ",", " ")),
		}
		if offered.Scheme == "digest" && digest.CanDigest(challenge) {
			return challenge
		}
	}
	return nil
}
