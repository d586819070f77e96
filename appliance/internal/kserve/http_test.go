package kserve_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"gantry/appliance/internal/kserve"
)

const headerLength = "Inference-Header-Content-Length"

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// send takes headers as a name and a value in turn.
func (s *server) send(method, path string, body io.Reader, headers ...string) reply {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, s.http.URL+path, body)
	if err != nil {
		s.Fatal(err)
	}
	request.Header.Set("Accept-Encoding", "identity")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.http.Client().Do(request)
	if err != nil {
		return reply{t: s.T, body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{s.T, response.StatusCode, response.Header, string(text)}
}

func (s *server) get(path string) reply { return s.send(http.MethodGet, path, nil) }

func (s *server) post(model, body string, headers ...string) reply {
	return s.send(http.MethodPost, "/v2/models/"+model+"/infer", strings.NewReader(body), headers...)
}

// postChunked hides the body's length from the client.
func (s *server) postChunked(model, body string, headers ...string) reply {
	return s.send(http.MethodPost, "/v2/models/"+model+"/infer", io.MultiReader(strings.NewReader(body)), headers...)
}

func (r reply) expect(status int, texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if r.status != status || !strings.Contains(r.body, text) {
			r.t.Errorf("got %d %.600s\nwant %d with %s", r.status, r.body, status, text)
		}
	}
	if contentType := r.header.Get("Content-Type"); r.status != http.StatusOK && contentType != "application/json" {
		r.t.Errorf("status %d has Content-Type %q", r.status, contentType)
	}
}

func oneInput(datatype, shape, data string) string {
	return fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":%s,"data":%s}]}`, datatype, shape, data)
}

// with adds members to a request.
func with(request, members string) string { return "{" + members + "," + request[1:] }

func TestRoutes(t *testing.T) {
	s := serve(t, kserve.Options{})
	s.get("/v2/health/live").expect(200, `{"live":true}`)
	s.get("/v2/health/ready").expect(200, `{"ready":true}`)
	s.get("/v2").expect(200, `"binary_tensor_data"`)
	s.get("/v2/models/pair/ready").expect(200, `{"name":"pair","ready":true}`)
	s.get("/v2/models/pair").expect(200, `"versions":["1","2"]`, `"platform":"test"`, `{"datatype":"INT32","name":"a","shape":[-1,2]}`)
	s.get("/v2/models/pair/versions/1").expect(200, `"versions":["1"]`)
	s.get("/v2/models/p%61ir/versions/3").expect(404, "Request for unknown model")
	s.get("/v2/models/pair/versions/one").expect(404, "not a route")
	s.get("/v2/models/pair/versions/99999999999999999999").expect(400, "must be a number from 1")
	s.get("/v2/models/..%2Fpair/config").expect(404, "'../pair' is not found")
	s.get("/v2/models/absent/ready").expect(400, "Request for unknown model")
	s.get("/v2/models/pair/infer").expect(405, "takes POST")
	s.get("/v1/models").expect(404, "not a route")
	for _, path := range []string{"/v2/", "/v2//models", "/v2/models/pair/", "/v2/models/x/../pair"} {
		s.get(path).expect(404, "not a route")
	}
	s.send(http.MethodHead, "/v2/health/live", nil).expect(200, "")
	s.get("/v2/logging").expect(200, `"log_verbose_level":0`, `"log_format":"default"`)
	s.send(http.MethodPost, "/v2/logging", strings.NewReader(`{"log_verbose_level":3}`)).expect(501, "cannot be changed")
	s.send(http.MethodPost, "/v2/trace/setting", strings.NewReader(`{"trace_level":["OFF"],"trace_rate":null}`)).
		expect(200, `"trace_level":["OFF"]`, `"trace_rate":"1000"`)
}

func TestCase22BrokenModelMakesTheServerUnreadyAndSparesTheRest(t *testing.T) {
	s := serve(t, kserve.Options{}, "broken")
	const reason = "broken"
	s.get("/v2/health/live").expect(200, "true")
	s.get("/v2/health/ready").expect(400, `"ready":false`, reason)
	s.get("/v2/models/broken/ready").expect(400, reason)
	s.post("broken", "{}").expect(404, reason)
	s.post("broken/versions/1", "{}").expect(503, reason)
	s.post("INT32", oneInput("INT32", "[1]", "[1]")).expect(200, `"data":[1]`)
}

func TestConfigIsSpeltAsTritonDoes(t *testing.T) {
	s := serve(t, kserve.Options{})
	pair := s.get("/v2/models/pair/config")
	pair.expect(200, `"data_type":"TYPE_INT32","dims":[2],"format":"FORMAT_NONE"`, `"max_queue_delay_microseconds":5,`,
		`"preferred_batch_size":[4]`, `"parameters":{"note":{"string_value":"{'a': 1}"}}`, `"version_policy":{"all":{}}`,
		`"model_warmup":[]`, `"metric_tags":{}`, `"optional":false`)
	if strings.Contains(pair.body, "null") || strings.Contains(pair.body, "sequence_batching") {
		t.Errorf("an unset message is printed: %s", pair.body)
	}
	s.get("/v2/models/picture/config").expect(200, `"model_version":-1`, `"input_map":{"x":"image_raw"}`, `"platform":"ensemble"`)
}

func TestHTTPStatistics(t *testing.T) {
	s := serve(t, kserve.Options{})
	s.post("INT32", oneInput("INT32", "[1]", "[1]")).expect(200, "")
	s.get("/v2/models/INT32/versions/1/stats").expect(200, `{"model_stats":[{`, `"inference_count":1,`, `"success":{"count":1,"ns":`,
		`"cache_hit":{"count":0,"ns":0}`, `"response_stats":{}`, `"memory_usage":[]`, `"batch_size":1,`, `"version":"1"`)
	s.get("/v2/models/stats").expect(200, `"name":"INT32"`, `"name":"picture"`)
	s.get("/v2/models/absent/stats").expect(400, "absent")
	s.get("/v2/models/pair/versions/3/stats").expect(400, "pair")
}

func TestHTTPForwardsTheHeadersNamed(t *testing.T) {
	s := serve(t, kserve.Options{HTTPForward: regexp.MustCompile("^x-line")})
	s.post("parameters", oneInput("INT32", "[1]", "[1]"), "X-Line", "7", "X-Other", "8").expect(200, `{\"x-line\":\"7\"}`)
}
