package daemon

import (
	"log/slog"
	"net/http"
	"testing"

	"gantry/appliance/internal/testbroker"
)

func TestPortsWithoutAGuardKeepOtherSitesOut(t *testing.T) {
	servers, err := Listen(Ports{anyPort, anyPort, anyPort}, nil, slog.New(slog.DiscardHandler))
	r := &rig{T: t, Servers: servers}
	r.check(err)
	defer r.Stop(testbroker.Patience)
	r.serveModels()
	r.Start()
	for _, url := range []string{"http://" + r.address(httpPort) + "/v2", "http://" + r.address(metricsPort) + "/metrics"} {
		for origin, want := range map[string]int{"": http.StatusOK, "http://127.0.0.1:1": http.StatusForbidden} {
			request, err := http.NewRequest(http.MethodGet, url, nil)
			r.check(err)
			request.Host, request.Close = "triton.plant.example", true
			if origin != "" {
				request.Header.Set("Origin", origin)
			}
			response, err := http.DefaultClient.Do(request)
			r.check(err)
			if response.Body.Close(); response.StatusCode != want {
				t.Errorf("%s from %q: got %s, want %d", url, origin, response.Status, want)
			}
		}
	}
}
