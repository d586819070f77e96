package login_test

import (
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/icholy/digest"

	"gantry/capture"
	"gantry/capture/internal/login"
)

const password = `#@:/?!^,["\ é`

func md5Hex(text string) string    { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
func sha256Hex(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestDigestChallengesAsCamerasWriteThem(t *testing.T) {
	for _, c := range []struct {
		header       string
		hash         func(string) string
		qop, session bool
	}{
		{`Digest realm="Login to X", qop="auth", nonce="a/b=", opaque=""`, md5Hex, true, false},
		{`digest Realm="Login to X" NONCE=a/b=,,`, md5Hex, false, false},
		{`Basic realm="other", Digest realm="Login to X",nonce="a/b=",qop="auth-int, auth"`, md5Hex, true, false},
		{`Negotiate, Digest realm = "Login to X",	nonce="a/b=", algorithm="SHA-256", qop=auth`, sha256Hex, true, false},
		{`Digest realm="Login to X", nonce="a/b=", algorithm=MD5-sess, qop=auth`, md5Hex, true, true},
		{`Digest realm="r", nonce="n", algorithm=GOST, Digest realm="Login to X", nonce="a/b=", stale=FALSE`, md5Hex, false, false},
	} {
		l := login.New(url.UserPassword("viewer", password))
		if err := l.Challenged([]string{c.header}); err != nil {
			t.Fatalf("%s: %v", c.header, err)
		}
		for count := 1; count <= 2; count++ {
			header := l.Header("GET", "/v?a=1")
			got, err := digest.ParseCredentials(header)
			if err != nil {
				t.Fatalf("%s: %v", header, err)
			}
			secret, nonces := c.hash("viewer:Login to X:"+password), "a/b="
			if c.session {
				secret = c.hash(secret + ":a/b=:" + got.Cnonce)
			}
			if c.qop {
				nonces += fmt.Sprintf(":%08x:%s:auth", count, got.Cnonce)
			}
			if got.Response != c.hash(secret+":"+nonces+":"+c.hash("GET:/v?a=1")) || strings.Contains(header, `opaque=""`) != strings.Contains(c.header, "opaque") {
				t.Errorf("%s\nis answered wrongly: %s", c.header, header)
			}
		}
	}
}

func TestWhenAChallengeIsAnsweredAgain(t *testing.T) {
	nonce := func(n int, more string) []string {
		return []string{fmt.Sprintf(`Digest realm="r", nonce="%d"%s`, n, more)}
	}
	for name, c := range map[string]struct {
		accepted bool
		next     [][]string
		refused  bool
	}{
		"a wrong password, with a new nonce": {false, [][]string{nonce(2, "")}, true},
		"a stale nonce":                      {false, [][]string{nonce(2, ", stale=true")}, false},
		"a nonce that expires unannounced":   {true, [][]string{nonce(2, "")}, false},
		"a password changed meanwhile":       {true, [][]string{nonce(2, ""), nonce(3, "")}, true},
		"stale for ever":                     {false, [][]string{nonce(2, ",stale=true"), nonce(3, ",stale=true"), nonce(4, ",stale=true")}, true},
	} {
		l := login.New(url.UserPassword("u", "p"))
		err := l.Challenged(nonce(1, ""))
		if c.accepted {
			l.Accepted()
		}
		for _, headers := range c.next {
			if err != nil {
				t.Errorf("%s: refused early", name)
			}
			err = l.Challenged(headers)
		}
		if errors.Is(err, capture.ErrLoginRefused) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnknownKindOfLoginIsNamed(t *testing.T) {
	if err := login.New(url.User("u")).Challenged([]string{"NTLM"}); !errors.Is(err, capture.ErrLoginRefused) || !strings.Contains(err.Error(), "ntlm") {
		t.Error(err)
	}
}
