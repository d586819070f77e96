// Package records serves what the box has recorded and what it offers: the stored events, and the tags with their values.
package records

import (
	"net/http"
	"sync/atomic"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

// Source is the running box.
type Source struct {
	Feed     *feed.Feed
	Evidence *evidence.Store
	// Config returns the one in force, which a reload replaces and never edits.
	Config func() *config.Config
	// Publisher and Node return nil while their output is off.
	Publisher func() *publish.Publisher
	Node      func() *sparkplug.Node
}

// Records is safe for any number of goroutines.
type Records struct {
	source Source
	// downloads holds a token for each CSV of events that is under way.
	downloads chan struct{}
	catalogue atomic.Pointer[catalogue]
}

// New starts nothing.
func New(source Source) *Records {
	return &Records{source: source, downloads: make(chan struct{}, maxDownloads)}
}

// Routes adds the routes. Those outside /v1/console/ are stable.
func (x *Records) Routes(handle func(pattern string, needs access.Role, h http.Handler)) {
	handle("GET /v1/events", access.View, http.HandlerFunc(x.listEvents))
	handle("GET /v1/events.csv", access.View, http.HandlerFunc(x.exportEvents))
	handle("GET /v1/console/events/choices", access.View, http.HandlerFunc(x.listChoices))
	handle("GET /v1/console/tags", access.View, http.HandlerFunc(x.listTags))
	handle("GET /v1/console/tags.csv", access.View, http.HandlerFunc(x.exportTags))
}

func offerCSV(w http.ResponseWriter, name string) {
	header := w.Header()
	header.Set("Content-Type", "text/csv; charset=utf-8")
	header.Set("Content-Disposition", `attachment; filename="`+name+`"`)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
}
