package simulate

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/icholy/digest"
)

const (
	boundary = "gantryframe"
	realm    = "Gantry simulator"
	// clientTimeout is how long a client may take over its request, or over one picture, before it is dropped.
	clientTimeout = 10 * time.Second
)

type mjpegServer struct {
	config Config
	phases map[string]time.Duration // by path
	sent   *atomic.Uint64
	nonce  string
	video  *broadcast
}

func (c *Camera) serveMJPEG(listener net.Listener, video *clip) error {
	handler := &mjpegServer{config: c.config, phases: map[string]time.Duration{}, sent: &c.sent, nonce: rand.Text(), video: newBroadcast()}
	names := c.config.names()
	for i, name := range names {
		path := "/" + name + ".mjpg"
		handler.phases[path] = video.phase(i, len(names))
		c.MJPEGURLs = append(c.MJPEGURLs, "http://"+reachable(listener)+path)
	}
	c.MJPEGURL = c.MJPEGURLs[0]
	c.workers.Go(func() { c.stop(handler.video.run(c.ctx, video)) })
	select {
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-handler.video.started:
	}
	var clients sync.WaitGroup
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: clientTimeout, IdleTimeout: clientTimeout,
		ErrorLog: slog.NewLogLogger(c.config.Log.Handler(), slog.LevelWarn),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				clients.Add(1)
			case http.StateClosed:
				clients.Done()
			}
		},
	}
	c.workers.Go(func() {
		c.stop(server.Serve(listener)) // returns when the camera closes the listener
		server.Close()
		clients.Wait()
	})
	return nil
}

func (s *mjpegServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	phase, found := s.phases[r.URL.Path]
	switch {
	case !s.admits(r):
		challenge := fmt.Sprintf("Basic realm=%q", realm)
		if s.config.Auth == "digest" {
			challenge = s.challenge().String()
		}
		header.Set("WWW-Authenticate", challenge)
		http.Error(w, "a login is needed", http.StatusUnauthorized)
		return
	case !found:
		http.Error(w, "a stream is at /"+s.config.names()[0]+".mjpg", http.StatusNotFound)
		return
	}
	header.Set("Content-Type", "multipart/x-mixed-replace; boundary="+boundary)
	header.Set("Cache-Control", "no-store")
	header.Set("Transfer-Encoding", "identity") // tells net/http not to chunk, as cameras do not
	if r.Method == http.MethodHead {
		return
	}
	control := http.NewResponseController(w)
	s.video.watch(r.Context(), phase, func(jpeg []byte) error {
		if err := control.SetWriteDeadline(time.Now().Add(clientTimeout)); err != nil {
			return err
		}
		fmt.Fprintf(w, "--%s\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n", boundary, len(jpeg))
		_, _ = w.Write(jpeg) // Flush reports any failure
		fmt.Fprint(w, "\r\n")
		err := control.Flush()
		if err == nil {
			s.sent.Add(1)
		}
		return err
	})
}

func (s *mjpegServer) challenge() *digest.Challenge {
	return &digest.Challenge{Realm: realm, Nonce: s.nonce, Algorithm: "MD5", QOP: []string{"auth"}}
}

func (s *mjpegServer) admits(r *http.Request) bool {
	if s.config.Username == "" {
		return true
	}
	if s.config.Auth == "basic" {
		return s.config.acceptsBasic(r.Header.Get("Authorization"))
	}
	given, err := digest.ParseCredentials(r.Header.Get("Authorization"))
	if err != nil {
		return false
	}
	wanted, err := digest.Digest(s.challenge(), digest.Options{Method: r.Method, URI: r.RequestURI,
		Username: s.config.Username, Password: s.config.Password, Count: given.Nc, Cnonce: given.Cnonce})
	return err == nil && same(given.Response, wanted.Response)
}

func (c Config) acceptsBasic(header string) bool {
	return same(header, "Basic "+base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password)))
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
