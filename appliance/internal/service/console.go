package service

import (
	"net/http"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console"
	"gantry/appliance/internal/console/editor"
	"gantry/appliance/internal/console/reply"
)

// openPage adds what a browser needs before it can ask for anything of the site.
func (s *service) openPage() error {
	s.sessions = console.OpenSessions(s.guard, s.config.Node, s.config.StateDir, s.log)
	s.sessions.Routes(s.servers.Handle)
	s.servers.AnnouncePage()
	return console.PageRoutes(s.servers.Handle)
}

// openConsole adds the routes that the page calls. The plant is open by now, but the models have yet to load.
func (s *service) openConsole() {
	s.openFinder()
	s.openLive()
	s.openRecords()
	editor.New(s, s.log).Routes(s.servers.Handle)
	s.servers.Handle("GET /v1/status", access.View, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply.JSON(w, http.StatusOK, s.Overview())
	}))
}
