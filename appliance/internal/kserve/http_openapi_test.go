package kserve_test

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"gantry/appliance/internal/kserve"
	"gantry/pipeline/infer/repository"
)

var examplePath = strings.NewReplacer("{name}", "list", "{version}", "1", "{region}", "r", "{repository}", "any")

// openAPI is the description as the server gives it, once it has been found valid.
func (s *server) openAPI() *openapi3.T {
	s.Helper()
	document, err := openapi3.NewLoader().LoadFromData([]byte(s.get("/v2/openapi.json").body))
	if err == nil {
		err = document.Validate(s.Context())
	}
	if err != nil {
		s.Fatal(err)
	}
	return document
}

func (r reply) expectDescribed(document *openapi3.T, method, pattern string) {
	r.t.Helper()
	route := &routers.Route{Spec: document, Operation: document.Paths.Value(pattern).GetOperation(method)}
	if r.status == http.StatusOK && route.Operation.Responses.Status(http.StatusOK) == nil {
		r.t.Errorf("%s %s succeeds, which the description does not say", method, pattern)
	}
	err := openapi3filter.ValidateResponse(r.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: &http.Request{Method: method}, Route: route},
		Status:                 r.status, Header: r.header, Body: io.NopCloser(strings.NewReader(r.body)),
	})
	if err != nil {
		r.t.Errorf("%s %s gave %d %.300s: %v", method, pattern, r.status, r.body, err)
	}
}

func TestOpenAPIDescribesEveryRouteAndItsAnswer(t *testing.T) {
	repo := openEchoes(t, repository.Options{Control: repository.Explicit, Load: []string{"list"}}, nil)
	s, _ := serveHTTP(t, repo, kserve.Options{SharedMemory: true})
	document, described := s.openAPI(), map[string]string{}
	for pattern, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			described[method+" "+pattern] = strings.Join(operation.Tags, ",")
			if role := kserve.RouteRoles()[method+" "+pattern]; operation.Extensions["x-role"] != role {
				t.Errorf("%s %s needs %s, but its x-role is %v", method, pattern, role, operation.Extensions["x-role"])
			}
		}
	}
	if !maps.Equal(described, kserve.RouteAPIs()) {
		t.Fatalf("openapi.yaml has\n%v\nand the route table\n%v", described, kserve.RouteAPIs())
	}
	// These need a picture model, a region or a canary, and have tests of their own.
	needMore := []string{"POST /v1/detect", "GET /v2/systemsharedmemory/region/{region}/status", "POST /v2/systemsharedmemory/region/{region}/register"}
	needMore = append(needMore, "POST /v2/canaries/{name}/start", "POST /v2/canaries/{name}/promote", "POST /v2/canaries/{name}/rollback")
	for _, route := range slices.Sorted(maps.Keys(described)) {
		method, pattern, _ := strings.Cut(route, " ")
		s.postTo("/v2/repository/models/list/load", "").expect(200, "")
		body := oneInput("FP32", "[1]", "[1]")
		binary := s.post("list", "abcd", headerLength, "0")
		switch {
		case strings.HasSuffix(pattern, "/infer"):
			binary.expectDescribed(document, method, pattern)
		case strings.Contains(pattern, "/generate"):
			body = `{"x":1}`
		default:
			body = ""
		}
		got := s.send(method, examplePath.Replace(pattern), strings.NewReader(body))
		got.expectDescribed(document, method, pattern)
		if document.Paths.Value(pattern).GetOperation(method).Responses.Status(http.StatusOK) != nil && !slices.Contains(needMore, route) {
			got.expect(200, "")
		}
	}
}

func TestEveryRouteIsRestrictedWithItsAPI(t *testing.T) {
	repo, apis := openEchoes(t, repository.Options{}, nil), kserve.RouteAPIs()
	var restrictions []kserve.Restriction
	for _, api := range slices.Compact(slices.Sorted(maps.Values(apis))) {
		restrictions = append(restrictions, kserve.Restriction{APIs: []string{api}, Key: "key-" + api, Value: "secret"})
	}
	s, _ := serveHTTP(t, repo, kserve.Options{HTTPRestricted: restrictions})
	for route, api := range apis {
		method, path, _ := strings.Cut(examplePath.Replace(route), " ")
		s.send(method, path, nil).expect(403, "This API is restricted, expecting header 'key-"+api+"'")
		s.send(method, path, nil, "key-"+api, "wrong").expect(403, "restricted")
		if got := s.send(method, path, nil, "key-"+api, "secret"); got.status == 403 || got.status == 0 {
			t.Errorf("%s with its header got %d %s", route, got.status, got.body)
		}
	}
}
