package console

import (
	"net/http"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/reply"
)

// SessionRoutes adds the route by which the page learns its role.
func SessionRoutes(handle Handle) {
	handle("GET /v1/console/session", access.None, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, role := access.Caller(r.Context())
		reply.JSON(w, http.StatusOK, map[string]any{"role": role.String(), "name": name, "login": name != "" || role == access.None})
	}))
}
