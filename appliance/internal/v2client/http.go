package v2client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb"
	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

const (
	maxDescriptionBytes = 16 << 20 // of an answer that holds no tensors
	maxIdleConnections  = 4096
	idleTimeout         = 30 * time.Second
)

type httpProtocol struct {
	*Client
	transport  *http.Transport
	base, host string
	encoding   atomic.Uint32 // an Encoding, Automatic until the server has been asked
}

func newHTTP(c *Client, options Options) *httpProtocol {
	security := cmp.Or(options.TLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	if options.Host != "" {
		security.ServerName = (&url.URL{Host: options.Host}).Hostname()
	}
	p := &httpProtocol{Client: c, base: c.address.String() + "/v2", host: options.Host, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSClientConfig: security, TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout, DisableCompression: true,
	}}
	p.encoding.Store(uint32(options.Encoding))
	return p
}

func (p *httpProtocol) close() { p.transport.CloseIdleConnections() }

// call returns an answer of status 200, whose body the caller closes. Without a body it is a GET.
func (p *httpProtocol) call(ctx context.Context, path string, body []byte, header http.Header) (*http.Response, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, p.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Host = cmp.Or(p.host, request.Host); header != nil {
		request.Header = header
	}
	for name, value := range p.headers {
		request.Header.Set(name, value)
	}
	if token := *p.token.Load(); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	answer, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, p.lost(ctx, err)
	}
	if answer.StatusCode != http.StatusOK {
		defer answer.Body.Close()
		return nil, p.failure(kindOfStatus(answer.StatusCode), complaint(answer))
	}
	return answer, nil
}

func (p *httpProtocol) lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return p.failure(ErrUnreachable, "the server closed the connection before the end of its answer")
	}
	return p.failure(ErrUnreachable, err.Error())
}

func kindOfStatus(status int) error {
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return infer.ErrInvalid
	case http.StatusUnauthorized, http.StatusForbidden:
		return ErrDenied
	case http.StatusNotFound:
		return infer.ErrNotFound
	case http.StatusNotImplemented, http.StatusMethodNotAllowed:
		return errors.ErrUnsupported
	case http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusRequestTimeout:
		return infer.ErrUnavailable
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return ErrUnreachable
	}
	if status < http.StatusBadRequest {
		return ErrMalformed
	}
	return errFailed
}

// complaint is the error in a refusal's body, or else its status. A proxy's page is not worth quoting.
func complaint(answer *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(answer.Body, 1<<20)) // the status will do without it
	var body struct{ Error, Detail string }
	if _ = json.Unmarshal(text, &body); body.Error != "" || body.Detail != "" {
		return cmp.Or(body.Error, body.Detail)
	}
	if line := strings.TrimSpace(string(text)); line != "" && len(line) < 200 && !strings.ContainsAny(line, "<\n") {
		return "HTTP " + answer.Status + ": " + line
	}
	return "HTTP " + answer.Status
}

func (p *httpProtocol) get(ctx context.Context, path string) ([]byte, error) {
	answer, err := p.call(ctx, path, nil, nil)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(io.LimitReader(answer.Body, maxDescriptionBytes))
	if err != nil {
		return nil, p.lost(ctx, err)
	}
	return text, nil
}

func getMessage[M proto.Message](ctx context.Context, p *httpProtocol, path string, message M) (none M, _ error) {
	text, err := p.get(ctx, path)
	if err != nil {
		return none, err
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, message); err != nil {
		return none, p.malformed(err)
	}
	return message, nil
}

// ready takes both ways of saying no: Triton's status 400, and KServe's status 200 with ready false.
func (p *httpProtocol) ready(ctx context.Context, path string, notReady error) error {
	text, err := p.get(ctx, path+"/ready")
	var body struct{ Ready *bool }
	switch _ = json.Unmarshal(text, &body); {
	case errors.Is(err, infer.ErrInvalid):
		return infer.Errorf(infer.ErrUnavailable, "%v: %v", notReady, err.Error())
	case body.Ready != nil && !*body.Ready:
		return notReady
	}
	return err
}

func pathOf(model Model) string {
	path := "/models"
	if model.Name != "" {
		path += "/" + url.PathEscape(model.Name)
	}
	if model.Version != "" {
		path += "/versions/" + url.PathEscape(model.Version)
	}
	return path
}

func (p *httpProtocol) serverReady(ctx context.Context) error {
	return p.ready(ctx, "/health", errServerNotReady)
}

func (p *httpProtocol) modelReady(ctx context.Context, model Model) error {
	return p.ready(ctx, pathOf(model), modelNotReady(model))
}

func (p *httpProtocol) serverMetadata(ctx context.Context) (*tritonpb.ServerMetadataResponse, error) {
	return getMessage(ctx, p, "", &tritonpb.ServerMetadataResponse{})
}

func (p *httpProtocol) metadata(ctx context.Context, model Model) (*tritonpb.ModelMetadataResponse, error) {
	return getMessage(ctx, p, pathOf(model), &tritonpb.ModelMetadataResponse{})
}

func (p *httpProtocol) config(ctx context.Context, model Model) (*configpb.ModelConfig, error) {
	return getMessage(ctx, p, pathOf(model)+"/config", &configpb.ModelConfig{})
}

func (p *httpProtocol) statistics(ctx context.Context, model Model) (*tritonpb.ModelStatisticsResponse, error) {
	return getMessage(ctx, p, pathOf(model)+"/stats", &tritonpb.ModelStatisticsResponse{})
}
