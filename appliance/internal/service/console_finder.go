package service

import (
	"net/http"
	"strconv"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/finder"
	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/sources"
	"gantry/pipeline/decode"
)

func (s *service) openFinder() {
	finder.New(finder.Options{
		Inherited: func(url string) sources.Config { return s.Config().SourceAt(url) },
		GPU: func() *decode.GPU {
			if !s.loaded.Load() {
				return nil
			}
			return s.engines.Decoders()
		},
		Log: s.log,
	}).Routes(s.servers.Handle)
	s.servers.Handle("GET /v1/console/engines", access.View, http.HandlerFunc(s.listEngines))
}

// listEngines says what runs each network, for which KServe has no place.
func (s *service) listEngines(w http.ResponseWriter, _ *http.Request) {
	list := []map[string]string{}
	if s.loaded.Load() {
		for _, model := range networks(s.repository.Models()) {
			d := model.Description()
			list = append(list, map[string]string{
				"model": model.Name(), "version": strconv.FormatInt(model.Version(), 10), "engine": d.Engine, "precision": d.Precision,
			})
		}
	}
	reply.JSON(w, http.StatusOK, list)
}
