package kserve_test

import (
	"strings"
	"testing"

	"gantry/appliance/internal/kserve"
)

func TestGenerateMapsFlatJSON(t *testing.T) {
	s := serve(t, kserve.Options{})
	for _, c := range []struct {
		model, body string
		status      int
		want        string
	}{
		{"BYTES", `{"x":"a \"b\"\n]"}`, 200, `{"model_name":"BYTES","model_version":"1","y":"a \"b\"\n]"}`},
		{"BYTES", "\ufeff" + `{"x":["a","b"],"id":"7"}`, 200, `{"id":"7","model_name":"BYTES","model_version":"1","y":["a","b"]}`},
		{"BOOL", `{"parameters":{"x":true},"unset":null}`, 200, `"y":true}`},
		{"FP32", `{"x":[]}`, 200, `"y":[]}`},
		{"scores", `{"x":[1,2.5,3,4,5]}`, 200, `"y":[1`},
		{"pair/versions/1", `{"a":[1,2,3,4],"b":[[5,6],[7,8]]}`, 200, `"model_version":"1","c":[1,2,3,4],"d":[5,6,7,8]}`},
		{"parameters", `{"x":1,"stream":false,"priority":1,"parameters":{"heat":0.5}}`, 200, `{\"heat\":0.5, \"stream\":false}`},
		{"series", `{"x":0,"sequence_id":3,"sequence_start":true,"sequence_end":true}`, 200, `"y":0}`},

		{"absent", `{}`, 404, "unknown model"},
		{"INT32", ``, 400, "not a JSON object"},
		{"INT32", `{"x":1`, 400, "malformed"},
		{"INT32", `{"x":1} 2`, 400, "malformed"},
		{"INT32", `{"x":"1"}`, 400, "which is no INT32"},
		{"INT32", `{"x":{"a":1}}`, 400, "which is no INT32"},
		{"INT32", `{"x":1,"parameters":{"x":2}}`, 400, "already exists"},
		{"INT32", `{"x":1,"stops":["a"]}`, 400, "parameter 'stops' has invalid type"},
		{"INT32", `{"x":1,"parameters":7}`, 400, "must be an object"},
		{"INT32", `{"x":1,"parameters":{"parameters":{}}}`, 400, "invalid type"},
		{"INT32", `{"x":` + strings.Repeat("[", 200), 400, "nested more than"},
		{"BYTES", `{"x":1}`, 400, "takes strings"},
		{"FP16", `{"x":1}`, 400, "JSON cannot carry"},
		{"pair", `{"a":[1,2,3],"b":[1,2]}`, 400, "3 elements, which do not fill its shape [-1 2]"},
		{"failing", `{"x":1}`, 500, "the engine broke"},
	} {
		s.postTo("/v2/models/"+c.model+"/generate", c.body).expect(c.status, c.want)
	}
	s.postTo("/v2/models/INT32/generate_stream", `{"x":[1,2]}`).expect(200, `data: {"model_name":"INT32","model_version":"1","y":[1,2]}`+"\n\n")
}
