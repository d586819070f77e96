package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// longestWait is how long a request waits for a file that is still being made. It is under the usual timeouts of clients.
const longestWait = 20 * time.Second

// Handler serves the files. It takes whole paths, which begin with Route.
func (s *Store) Handler() http.Handler { return http.HandlerFunc(s.serve) }

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "evidence can only be read; use GET")
		return
	}
	name, routed := strings.CutPrefix(r.URL.Path, Route)
	stamp, ours := stampOf(name)
	if !routed || !ours {
		refuse(w, http.StatusNotFound, "this is no address of evidence; take one from an event")
		return
	}
	if p := s.shelf.pending(name); p != nil {
		select {
		case <-p.settled:
		case <-r.Context().Done():
			return
		case <-time.After(longestWait):
			w.Header().Set("Retry-After", "5")
			refuse(w, http.StatusServiceUnavailable, "this file is still being recorded; try again shortly")
			return
		}
	}
	f, err := s.shelf.open(name, stamp)
	if errors.Is(err, fs.ErrNotExist) {
		refuse(w, http.StatusNotFound, "this file was removed by the size or age cap, or could not be made")
		return
	} else if err != nil {
		refuse(w, http.StatusInternalServerError, "this file cannot be read; check the box's disk")
		return
	}
	defer f.Close()
	contentType := plainKind.contentType
	if path.Ext(name) == clipKind.extension {
		contentType = clipKind.contentType
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "private, max-age=3600, immutable")
	w.Header().Set("ETag", fmt.Sprintf("%q", path.Base(name)))
	http.ServeContent(w, r, "", time.Time{}, f)
}

// open follows no link to the file, and none that leads out of the folder.
func (s *shelf) open(name string, stamp int64) (*os.File, error) {
	if s.expired(stamp) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(s.dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return root.Open(name)
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": message}) // the client may have gone
}
