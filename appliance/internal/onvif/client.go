package onvif

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"gantry/internal/camerahttp"
	"gantry/internal/oldtls"
)

const (
	maxReplyBytes  = 4 << 20
	maxHeaderBytes = 64 << 10
)

var (
	// errFault marks a refusal in SOAP, which shows that a service is there.
	errFault = errors.New("the device reports a fault")

	envelopeEnd  = regexp.MustCompile(`</(?:[\w-]+:)?Envelope\s*>`)
	refusalWords = regexp.MustCompile(`(?i)not ?authori[sz]ed|unauthori[sz]ed|FailedAuthentication|InvalidSecurity|MessageExpired`)
)

// client talks to one device. It is not safe for concurrent use.
type client struct {
	transport *http.Transport
	login     login
	// clockOffset is the device's clock less ours. Until clockStated, it follows the Date of HTTP replies.
	clockOffset time.Duration
	clockStated bool
}

func newClient(o Options) *client {
	plain := &net.Dialer{Timeout: requestTimeout}
	secure := &tls.Dialer{NetDialer: plain}
	if o.SkipVerify {
		secure.Config = oldtls.Allow(&tls.Config{InsecureSkipVerify: true})
	}
	// A bare Transport uses no proxy and follows no redirect, so a request reaches only the host in its URL.
	// Small servers often drop a connection without saying so, and a POST is not sent again: so none is reused.
	return &client{login: login{account: account{o.Username, o.Password}}, transport: &http.Transport{
		DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: camerahttp.Tidy(plain.DialContext), DialTLSContext: camerahttp.Tidy(secure.DialContext),
	}}
}

type reply struct {
	status int
	header http.Header
	body   *element
	// unreadable is why there is no body.
	unreadable error
}

// call sends an operation, such as tds:GetScopes, logs in if the device asks for it, and returns the response element.
func (c *client) call(ctx context.Context, service *url.URL, operation, arguments string) (*element, error) {
	for c.login.givenUp == nil {
		r, err := c.post(ctx, service, operation, arguments)
		if err == nil && r.refusesLogin() {
			if err := c.login.refused(r.header); err != nil {
				return nil, err
			}
			continue
		}
		var response *element
		if err == nil {
			response, err = r.response(operation)
		}
		if err != nil {
			c.login.failed(err)
			return nil, cmp.Or(c.login.givenUp, err)
		}
		c.login.accepted()
		return response, nil
	}
	return nil, c.login.givenUp
}

func (c *client) post(ctx context.Context, service *url.URL, operation, arguments string) (*reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("no answer in %v; check the address and the cable", requestTimeout))
	defer cancel()
	message := envelope(c.login.security(time.Now().Add(c.clockOffset)), "<"+operation+">"+arguments+"</"+operation+">")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, service.String(), strings.NewReader(message))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", `application/soap+xml; charset=utf-8; action="`+action(operation)+`"`)
	if authorization := c.login.authorization(service.RequestURI(), message); authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, explain(ctx, err)
	}
	defer response.Body.Close()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && !c.clockStated {
		c.setClock(date)
	}
	r := &reply{status: response.StatusCode, header: response.Header}
	// A wrong length does no harm if the envelope is whole.
	data, readErr := readEnvelope(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(data) > maxReplyBytes {
		r.unreadable = fmt.Errorf("the reply is larger than %d MiB", maxReplyBytes>>20)
		return r, nil
	}
	root, err := parse(data)
	if r.body, r.unreadable = root.first("s:Body"), err; err != nil && readErr != nil {
		r.unreadable = explain(ctx, readErr)
	}
	return r, nil
}

// readEnvelope stops at the envelope's end, as some devices leave the connection open and state no length, or too large a one.
func readEnvelope(body io.Reader) (data []byte, err error) {
	const tail = 256 // bytes in which to look for the end
	for part := make([]byte, 32<<10); err == nil && !envelopeEnd.Match(data[max(0, len(data)-tail):]); {
		var n int
		n, err = body.Read(part)
		data = append(data, part[:n]...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data, err
}

// setClock takes a time in whole seconds, which is on average half a second behind.
func (c *client) setClock(device time.Time) { c.clockOffset = time.Until(device.Add(time.Second / 2)) }

func action(operation string) string {
	prefix, name, _ := strings.Cut(operation, ":")
	return map[string]string{"tds": nsDevice, "trt": nsMedia, "tr2": nsMedia2}[prefix] + "/" + name
}

func bodyOf(message string) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(message)), nil }
}

func explain(ctx context.Context, err error) error {
	var certificate *tls.CertificateVerificationError
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, camerahttp.ErrRTSP):
		return errors.New("this is the RTSP port; give the ONVIF port, often 80, 8000, 8899 or 2020, or the host alone")
	case errors.As(err, &certificate):
		return fmt.Errorf("%w; ask over http://, or accept any certificate with --skip-verify", certificate.Err)
	}
	return fmt.Errorf("%w; check the address and port, and that ONVIF is turned on", err)
}

func (r *reply) refusesLogin() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || r.body.first("s:Fault").mentions(refusalWords)
}

func (r *reply) response(operation string) (*element, error) {
	if response := r.body.first(operation + "Response"); response != nil {
		return response, nil
	}
	_, name, _ := strings.Cut(operation, ":")
	switch fault := r.body.first("s:Fault"); {
	case fault != nil:
		return nil, fmt.Errorf("%s: %w: %s", name, errFault, cmp.Or(fault.text("s:Reason", "s:Text"), fault.text(":faultstring"),
			fault.text("s:Code", "s:Subcode", "s:Value"), "no reason given"))
	case r.status/100 == 3:
		return nil, fmt.Errorf("%s: the device redirects to %s, which is not followed; if that is the camera, ask it by that address",
			name, loginPart.ReplaceAllString(r.header.Get("Location"), "$1"))
	case r.status != http.StatusOK:
		return nil, fmt.Errorf("%s: HTTP status %d; check the port, and that ONVIF is turned on", name, r.status)
	case r.unreadable != nil:
		return nil, fmt.Errorf("%s: %w", name, r.unreadable)
	}
	return nil, fmt.Errorf("%s: the reply is not ONVIF's", name)
}
