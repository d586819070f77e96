package mjpeg

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	"gantry/capture/internal/login"
)

const (
	maxRedirects = 5
	drainBytes   = 64 << 10
	drainTime    = 200 * time.Millisecond
)

// get follows challenges and redirects to a response with status 200.
func get(ctx context.Context, transport http.RoundTripper, camera *url.URL) (*http.Response, error) {
	cookies, err := cookiejar.New(nil) // some cameras tie the nonce to a cookie
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: transport, Jar: cookies,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	target, user := *camera, login.New(camera.User)
	for redirects := 0; redirects <= maxRedirects; {
		response, err := send(ctx, client, target, user)
		if err != nil || response.StatusCode == http.StatusOK {
			return response, err
		}
		discard(response.Body)
		switch status := response.StatusCode; {
		case status == http.StatusUnauthorized:
			if err := user.Challenged(response.Header.Values("WWW-Authenticate")); err != nil {
				return nil, err
			}
		case status/100 == 3:
			next, err := response.Location()
			if err != nil {
				return nil, fmt.Errorf("the camera answers %d with no usable Location", status)
			}
			target, user = *next, login.New(next.User)
			if mayKnowLogin(next, camera) && next.User == nil {
				user = login.New(camera.User)
			}
			redirects++
		default:
			return nil, statusError(status)
		}
	}
	return nil, fmt.Errorf("the camera redirects more than %d times; use the stream's own URL", maxRedirects)
}

// mayKnowLogin keeps the password on the camera's host, and under TLS if it began there.
func mayKnowLogin(next, camera *url.URL) bool {
	return strings.EqualFold(next.Hostname(), camera.Hostname()) && (next.Scheme == "https" || camera.Scheme != "https")
}

func send(ctx context.Context, client *http.Client, target url.URL, user *login.Login) (*http.Response, error) {
	target.User = nil // or net/http would send it as Basic unasked
	request := (&http.Request{Method: http.MethodGet, URL: &target, Header: http.Header{"User-Agent": {"Gantry"}, "Accept": {"*/*"}}}).WithContext(ctx)
	if header := user.Header(http.MethodGet, target.RequestURI()); header != "" {
		request.Header.Set("Authorization", header)
	}
	response, err := client.Do(request)
	var (
		quoting     *url.Error
		certificate *tls.CertificateVerificationError
	)
	if errors.As(err, &quoting) {
		err = quoting.Err // the query may hold a password
	}
	switch {
	case err == nil:
		return response, nil
	case errors.As(err, &certificate):
		return nil, fmt.Errorf("%w; add the camera's certificate to this machine's trusted ones, and use the host name in it", certificate.Err)
	case strings.Contains(err.Error(), `"RTSP/`):
		return nil, errors.New("this port speaks RTSP; begin the URL with rtsp://")
	}
	return nil, err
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
	advice := "check the URL, and that MJPEG is switched on in the camera"
	switch status {
	case http.StatusForbidden:
		return login.Forbidden()
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		advice = "it may be starting, or have too many viewers"
	}
	return fmt.Errorf("the camera answers %d %s; %s", status, http.StatusText(status), advice)
}
