package kserve_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/kserve"
	"gantry/pipeline/infer/repository"
)

// binaryHeading is the JSON for one FP32 input of size bytes, with binary outputs.
func binaryHeading(name, shape string, size int) string {
	return fmt.Sprintf(`{"inputs":[{"name":%q,"shape":%s,"datatype":"FP32","parameters":{"binary_data_size":%d}}],`+
		`"outputs":[{"name":"%[1]s_out","parameters":{"binary_data":true}}]}`, name, shape, size)
}

func TestTritonsHTTPEdgeCases(t *testing.T) {
	repo := openEchoes(t, repository.Options{}, nil)
	data, good := strings.Repeat("abcd", 8), oneInput("FP32", "[1]", "[1]")
	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	for name, check := range map[string]func(s *server){
		"case 1: a raw request gets its free size from its length": func(s *server) {
			s.post("list", data, headerLength, "0").expect(200, `"shape":[8],"parameters":{"binary_data_size":32}}]}`+data)
		},
		"case 2: a raw BYTES element has no prefix": func(s *server) {
			s.post("word", "427", headerLength, "0").expect(200, "]}\x03\x00\x00\x00427")
		},
		"case 3: a raw request needs a shape that it can tell": func(s *server) {
			s.post("three", data, headerLength, "0").expect(400, "needs a model with one input")
			s.post("matrix", data, headerLength, "0").expect(400, "one free size")
			s.post("words", data, headerLength, "0").expect(400, "holds one BYTES element")
		},
		"case 4: a shape overflows": func(s *server) {
			s.post("matrix", oneInput("FP32", "[16,1152921504606846978]", "[1]")).expect(400, "has more than")
			s.post("matrix", oneInput("FP32", "[4,1152921504606846978]", "[1]")).expect(400, "has more than")
		},
		"case 5: a negative size": func(s *server) {
			s.post("matrix", oneInput("FP32", "[2,-5]", "[1]")).expect(400, "Unable to parse 'shape'")
		},
		"case 6: nested data": func(s *server) {
			s.post("matrix", oneInput("FP32", "[1,1]", nested(50))).expect(200, `"data":[1.0]`)
			s.post("matrix", oneInput("FP32", "[1,1]", nested(120))).expect(400, "more than 100 levels")
		},
		"case 7: an output listed twice": func(s *server) {
			s.post("list", with(good, `"outputs":[{"name":"x_out"},{"name":"x_out"}]`)).expect(400, "already exists in request")
		},
		"case 8: a wrong header length": func(s *server) {
			for _, wrong := range []string{"99999999999", "-1", "9000", "many"} {
				s.post("list", good, headerLength, wrong).expect(400, headerLength)
				s.postChunked("list", good, headerLength, wrong).expect(400, headerLength)
			}
		},
		"case 9: too few or too many binary bytes": func(s *server) {
			heading := binaryHeading("x", "[8]", 32)
			s.post("list", heading+data[1:], headerLength, strconv.Itoa(len(heading))).expect(400, "only 31 of the body are left")
			s.post("list", heading+data+"e", headerLength, strconv.Itoa(len(heading))).expect(400, "the body goes on")
		},
		"case 10: a deeply nested index request": func(s *server) {
			s.postTo("/v2/repository/index", `{"ready":`+nested(250_000)+`}`).expect(400, "more than 100 levels")
		},
		"case 27: a picture of another size": func(s *server) {
			const size = 3 * 384 * 640 * 4
			heading := binaryHeading("images", "[1,3,384,640]", size)
			s.post("yolo", heading+strings.Repeat("a", size), headerLength, strconv.Itoa(len(heading))).
				expect(400, "unexpected shape for input 'images'", "Expected [-1,3,640,640], got [1,3,384,640]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := serveHTTP(t, repo, kserve.Options{})
			check(s)
			s.post("list", good).expect(200, `"data":[1.0]`)
		})
	}
}
