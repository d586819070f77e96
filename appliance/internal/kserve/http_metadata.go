package kserve

import (
	_ "embed"
	"fmt"
	"net/http"
	"sync"

	"github.com/goccy/go-yaml"

	"gantry/internal/tritonpb"
)

//go:embed openapi.yaml
var openAPIText []byte

var openAPIJSON = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON(openAPIText) })

func (*httpServer) openAPI(x *httpExchange) error {
	text, err := openAPIJSON()
	if err != nil {
		return fmt.Errorf("read the OpenAPI file: %w", err)
	}
	x.writeJSONText(http.StatusOK, text)
	return nil
}

// writeHealth gives a body, unlike Triton, because the kserve client parses one. The member key is whether fault is nil.
func (h *httpServer) writeHealth(x *httpExchange, answer object, key string, fault error) error {
	status := http.StatusBadRequest
	if h.draining() {
		status, fault = http.StatusServiceUnavailable, errDraining
	}
	if answer[key] = fault == nil; fault == nil {
		return x.writeJSON(http.StatusOK, answer)
	}
	answer["error"] = message(fault)
	return x.writeJSON(status, answer)
}

func (h *httpServer) live(x *httpExchange) error { return h.writeHealth(x, object{}, "live", nil) }

func (h *httpServer) ready(x *httpExchange) error {
	return h.writeHealth(x, object{}, "ready", h.readinessFor(x.r.Context()))
}

func (h *httpServer) modelReady(x *httpExchange) error {
	name := x.r.PathValue("name")
	_, err := h.model(name, x.r.PathValue("version"))
	return h.writeHealth(x, object{"name": name}, "ready", err)
}

func (h *httpServer) serverMetadata(x *httpExchange) error {
	return x.writeMessage(h.ServerMetadata(x.r.Context(), nil))
}

func (h *httpServer) modelMetadata(x *httpExchange) error {
	return x.writeMessage(h.ModelMetadata(x.r.Context(), &tritonpb.ModelMetadataRequest{Name: x.r.PathValue("name"), Version: x.r.PathValue("version")}))
}

func (h *httpServer) modelConfig(x *httpExchange) error {
	response, err := h.ModelConfig(x.r.Context(), &tritonpb.ModelConfigRequest{Name: x.r.PathValue("name"), Version: x.r.PathValue("version")})
	return x.writeMessage(response.GetConfig(), err)
}

func (h *httpServer) statistics(x *httpExchange) error {
	return x.writeMessage(h.ModelStatistics(x.r.Context(), &tritonpb.ModelStatisticsRequest{Name: x.r.PathValue("name"), Version: x.r.PathValue("version")}))
}
