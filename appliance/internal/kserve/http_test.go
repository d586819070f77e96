package kserve_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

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
	s.get("/v2").expect(200, `"extensions":["model_configuration","binary_tensor_data","parameters"]`)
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
	for _, path := range []string{"/v2/models/stats", "/v2/models/pair/stats", "/v2/repository/index", "/v2/systemsharedmemory/status"} {
		s.get(path).expect(501, "not supported")
	}
}

func TestBrokenModelMakesTheServerUnreadyAndSparesTheRest(t *testing.T) {
	s := serve(t, kserve.Options{}, "broken")
	const reason = `is not available`
	s.get("/v2/health/live").expect(200, "true")
	s.get("/v2/health/ready").expect(400, `"ready":false`, reason)
	s.get("/v2/models/broken/ready").expect(400, reason)
	s.post("broken", "{}").expect(404, reason)
	s.post("broken/versions/1", "{}").expect(503, reason)
	s.post("INT32", oneInput("INT32", "[1]", "[1]")).expect(200, `"data":[1]`)
	s.expectReady(false)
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

func TestJSONTensorsRoundTrip(t *testing.T) {
	s := serve(t, kserve.Options{})
	for datatype, data := range map[string]string{
		"BOOL": "[true,false,true]", "UINT8": "[0,1,255]", "UINT16": "[0,1,65535]", "UINT32": "[0,1,4294967295]",
		"UINT64": "[0,1,18446744073709551615]", "INT8": "[-128,0,127]", "INT16": "[-32768,0,32767]",
		"INT32": "[-2147483648,0,2147483647]", "INT64": "[-9223372036854775808,0,9223372036854775807]",
		"FP32": "[0.1,NaN,-Infinity]", "FP64": "[0.1,1e+300,Infinity]", "BYTES": `["","NaN, \"[x]\\","é"]`,
	} {
		s.post(datatype, with(oneInput(datatype, "[3]", data), `"id":"a\"b","unknown":[{}]`)).expect(200, fmt.Sprintf(
			`{"id":"a\"b","model_name":%q,"model_version":"1","outputs":[{"name":"y","datatype":%[1]q,"shape":[3],"data":%s}]}`, datatype, data))
	}
	s.post("FP32", oneInput("FP32", "[0]", "[]")).expect(200, `"shape":[0],"data":[]`)
	s.post("INT8", oneInput("INT8", "[3]", "[ [1] ,\r\n\t[[2, 3]],[] ]")).expect(200, `"data":[1,2,3]`)
	s.post("INT8", oneInput("INT8", "[1]", strings.Repeat("[", 50)+"7"+strings.Repeat("]", 50))).expect(200, `"data":[7]`)
	many := "[" + strings.Repeat("1,", 49_999) + "1]"
	s.postChunked("INT8", oneInput("INT8", "[50000]", many)).expect(200, many)

	request := oneInput("BYTES", "[1]", `["é"]`)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(request + "\r\n")
	s.post("BYTES", utf16).expect(200, `"data":["é"]`)
	s.post("BYTES", "\uFEFF"+request).expect(200, `"data":["é"]`)
	s.post("BYTES", request, headerLength, strconv.Itoa(len(request))).expect(200, `"data":["é"]`)
}

func TestMistakesInJSON(t *testing.T) {
	s := serve(t, kserve.Options{})
	good := oneInput("INT32", "[1]", "[1]")
	input := good[len(`{"inputs":[`) : len(good)-2]
	for request, want := range map[string]string{
		"":                 "not a JSON object",
		good[:len(good)-3]: "malformed at byte",
		good + good:        "malformed at byte",
		`{"inputs":{}}`:    "'inputs' in the JSON needs an array, but has object",
		`{"inputs":[]}`:    "missing input 'x'",
		`{"inputs":[` + input + `,` + input + `]}`:                         "already exists in request",
		`{"inputs":[{"name":"x","datatype":"INT32","data":[1]}]}`:          "has no shape",
		oneInput("INT32", "[1]", "null"):                                   "needs either data or the parameter binary_data_size",
		oneInput("INT32", "[1.5]", "[1]"):                                  "'inputs.shape' in the JSON needs an integer",
		oneInput("INT32", "[2,-5]", "[1]"):                                 "negative size",
		oneInput("INT32", "[16,1152921504606846978]", "[1]"):               "has more than",
		oneInput("INT32", "[4000000000]", "[1]"):                           "4000000000 elements, but its data has 1",
		oneInput("INT32", "[1]", "[1,2]"):                                  "its data has 2",
		oneInput("INT32", "[1,1]", "[1]"):                                  "Expected [-1], got [1,1]",
		oneInput("INT32", "["+strings.Repeat("1,", 40)+"1]", "[1]"):        "has 41 axes",
		oneInput("INT32", "[1]", "1"):                                      "must be an array",
		oneInput("INT32", "[1]", "[2147483648]"):                           "INT32 cannot hold",
		oneInput("INT32", "[1]", `[{"a":1}]`):                              "INT32 cannot hold",
		oneInput("FP32", "[1]", `[""]`):                                    "FP32 cannot hold",
		oneInput("FP32", "[1]", `[1e39]`):                                  "FP32 cannot hold",
		oneInput("BOOL", "[1]", "[1]"):                                     "BOOL cannot hold",
		oneInput("FP32", "[1]", "[1]"):                                     "expects 'INT32'",
		oneInput("FP16", "[1]", "[1]"):                                     "send it as binary data",
		oneInput("float", "[1]", "[1]"):                                    "unknown datatype",
		oneInput("INT32", "[1]", strings.Repeat("[", 250_000)):             "more than 100 levels",
		with(good, `"outputs":[`+strings.Repeat("{},", 20_000)+`{}]`):      "over 10000 values",
		with(good, `"id":1`):                                               "'id' in the JSON needs a string",
		with(good, `"outputs":[{"name":"y"},{"name":"y"}]`):                "already exists in request",
		with(good, `"outputs":[{"name":"`+strings.Repeat("q", 9000)+`"}]`): "qq ... qq",
		with(good, `"parameters":{"a":[1]}`):                               "parameter 'a' must be",
		with(good, `"parameters":{"a":null}`):                              "parameter 'a' must be",
		with(good, `"parameters":{"triton_a":1}`):                          "reserved",
		with(good, `"parameters":{"binary_data_output":"yes"}`):            "must be true or false",
	} {
		s.post("INT32", request).expect(400, want)
	}
	s.post("INT32", with(good, `"outputs":[{"name":"y","parameters":{"classification":2}}]`)).expect(501, "classification")
	s.post("INT32", with(good, `"outputs":[{"name":"y","parameters":{"shared_memory_region":"r"}}]`)).expect(501, "shared memory")
	s.post("INT32", good, "Content-Encoding", "gzip").expect(501, "uncompressed")
}

func TestParametersReachTheModel(t *testing.T) {
	const members = `"parameters":{"a":0.5,"b":-1,"c":18446744073709551615,"d":"text","e":true,"binary_data_output":false}`
	serve(t, kserve.Options{}).post("parameters", with(oneInput("INT32", "[1]", "[1]"), members)).
		expect(200, `{\"a\":0.5, \"b\":-1, \"c\":0xffffffffffffffff, \"d\":\"text\", \"e\":true}`)
}

func TestBinaryTensors(t *testing.T) {
	s := serve(t, kserve.Options{})
	const request = `{"parameters":{"binary_data_output":true},"outputs":[{"name":"d","parameters":{"binary_data":true}},{"name":"c"}],
		"inputs":[{"name":"a","datatype":"INT32","shape":[1,2],"data":[1,2]},
		{"name":"b","datatype":"INT32","shape":[1,2],"parameters":{"binary_data_size":8}}]}`
	const want = `{"model_name":"pair","model_version":"1","outputs":[{"name":"d","datatype":"INT32","shape":[1,2],` +
		`"parameters":{"binary_data_size":8}},{"name":"c","datatype":"INT32","shape":[1,2],"data":[1,2]}]}`
	length := strconv.Itoa(len(request))
	for _, post := range []func(string, string, ...string) reply{s.post, s.postChunked} {
		got := post("pair/versions/1", request+"12345678", headerLength, length)
		if got.body != want+"12345678" || got.header.Get(headerLength) != strconv.Itoa(len(want)) {
			t.Errorf("got %+v", got)
		}
		post("pair", request+"1234567", headerLength, length).expect(400, "input 'b'", "8 bytes")
		post("pair", request+"123456789", headerLength, length).expect(400, "the body goes on")
		post("pair", request+"12345678").expect(400, "the header "+headerLength+" must give its length")
		post("pair", strings.Replace(request, ":8", ":7", 1)+"1234567", headerLength, length).expect(400, "takes 8 bytes, got 7")
		post("pair", strings.Replace(request, ":8", ":9223372036854775807", 1)).expect(400, "input 'b'")
		post("pair", strings.Replace(request, ":8", ":-8", 1)).expect(400, "not a number of bytes")
		for _, wrong := range []string{"99999999999", "-1", "9000", "many"} {
			post("pair", request, headerLength, wrong).expect(400, headerLength)
		}
	}
	for datatype, data := range map[string]string{"FP16": "\x00\x3c", "BYTES": "\x01\x00\x00\x00\xff"} {
		text := fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":[1],"parameters":{"binary_data_size":%d}}]}`, datatype, len(data))
		s.post(datatype, text+data, headerLength, strconv.Itoa(len(text))).expect(400, "JSON cannot carry", "binary_data")
	}
}

func TestRawRequests(t *testing.T) {
	s := serve(t, kserve.Options{})
	data := strings.Repeat("abcd", 8)
	s.post("FP32", data, headerLength, "0").expect(200, `"shape":[8],"parameters":{"binary_data_size":32}}]}`+data)
	s.postChunked("picture", jpeg, headerLength, "0").expect(200, "]}"+jpeg)
	s.post("picture", "", headerLength, "0").expect(400, "not a picture")
	s.post("FP32", "abcde", headerLength, "0").expect(400, "multiple of 4 bytes")
	s.post("pair", data, headerLength, "0").expect(400, "needs a model with one input")
	s.post("BYTES", data, headerLength, "0").expect(400, "holds one BYTES element")
}

func TestEveryWrongWayToSendAFileNamesARightOne(t *testing.T) {
	s := serve(t, kserve.Options{})
	encoded := base64.StdEncoding.EncodeToString([]byte(jpeg))
	picture := func(data, members string) string {
		return `{"inputs":[{"name":"image_raw","datatype":"BYTES","shape":[1],"data":[` + data + `]` + members + `}]}`
	}
	for _, body := range []string{jpeg, "--form-boundary\r\n", picture(`"`+encoded+`"`, ""), picture(`{"b64":"`+encoded+`"}`, ""), picture("255,216", "")} {
		s.post("picture", body).expect(400, headerLength+": 0", `content_type\":\"base64`)
	}
	const marked = `,"parameters":{"content_type":"base64"}`
	for _, text := range []string{encoded, strings.TrimRight(encoded, "="), encoded[:4] + `\r\n` + encoded[4:] + `\n`} {
		s.post("picture", picture(`"`+text+`"`, marked)).expect(200, `"data":[255,216,255,0,98,105,110,97,114,121]`)
	}
	s.post("picture", picture(`"data:image/jpeg;base64,`+encoded+`"`, marked)).expect(400, "not bare, standard base64")
	s.post("picture", `{"inputs":[{"name":"pixels","datatype":"UINT8","shape":[1],"data":[1]}]}`).
		expect(400, "unexpected inference input 'pixels' for model 'picture', which takes 'image_raw'")
}

func TestDamagedRequestsNeverFailTheServer(t *testing.T) {
	handler := kserve.NewHTTP(openModels(t).repo, kserve.Options{})
	const binary = `{"inputs":[{"name":"x","datatype":"BYTES","shape":[1],"parameters":{"content_type":"base64","binary_data_size":8}}]}`
	samples := []struct{ model, body, length string }{
		{"FP32", with(oneInput("FP32", "[3]", `[[NaN,-1e3],["Infinity"]]`), `"parameters":{"a":1},"outputs":[{"name":"y"}]`), ""},
		{"BYTES", oneInput("BYTES", "[2]", `["a\\","\u00e9"]`), ""},
		{"BYTES", binary + "\x04\x00\x00\x00QUJD", strconv.Itoa(len(binary))},
	}
	const replacements = "\"\\[]{},:-019NI= \x00\xff"
	random, statuses := rand.New(rand.NewPCG(1, 2)), map[int]int{}
	for i := range 6000 {
		sample := samples[i%len(samples)]
		body := []byte(sample.body)
		for range random.IntN(3) {
			body[random.IntN(len(body))] = replacements[random.IntN(len(replacements))]
		}
		request := httptest.NewRequest(http.MethodPost, "/v2/models/"+sample.model+"/infer", bytes.NewReader(body))
		request.Header.Set(headerLength, sample.length)
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, request)
		if statuses[recorder.Code]++; recorder.Code != 200 && recorder.Code != 400 {
			t.Fatalf("%q got %d %s", body, recorder.Code, recorder.Body)
		}
	}
	if statuses[200] < 1500 || statuses[400] < 1500 {
		t.Errorf("the statuses are %v; about a third of the requests are whole, and most others broken", statuses)
	}
}
