package daemon

import (
	"fmt"
	"net/http"
	"strings"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/servermetrics"
)

// guarded is a handler that came through Handle. The mux has others of its own, which redirect and refuse.
type guarded struct{ http.Handler }

// Handle adds a route to the HTTP port, for callers with the role. The pattern is a ServeMux's.
// Whatever it is, /v2 and /v1/detect stay with the models' API.
func (s *Servers) Handle(pattern string, needs access.Role, h http.Handler) {
	s.log.Debug("route", "pattern", pattern, "needs", needs)
	s.routes.Handle(pattern, guarded{s.guard.Protect(httpPort, needs, h)})
}

func (s *Servers) answer(w http.ResponseWriter, r *http.Request) {
	if path := r.URL.Path; path != "/v1/detect" && path != "/v2" && !strings.HasPrefix(path, "/v2/") {
		handler, pattern := s.routes.Handler(r)
		if _, ok := handler.(guarded); ok {
			s.routes.ServeHTTP(w, r) // which fills in the path's values
			return
		}
		// While the box starts, a route that is missing may still be added.
		if pattern != "" || strings.HasPrefix(path, "/v1/") && s.api.Load() != nil {
			s.guard.Protect(httpPort, access.View, handler).ServeHTTP(w, r)
			return
		}
	}
	if api := s.api.Load(); api != nil {
		(*api).ServeHTTP(w, r)
		return
	}
	// Until the models have loaded, the box is alive but not ready.
	switch r.URL.Path {
	case "/v2/health/live":
	case "/v2/health/ready":
		stillLoading(w, r)
	default:
		s.guard.Protect(httpPort, access.View, http.HandlerFunc(stillLoading)).ServeHTTP(w, r)
	}
}

func stillLoading(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprint(w, `{"error":"the models are loading; try again shortly"}`)
}

func (s *Servers) metricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", servermetrics.Handler(s.Metrics, s.log))
	return s.guard.Protect(metricsPort, access.View, mux)
}
