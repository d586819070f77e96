package kserve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/access"
	"gantry/pipeline/infer"
)

// contentTypeJSON has no charset, or the kserve client does not show an error's text.
const contentTypeJSON = "application/json"

// httpServer answers the routes.
type httpServer struct {
	*service
	mux *http.ServeMux
}

// httpExchange is one request and its response. A route answers through it, or returns an error and leaves that to fail.
type httpExchange struct {
	w    http.ResponseWriter
	r    *http.Request
	body body
}

// object is a JSON object to be encoded.
type object = map[string]any

// HTTP returns the handler for /v2 and /v1/detect. It sets its own deadlines on bodies, so the server needs only
// ReadHeaderTimeout and IdleTimeout.
func (s *Server) HTTP() http.Handler {
	h := &httpServer{service: s.web, mux: http.NewServeMux()}
	byPattern := map[string][]route{"/": nil}
	for _, route := range routes() {
		byPattern[route.pattern] = append(byPattern[route.pattern], route)
	}
	for pattern, choices := range byPattern {
		h.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { h.answer(w, r, choices) })
	}
	return h
}

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if escaped := r.URL.EscapedPath(); path.Clean(escaped) != escaped {
		h.answer(w, r, nil) // the mux would redirect
		return
	}
	h.mux.ServeHTTP(w, r)
}

// answer takes the routes that have the request's path.
func (h *httpServer) answer(w http.ResponseWriter, r *http.Request, choices []route) {
	chosen, allowed, err := choose(r, choices)
	if err != nil {
		chosen.needs = access.View // to be told of the mistake
	}
	h.options.Guard.Protect("http", chosen.needs, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &httpExchange{w: w, r: r, body: newBody(w, r)}
		if allowed != "" {
			w.Header().Set("Allow", allowed)
		}
		if err == nil {
			err = h.permit(chosen.api, r.Header.Values)
		}
		if err == nil {
			err = chosen.handle(h, x)
		}
		if err != nil {
			x.fail(err)
		}
	})).ServeHTTP(w, r)
}

// choose gives the allowed methods if the request has another.
func choose(r *http.Request, choices []route) (chosen route, allowed string, err error) {
	if len(choices) == 0 || strings.Trim(r.PathValue("version"), "0123456789") != "" {
		return route{}, "", infer.Errorf(infer.ErrNotFound, "Not Found: %s is not a route; /v2/openapi.json lists them", r.URL.Path)
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if at := slices.IndexFunc(choices, func(choice route) bool { return choice.method == method }); at >= 0 {
		return choices[at], "", nil
	}
	var methods []string
	for _, choice := range choices {
		methods = append(methods, choice.method)
	}
	return route{}, strings.Join(methods, ", "),
		infer.Errorf(errWrongMethod, "Method Not Allowed: %s takes %s, not %s", r.URL.Path, strings.Join(methods, " or "), r.Method)
}

// fail answers at once, however much of the body is still to come.
func (x *httpExchange) fail(err error) {
	if x.body.short() {
		x.body.discard()
	} else {
		x.w.Header().Set("Connection", "close")
		defer x.body.discard()
		defer func() { _ = x.body.control.Flush() }() // nothing can be done for a client that has gone
	}
	_ = x.writeJSON(classify(err).http, object{"error": message(err)}) // a string always encodes
}

// admit gives a request its share of the limits, which the caller releases.
func (h *httpServer) admit(x *httpExchange) (*ticket, error) {
	if err := h.limiter.checkSize("the body", x.body.length); err != nil {
		return nil, err
	}
	return h.limiter.admit()
}

// writeJSON reports only a value that cannot be encoded.
func (x *httpExchange) writeJSON(status int, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	x.writeJSONText(status, text)
	return nil
}

func (x *httpExchange) writeJSONText(status int, text []byte) {
	x.w.Header().Set("Content-Type", contentTypeJSON)
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.write(status, text)
}

// writeMessage answers with the result of one of service's calls.
func (x *httpExchange) writeMessage(m proto.Message, err error) error {
	if err != nil {
		return err
	}
	return x.writeJSON(http.StatusOK, messageJSON(m.ProtoReflect()))
}

// writeDone is writeMessage for a call whose answer is empty.
func (x *httpExchange) writeDone(_ proto.Message, err error) error {
	if err == nil {
		x.writeJSONText(http.StatusOK, nil)
	}
	return err
}
