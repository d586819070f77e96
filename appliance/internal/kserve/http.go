package kserve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// contentTypeJSON has no charset, or the kserve client does not show an error's text.
const contentTypeJSON = "application/json"

// httpServer answers the routes under /v2.
type httpServer struct{ *service }

// route is a handler that leaves writing its error to the caller.
type route func(http.ResponseWriter, *http.Request) error

// NewHTTP returns the handler for the HTTP side. It sets its own deadlines on bodies, so the server needs only
// ReadHeaderTimeout and IdleTimeout.
func NewHTTP(repo *repository.Repository, options Options) http.Handler {
	s := httpServer{newService(repo, options, "http")}
	mux := http.NewServeMux()
	mux.Handle("/v2", only(http.MethodGet, s.serverMetadata))
	mux.Handle("/v2/health/live", only(http.MethodGet, s.live))
	mux.Handle("/v2/health/ready", only(http.MethodGet, s.ready))
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		mux.Handle(model, only(http.MethodGet, s.modelMetadata))
		mux.Handle(model+"/ready", only(http.MethodGet, s.modelReady))
		mux.Handle(model+"/config", only(http.MethodGet, s.modelConfig))
		mux.Handle(model+"/infer", only(http.MethodPost, s.infer))
		for _, rest := range []string{"/stats", "/generate", "/generate_stream"} {
			mux.Handle(model+rest, route(notImplemented))
		}
	}
	for _, pattern := range []string{
		"/v2/repository/", "/v2/systemsharedmemory/", "/v2/cudasharedmemory/", "/v2/logging",
		"/v2/trace/setting", "/v2/models/{name}/trace/setting",
	} {
		mux.Handle(pattern, route(notImplemented))
	}
	mux.Handle("/", route(notFound))
	return mux
}

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := newBody(w, r)
	r = r.WithContext(r.Context()) // the server keeps its own view of the body
	r.Body = body
	if err := handle(w, r); err != nil {
		body.discard()
		_ = writeJSON(w, classify(err).http, map[string]string{"error": message(err)}) // a string always encodes
	}
}

func only(method string, handle route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		if strings.Trim(r.PathValue("version"), "0123456789") != "" {
			return notFound(w, r)
		}
		if r.Method != method && (r.Method != http.MethodHead || method != http.MethodGet) {
			w.Header().Set("Allow", method)
			return infer.Errorf(errWrongMethod, "%s takes %s, not %s", r.URL.Path, method, r.Method)
		}
		return handle(w, r)
	}
}

func notFound(_ http.ResponseWriter, r *http.Request) error {
	return infer.Errorf(infer.ErrNotFound, "%s is not a route; inference is POST /v2/models/NAME[/versions/NUMBER]/infer", r.URL.Path)
}

func notImplemented(_ http.ResponseWriter, r *http.Request) error {
	return unsupported("%s is not supported; GET /v2 lists the extensions that are", r.URL.Path)
}

// writeJSON reports only a value that cannot be encoded. Nothing can be done for a client that has gone.
func writeJSON(w http.ResponseWriter, status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	w.Header().Set("Content-Type", contentTypeJSON)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	writeBody(w, status, data)
	return nil
}

func writeMessage(w http.ResponseWriter, m proto.Message, err error) error {
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, messageJSON(m.ProtoReflect()))
}

// The health routes have a body, unlike Triton's, because the kserve client parses one.
func (s httpServer) live(w http.ResponseWriter, r *http.Request) error {
	response, err := s.ServerLive(r.Context(), nil)
	return writeMessage(w, response, err)
}

func (s httpServer) ready(w http.ResponseWriter, _ *http.Request) error {
	if err := s.repo.Err(); err != nil {
		return writeJSON(w, http.StatusBadRequest, map[string]any{"ready": false, "error": message(err)})
	}
	return writeJSON(w, http.StatusOK, map[string]any{"ready": true})
}

func (s httpServer) modelReady(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	if _, err := s.model(name, r.PathValue("version")); err != nil {
		return writeJSON(w, http.StatusBadRequest, map[string]any{"name": name, "ready": false, "error": message(err)})
	}
	return writeJSON(w, http.StatusOK, map[string]any{"name": name, "ready": true})
}

func (s httpServer) serverMetadata(w http.ResponseWriter, r *http.Request) error {
	response, err := s.ServerMetadata(r.Context(), nil)
	return writeMessage(w, response, err)
}

func (s httpServer) modelMetadata(w http.ResponseWriter, r *http.Request) error {
	response, err := s.ModelMetadata(r.Context(), &tritonpb.ModelMetadataRequest{Name: r.PathValue("name"), Version: r.PathValue("version")})
	if err != nil && r.URL.Path == "/v2/models/stats" {
		return notImplemented(w, r)
	}
	return writeMessage(w, response, err)
}

func (s httpServer) modelConfig(w http.ResponseWriter, r *http.Request) error {
	response, err := s.ModelConfig(r.Context(), &tritonpb.ModelConfigRequest{Name: r.PathValue("name"), Version: r.PathValue("version")})
	return writeMessage(w, response.GetConfig(), err)
}
