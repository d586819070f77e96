// Package console is the web page of `gantry run`: its files, and the logins of the browsers that show it.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"gantry/appliance/internal/access"
)

//go:embed web
var web embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"media-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// contentTypes stand in for package mime, which takes the machine's own table: a wrong one stops every script.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handle adds a route for callers with the role.
type Handle = func(pattern string, needs access.Role, h http.Handler)

// PageRoutes adds the page's files, which hold nothing of the site. Each has a route of its own, so that any other path
// stays with the models' API.
func PageRoutes(handle Handle) error {
	return fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := web.ReadFile(name)
		if err != nil {
			return err
		}
		pattern := "GET /console" + strings.TrimPrefix(name, "web")
		if name == "web/index.html" {
			pattern = "GET /{$}"
		}
		handle(pattern, access.None, file(content, contentTypes[path.Ext(name)]))
		return nil
	})
}

func file(content []byte, contentType string) http.HandlerFunc {
	sum := sha256.Sum256(content)
	tag := fmt.Sprintf(`"%x"`, sum[:12])
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", contentType)
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		// The guard knows the page's own requests by their Referer, where the browser sends nothing better.
		header.Set("Referrer-Policy", "same-origin")
		// The browser asks each time, so that it never mixes the files of two releases.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}
