package mjpeg

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gantry/capture/internal/dial"
	"gantry/capture/internal/login"
	"gantry/internal/camerahttp"
)

const (
	maxRedirects = 5
	drainBytes   = 64 << 10
	drainTime    = 200 * time.Millisecond
	// handshakeTime ends a handshake that the request's own end does not.
	handshakeTime = 10 * time.Second
	// maxLostConnections is how many connections in a row may be lost between requests before keep-alive is given up.
	// Some cameras send bytes past the Content-Length, and net/http would log a line for every picture.
	maxLostConnections = 3
)

// client makes the requests of one visit, and keeps the connection, cookies and nonce from each to the next.
type client struct {
	camera *url.URL
	http   *http.Client
	// accounts are by scheme, login and host, so that a redirect takes no nonce or password elsewhere.
	accounts map[string]*account

	behindCache bool
	keptAlive   bool // the last answer left its connection open
	lost        int
}

func newClient(camera *url.URL, trust *tls.Config) (*client, error) {
	cookies, err := cookiejar.New(nil) // some cameras tie the nonce to a cookie
	if err != nil {
		return nil, err
	}
	dialTLS := func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, handshakeTime)
		defer cancel()
		return dial.TLS(ctx, network, address, trust)
	}
	return &client{camera: camera, accounts: map[string]*account{}, http: &http.Client{
		// No proxy: one set for downloads does not lead to the plant's cameras.
		Transport: &http.Transport{
			DialContext: camerahttp.Tidy(dial.Camera), DialTLSContext: camerahttp.Tidy(dialTLS),
			DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		},
		Jar:           cookies,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (c *client) close() { c.http.CloseIdleConnections() }

// get returns a response with status 200. It adds to the camera's query only once a cache has ignored the request's
// headers, since some cameras refuse a parameter that they do not know.
func (c *client) get(ctx context.Context) (*http.Response, error) {
	target := *c.camera
	if c.behindCache {
		target.RawQuery = strings.TrimPrefix(fmt.Sprintf("%s&_=%d", target.RawQuery, time.Now().UnixMicro()), "&")
	}
	response, err := c.follow(ctx, target)
	if err != nil || c.behindCache {
		return response, err
	}
	if age, _ := strconv.Atoi(response.Header.Get("Age")); age <= 0 {
		return response, nil
	}
	discard(response.Body)
	c.behindCache = true
	return c.get(ctx)
}

// follow goes through challenges and redirects. It always starts anew, as a redirect may lead to one picture's own file.
func (c *client) follow(ctx context.Context, target url.URL) (*http.Response, error) {
	for redirects := 0; redirects <= maxRedirects; {
		account := c.accountAt(target)
		response, err := c.send(ctx, target, account)
		if err != nil {
			return nil, err
		}
		status := response.StatusCode
		if status != http.StatusUnauthorized {
			account.accepted()
		}
		if status == http.StatusOK {
			return response, nil
		}
		discard(response.Body)
		switch {
		case status == http.StatusUnauthorized:
			if err := account.challenged(response.Header.Values("WWW-Authenticate")); err != nil {
				return nil, err
			}
		case status/100 == 3:
			next, err := response.Location()
			if err != nil {
				return nil, fmt.Errorf("the camera answers %d with no usable Location", status)
			}
			if next.User == nil && mayKnowLogin(next, c.camera) {
				next.User = c.camera.User
			}
			target = *next
			redirects++
		default:
			return nil, statusError(status)
		}
	}
	return nil, fmt.Errorf("the camera redirects more than %d times; use the stream's own URL", maxRedirects)
}

func (c *client) accountAt(target url.URL) *account {
	origin := (&url.URL{Scheme: target.Scheme, User: target.User, Host: target.Host}).String()
	if c.accounts[origin] == nil {
		if len(c.accounts) > maxRedirects { // a camera may name a new host each time
			clear(c.accounts)
		}
		c.accounts[origin] = &account{user: target.User, login: login.New(target.User)}
	}
	return c.accounts[origin]
}

// mayKnowLogin keeps the password on the camera's host, and under TLS if it began there.
func mayKnowLogin(next, camera *url.URL) bool {
	return strings.EqualFold(next.Hostname(), camera.Hostname()) && (next.Scheme == "https" || camera.Scheme != "https")
}

func (c *client) send(ctx context.Context, target url.URL, account *account) (*http.Response, error) {
	target.User = nil // or net/http would send it as Basic unasked
	var reused atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { reused.Store(got.Reused) }})
	request := (&http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{
		"User-Agent": {"Gantry"}, "Accept": {"*/*"}, "Cache-Control": {"no-cache"}, "Pragma": {"no-cache"},
	}}).WithContext(ctx)
	header := account.header(target.RequestURI())
	if header != "" {
		request.Header.Set("Authorization", header)
	}
	// The connection on which a challenge will come is kept, as the nonce may be tied to it.
	request.Close = c.lost >= maxLostConnections && (header != "" || !account.asked)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, requestError(err)
	}
	switch {
	case c.lost >= maxLostConnections:
	case reused.Load():
		c.lost = 0
	case c.keptAlive:
		c.lost++
	}
	c.keptAlive = !response.Close
	return response, nil
}

func requestError(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err // the query may hold a password
	}
	if errors.Is(err, camerahttp.ErrRTSP) {
		return camerahttp.ErrRTSP
	}
	return err
}

// discard reads a short body, to keep the connection for cameras that tie the nonce to it. Some never end the body.
func discard(body io.ReadCloser) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.CopyN(io.Discard, body, drainBytes) // a failure only costs the connection
	}()
	select {
	case <-done:
	case <-time.After(drainTime):
	}
	body.Close()
	<-done
}

func statusError(status int) error {
	advice := "check the URL, and that MJPEG or snapshots are switched on in the camera"
	switch status {
	case http.StatusForbidden:
		return login.Forbidden()
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		advice = "it may be starting, or have too many viewers"
	}
	return fmt.Errorf("the camera answers %d %s; %s", status, http.StatusText(status), advice)
}
