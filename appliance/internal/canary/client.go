package canary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxAnswerBytes = 16 << 20

// Client reaches a Manager through its server's HTTP port.
type Client struct {
	// URL may be a bare host and port.
	URL, Token string
	TLS        *tls.Config
}

// Ask returns the version's status after the act, or with no act every status.
func (c Client) Ask(ctx context.Context, act, model string, order Order) (statuses []Status, err error) {
	if act == "" {
		err = c.call(ctx, http.MethodGet, "", nil, &statuses)
		return statuses, err
	}
	body, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	statuses = make([]Status, 1)
	return statuses, c.call(ctx, http.MethodPost, "/"+url.PathEscape(model)+"/"+act, body, &statuses[0])
}

func (c Client) call(ctx context.Context, method, path string, body []byte, result any) error {
	base := strings.TrimSuffix(c.URL, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, method, base+"/v2/canaries"+path, bytes.NewReader(body))
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return errors.New("the URL must be that of the HTTP port, such as http://127.0.0.1:8000")
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	client := http.Client{
		Transport:     &http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode != http.StatusOK {
		var refusal struct{ Error string }
		_ = answer.Decode(&refusal) // the status then stands for it
		return errors.New(cmp.Or(refusal.Error, "the server answered "+response.Status))
	}
	if err := answer.Decode(result); err != nil {
		return fmt.Errorf("the answer is not Gantry's: %w", err)
	}
	return nil
}
