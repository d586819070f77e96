package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"gantry/appliance/internal/access"
)

func TestEveryFileIsServedWithItsTypeAndPolicy(t *testing.T) {
	mux, paths := http.NewServeMux(), []string{}
	check(t, PageRoutes(func(pattern string, _ access.Role, h http.Handler) {
		mux.Handle(pattern, h)
		paths = append(paths, strings.TrimSuffix(strings.TrimPrefix(pattern, "GET "), "{$}"))
	}))
	get := func(path, tag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		r.Header.Set("If-None-Match", tag)
		mux.ServeHTTP(w, r)
		return w
	}
	pageTag := get("/", "").Header().Get("ETag")
	for _, path := range paths {
		w := get(path, "")
		if w.Code != 200 || w.Header().Get("Content-Type") == "" || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d %v", path, w.Code, w.Header())
		}
		if get(path, w.Header().Get("ETag")).Code != 304 || path != "/" && get(path, pageTag).Code != 200 {
			t.Errorf("%s: its ETag does not stand for its content", path)
		}
	}
	for _, link := range regexp.MustCompile(`(?:href|src)="([^#"]+)"`).FindAllStringSubmatch(get("/", "").Body.String(), -1) {
		if get("/"+link[1], "").Code != 200 {
			t.Errorf("the page needs %s, which is not served", link[1])
		}
	}
}

func TestNoScriptTurnsTextIntoMarkup(t *testing.T) {
	markup := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|createContextualFragment|DOMParser`)
	check(t, fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := web.ReadFile(name)
		if found := markup.Find(content); found != nil {
			t.Errorf("%s uses %s; build elements with lib/dom.js", name, found)
		}
		return err
	}))
}
