package service

import (
	"context"
	"net/http"
	"testing"
)

func TestTheConsoleAnswersWhileModelsLoad(t *testing.T) {
	r, loading := newRig(t, "dock"), make(chan struct{}, 1)
	r.engines.beforeLoad = func(ctx context.Context) {
		loading <- struct{}{}
		<-ctx.Done()
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := r.start(ctx)
	<-loading
	for _, path := range []string{"/", "/console/app.js", "/v1/console/session", "/v1/status", "/v1/console/cameras", "/v1/events", "/v1/console/tags"} {
		if status := r.request(t, path, ""); status != http.StatusOK {
			t.Errorf("%s gave %d", path, status)
		}
	}
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
