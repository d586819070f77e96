package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const pinnedPath = "/maker/net/resolve/abc123/net.pt"

// site is a hub on loopback with one model, and an empty cache.
type site struct {
	*httptest.Server
	weights  []byte
	known    []model
	cache    string
	requests atomic.Int32
}

func newSite(t *testing.T, handle func(s *site, w http.ResponseWriter, r *http.Request)) *site {
	s := &site{cache: t.TempDir()}
	for i := range 60_000 {
		s.weights = strconv.AppendInt(s.weights, int64(i), 10)
	}
	sum := sha256.Sum256(s.weights)
	s.known = []model{{
		name: "net", repository: "maker/net", revision: "abc123", notice: "net is under AGPL-3.0.",
		files: []file{{"net.pt", int64(len(s.weights)), hex.EncodeToString(sum[:])}},
	}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handle(s, w, r)
	}))
	t.Cleanup(s.Close)
	t.Setenv("HF_ENDPOINT", s.URL+"/")
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "")
	t.Setenv("XDG_CACHE_HOME", s.cache)
	return s
}

func serve(s *site, w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(s.weights))
}

func serveAt(path string) func(*site, http.ResponseWriter, *http.Request) {
	return func(s *site, w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			http.NotFound(w, r)
			return
		}
		serve(s, w, r)
	}
}

func sendHalf(s *site, w http.ResponseWriter) {
	w.Header().Set("Content-Length", strconv.Itoa(len(s.weights)))
	_, _ = w.Write(s.weights[:len(s.weights)/2])
	w.(http.Flusher).Flush()
}

// fetch resolves the model, checks what it got, and returns its path and the progress.
func (s *site) fetch(t *testing.T) (path, progress string) {
	t.Helper()
	var out strings.Builder
	path, err := resolve(t.Context(), s.known, "net", &out)
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, s.weights) {
		t.Errorf("got %d bytes at %q, and %v", len(got), path, err)
	}
	return path, out.String()
}

func (s *site) cachedFiles() (names []string) {
	_ = filepath.WalkDir(s.cache, func(_ string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
		return nil
	})
	return names
}

func TestDownloadsOnceAndThenWorksOffline(t *testing.T) {
	s := newSite(t, serveAt(pinnedPath))
	path, progress := s.fetch(t)
	if filepath.Base(path) != "net.pt" || !strings.Contains(progress, "AGPL-3.0") || !strings.HasSuffix(progress, "100% of 288.9 kB\n") {
		t.Errorf("path %s, progress:\n%s", path, progress)
	}
	if strings.ContainsAny(progress, "\r\x1b") || strings.Count(progress, "\n") > 12 {
		t.Errorf("progress does not suit a log: %q", progress)
	}
	s.Close()
	if _, progress := s.fetch(t); progress != "" {
		t.Errorf("a cached model printed %q", progress)
	}
}

func TestDamagedCacheIsFetchedAgain(t *testing.T) {
	s := newSite(t, serve)
	path, _ := s.fetch(t)
	abandoned, longAgo := path+".1"+partSuffix, time.Now().Add(-2*abandonedAfter)
	if err := errors.Join(os.WriteFile(path, make([]byte, len(s.weights)), 0o600),
		os.WriteFile(abandoned, nil, 0o600), os.Chtimes(abandoned, longAgo, longAgo)); err != nil {
		t.Fatal(err)
	}
	if _, progress := s.fetch(t); !strings.Contains(progress, "fetched again") || len(s.cachedFiles()) != 1 {
		t.Errorf("files %q, progress:\n%s", s.cachedFiles(), progress)
	}
}

func TestHubsThatWork(t *testing.T) {
	for name, handle := range map[string]func(*site, http.ResponseWriter, *http.Request){
		"main branch only": serveAt("/maker/net/resolve/main/net.pt"),
		"redirect": func(s *site, w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == pinnedPath {
				http.Redirect(w, r, "/cdn", http.StatusFound)
				return
			}
			serveAt("/cdn")(s, w, r)
		},
		"breaks, then resumes": func(s *site, w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") == "" {
				sendHalf(s, w)
				return
			}
			serve(s, w, r)
		},
		"breaks, then starts over": func(s *site, w http.ResponseWriter, _ *http.Request) {
			if s.requests.Load() == 1 {
				sendHalf(s, w)
				return
			}
			_, _ = w.Write(s.weights)
		},
	} {
		t.Run(name, func(t *testing.T) { newSite(t, handle).fetch(t) })
	}
}

func TestDownloadsAtOnceDoNotCollide(t *testing.T) {
	s := newSite(t, serve)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { s.fetch(t) })
	}
	all.Wait()
	if files := s.cachedFiles(); len(files) != 1 {
		t.Errorf("cache holds %q", files)
	}
}

func TestFailuresSayWhatToDoAndKeepNothing(t *testing.T) {
	for want, handle := range map[string]func(*site, http.ResponseWriter, *http.Request){
		"403 Forbidden":      func(_ *site, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"a proxy's own page": func(_ *site, w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") },
		"SHA-256":            func(s *site, w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2*len(s.weights))) },
		"unexpected EOF":     func(s *site, w http.ResponseWriter, _ *http.Request) { sendHalf(s, w) },
		"nothing arrived for": func(s *site, w http.ResponseWriter, r *http.Request) {
			sendHalf(s, w)
			<-r.Context().Done()
		},
		"stalled":            func(_ *site, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"connection refused": nil,
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t, handle)
			t.Setenv("HF_ENDPOINT", strings.Replace(s.URL, "://", "://user:hunter2@", 1))
			switch want {
			case "connection refused":
				s.Close()
			case "stalled", "nothing arrived for":
				t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.1")
			}
			_, err := resolve(t.Context(), s.known, "net", io.Discard)
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), publicEndpoint+pinnedPath) ||
				strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
			if files := s.cachedFiles(); len(files) > 0 {
				t.Errorf("cache holds %q", files)
			}
		})
	}
}

func TestInterruptKeepsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := newSite(t, func(s *site, w http.ResponseWriter, r *http.Request) {
		sendHalf(s, w)
		cancel()
		<-r.Context().Done()
	})
	if _, err := resolve(ctx, s.known, "net", io.Discard); !errors.Is(err, context.Canceled) || len(s.cachedFiles()) > 0 {
		t.Errorf("got %v, and the cache holds %q", err, s.cachedFiles())
	}
}

func TestBadEnvironment(t *testing.T) {
	for name, value := range map[string]string{"HF_ENDPOINT": "user:hunter2@127.0.0.1", "HF_HUB_DOWNLOAD_TIMEOUT": "soon"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, serve)
			t.Setenv(name, value)
			_, err := resolve(t.Context(), s.known, "net", io.Discard)
			if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLocalPaths(t *testing.T) {
	s := newSite(t, serve)
	t.Chdir(t.TempDir())
	for _, source := range []string{"net.pt", "http://user:hunter2@127.0.0.1/net.pt"} {
		_, err := resolve(t.Context(), s.known, source, io.Discard)
		if err == nil || !strings.Contains(err.Error(), "hub names net") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", source, err)
		}
	}
	if err := os.Mkdir("net", 0o700); err != nil {
		t.Fatal(err)
	}
	s.fetch(t) // a folder that only has the name, as in a repository
	if err := os.WriteFile("net/model.safetensors", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{"net", "net/model.safetensors"} {
		if path, err := resolve(t.Context(), s.known, source, io.Discard); path != source || err != nil {
			t.Errorf("%s: got %q, %v", source, path, err)
		}
	}
}
