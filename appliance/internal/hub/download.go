package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	publicEndpoint      = "https://huggingface.co"
	connectTimeout      = 10 * time.Second
	defaultStallTimeout = 30 * time.Second
	// maxAttempts bounds the connections for one file. Another is made only after one that broke part-way.
	maxAttempts = 5
)

var errStalled = errors.New("stalled")

// statusError is the hub's refusal.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the hub answered %d %s", int(e), http.StatusText(int(e)))
}

type downloader struct {
	client       *http.Client
	endpoint     *url.URL
	stallTimeout time.Duration
	progress     io.Writer
	// announce gives the licence, once the hub has agreed to send something.
	announce func()
}

func download(ctx context.Context, m model, files []file, dir string, progress io.Writer) error {
	d, err := newDownloader(progress)
	if err != nil {
		return err
	}
	defer d.client.CloseIdleConnections()
	d.announce = sync.OnceFunc(func() { fmt.Fprintln(progress, m.notice) })
	for _, f := range files {
		err := f.store(dir, func(part *os.File) error { return d.fill(ctx, m, f, part) })
		var diskError *fs.PathError
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(err, &diskError):
			return fmt.Errorf("cannot keep the download: %w; make room there, or set XDG_CACHE_HOME to another folder", err)
		default:
			return fmt.Errorf("cannot download %s from %s: %w\n"+
				"Fetch this on a machine that can reach it, and give the file's path in place of the name:\n  %s/%s\n"+
				"Or set HF_ENDPOINT to a mirror, or HTTPS_PROXY to a proxy",
				f.name, d.endpoint.Host, err, publicEndpoint, m.path(m.revision, m.files[0]))
		}
	}
	return nil
}

func (m model) path(revision string, f file) string {
	return m.repository + "/resolve/" + revision + "/" + f.name
}

// newDownloader reads the variables that Hugging Face's own clients read.
func newDownloader(progress io.Writer) (*downloader, error) {
	address := strings.TrimSpace(os.Getenv("HF_ENDPOINT"))
	if address == "" {
		address = publicEndpoint
	}
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		// The value is not quoted, since it may hold a password.
		return nil, errors.New("HF_ENDPOINT is not a web address; write it as https://HOST, or unset it")
	}
	stallTimeout := defaultStallTimeout
	if seconds := strings.TrimSpace(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT")); seconds != "" {
		if stallTimeout, err = time.ParseDuration(seconds + "s"); err != nil || stallTimeout <= 0 {
			return nil, fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT is %q; give a number of seconds above 0, or unset it", seconds)
		}
	}
	client := &http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true, // so that lengths and ranges count the file's own bytes
	}}
	return &downloader{client: client, endpoint: endpoint, stallTimeout: stallTimeout, progress: progress}, nil
}

// fill downloads a file into part. A mirror may hold only the main branch, which will do as long as the hash matches.
func (d *downloader) fill(ctx context.Context, m model, f file, part *os.File) error {
	err := d.fillFrom(ctx, d.endpoint.JoinPath(m.path(m.revision, f)), f, part)
	if errors.Is(err, statusError(http.StatusNotFound)) || errors.Is(err, statusError(http.StatusForbidden)) {
		return d.fillFrom(ctx, d.endpoint.JoinPath(m.path("main", f)), f, part)
	}
	return err
}

func (d *downloader) fillFrom(ctx context.Context, address *url.URL, f file, part *os.File) error {
	meter := newMeter(d.progress, f)
	defer meter.stop()
	var have int64
	for attempt := 1; ; attempt++ {
		reached, err := d.transfer(ctx, address, f, part, have, meter)
		if err == nil || reached <= have || attempt == maxAttempts || ctx.Err() != nil || errors.Is(err, errStalled) {
			return err
		}
		have = reached
	}
}

// transfer makes one request, for the file from byte `from` on, and returns how much of the file part then holds.
func (d *downloader) transfer(ctx context.Context, address *url.URL, f file, part *os.File, from int64, meter *meter) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(d.stallTimeout, func() {
		cancel(fmt.Errorf("%w: nothing arrived for %v (HF_HUB_DOWNLOAD_TIMEOUT sets how long to wait)", errStalled, d.stallTimeout))
	})
	defer stall.Stop()

	response, err := d.get(ctx, address, from)
	if err != nil {
		return from, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		from = 0 // the server does not resume
	}
	if length := response.ContentLength; length >= 0 && from+length != f.size {
		return 0, fmt.Errorf("it offers %d bytes where the published file has %d; a proxy's own page may be in the way", from+length, f.size)
	}
	d.announce()

	sink := io.NewOffsetWriter(part, from)
	_, err = io.Copy(writerFunc(func(chunk []byte) (int, error) {
		stall.Reset(d.stallTimeout)
		n, err := sink.Write(chunk)
		from += int64(n)
		meter.show(from)
		return n, err
	}), io.LimitReader(response.Body, f.size-from))
	if err == nil && from < f.size {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return from, fmt.Errorf("after %d of %d bytes: %w", from, f.size, cause(ctx, err))
	}
	return from, nil
}

func (d *downloader) get(ctx context.Context, address *url.URL, from int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, cause(ctx, err)
	}
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	response, err := d.client.Do(request)
	if err != nil {
		return nil, cause(ctx, err)
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	return response, nil
}

// cause is why a request failed, without its URL, which may hold a login or a signature.
func cause(ctx context.Context, err error) error {
	var withURL *url.Error
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, &withURL):
		return withURL.Err
	}
	return err
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }
