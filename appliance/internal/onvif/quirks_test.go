package onvif

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// spoilt is a camera whose answers are rewritten, and which leaves each connection open.
func spoilt(t *testing.T, head string, spoil *strings.Replacer) string {
	m := &mock{t: t, token: true}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		m.ServeHTTP(answer, r)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		body := spoil.Replace(answer.Body.String())
		fmt.Fprint(conn, strings.NewReplacer("STATUS", fmt.Sprint(answer.Code), "LENGTH", fmt.Sprint(len(body))).Replace(head), body)
		_, _ = io.Copy(io.Discard, conn)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAnswersFromTheField(t *testing.T) {
	const usual = "HTTP/1.1 STATUS X\r\nContent-Length: LENGTH\r\n\r\n"
	for name, c := range map[string]struct {
		head  string
		spoil []string
	}{
		"the request's remains first": {head: "POST /onvif/device_service\x00HTTP/1.1\x00\x00Host\x00 camera\x00\r\n\r\n" + usual},
		"a line with no colon":        {head: strings.Replace(usual, "\r\n", "\r\nno-cache\r\n", 1)},
		"no length":                   {head: "HTTP/1.1 STATUS X\r\n\r\n"},
		"length too large":            {head: strings.Replace(usual, "LENGTH", "99999", 1)},
		"no blank line":               {head: strings.TrimSuffix(usual, "\r\n")},
		"an undeclared prefix":        {usual, []string{"<x:", "<tt:", "</x:", "</tt:"}},
		"Uri in the wrong namespace":  {usual, []string{"x:Uri", "Uri"}},
		"two addresses for a service": {usual, []string{"</XAddr>", " http://[::1]/media</XAddr>"}},
	} {
		t.Run(name, func(t *testing.T) {
			if d := askOne(t, spoilt(t, c.head, strings.NewReplacer(c.spoil...))); chosen(d) != subStream {
				t.Errorf("%+v", d)
			}
		})
	}
}

func TestWrongPortAndBasicAreNamed(t *testing.T) {
	for want, head := range map[string]string{
		"this is the RTSP port": "RTSP/1.0 400 Bad Request\r\n\r\n",
		"asks for Basic":        "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm=\"x\"\r\nContent-Length: 0\r\n\r\n",
	} {
		if d := askOne(t, spoilt(t, head, strings.NewReplacer())); !strings.Contains(d.Error, want) {
			t.Errorf("want %s: %+v", want, d)
		}
	}
}
