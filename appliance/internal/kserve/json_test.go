package kserve_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gantry/appliance/internal/kserve"
)

func TestJSONTensorsRoundTrip(t *testing.T) {
	s := serve(t, kserve.Options{})
	for datatype, data := range map[string]string{
		"BOOL": "[true,false,true]", "UINT8": "[0,1,255]", "UINT16": "[0,1,65535]", "UINT32": "[0,1,4294967295]",
		"UINT64": "[0,1,18446744073709551615]", "INT8": "[-128,0,127]", "INT16": "[-32768,0,32767]",
		"INT32": "[-2147483648,0,2147483647]", "INT64": "[-9223372036854775808,0,9223372036854775807]",
		"FP32": "[0.10000000149011612,NaN,-Infinity]", "FP64": "[2.0,1e+300,Infinity]", "BYTES": `["","NaN, \"[x]\\","é"]`,
	} {
		s.post(datatype, with(oneInput(datatype, "[3]", data), `"id":"a\"b","unknown":[{}],"ID":5,"outputs":null`)).expect(200, fmt.Sprintf(
			`{"id":"a\"b","model_name":%q,"model_version":"1","outputs":[{"name":"y","datatype":%[1]q,"shape":[3],"data":%s}]}`, datatype, data))
	}
	s.post("FP32", oneInput("FP32", "[0]", "[]")).expect(200, `"shape":[0],"data":[]`)
	s.post("INT8", oneInput("INT8", "[3]", "[ [1] ,\r\n\t[[2, 3]],[] ]")).expect(200, `"data":[1,2,3]`)
	s.post("INT8", oneInput("INT8", "[2]", "[300,-200]")).expect(200, `"data":[44,56]`)
	s.post("FP32", oneInput("FP32", "[4]", "[1e39,-Inf,-NaN,-0]")).expect(200, `"data":[Infinity,-Infinity,NaN,-0.0]`)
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
		"":                               "not a JSON object",
		good[:len(good)-3]:               "malformed at byte",
		good + good:                      "malformed at byte",
		`{"inputs":{}}`:                  "'inputs': it must be an array, but is {}",
		`{"inputs":[],}`:                 "a name in double quotes",
		`{"id":"\x"}`:                    "a whole string",
		`{"parameters":{"priority":-1}}`: "priority",
		`{"inputs":[]}`:                  "missing input 'x'",
		`{"inputs":[` + input + `,` + input + `]}`:                         "already exists in request",
		`{"inputs":[{"name":"x","datatype":"INT32","data":[1]}]}`:          "has no shape",
		oneInput("INT32", "[1]", "null"):                                   "needs exactly one of data",
		oneInput("INT32", "[1.5]", "[1]"):                                  "'shape': it must be a whole number from 0, but is 1.5",
		oneInput("INT32", "[2,-5]", "[1]"):                                 "but is -5",
		oneInput("INT32", "[16,1152921504606846978]", "[1]"):               "has more than",
		oneInput("INT32", "[4000000000]", "[1]"):                           "4000000000 elements, but its data has 1",
		oneInput("INT32", "[1]", "[1,2]"):                                  "its data has 2",
		oneInput("INT32", "[1,1]", "[1]"):                                  "Expected [-1], got [1,1]",
		oneInput("INT32", "["+strings.Repeat("1,", 40)+"1]", "[1]"):        "has 41 axes",
		oneInput("INT32", "[1]", "1"):                                      "must be an array",
		oneInput("INT32", "[1]", "[1.0]"):                                  "is no INT32",
		oneInput("INT32", "[1]", `[{"a":1}]`):                              "is no INT32",
		oneInput("FP32", "[1]", `[""]`):                                    "is no FP32",
		oneInput("FP32", "[1]", `["NaN"]`):                                 "is no FP32",
		oneInput("BOOL", "[1]", "[1]"):                                     "is no BOOL",
		oneInput("FP32", "[1]", "[1]"):                                     "expects 'INT32'",
		oneInput("FP16", "[1]", "[1]"):                                     "send it as binary data",
		oneInput("float", "[1]", "[1]"):                                    "unknown datatype",
		oneInput("INT32", "[1]", strings.Repeat("[", 250_000)):             "more than 100 levels",
		with(good, `"outputs":[`+strings.Repeat("{},", 20_000)+`{}]`):      "over 10000 values",
		with(good, `"id":1`):                                               "'id': it must be a string",
		with(good, `"outputs":[{"name":"y"},{"name":"y"}]`):                "already exists in request",
		with(good, `"outputs":[{"name":"`+strings.Repeat("q", 9000)+`"}]`): "qq ... qq",
		with(good, `"parameters":{"a":[1]}`):                               "parameter 'a' must be",
		with(good, `"parameters":{"a":null}`):                              "parameter 'a' must be",
		with(good, `"parameters":{"triton_a":1}`):                          "reserved",
		with(good, `"parameters":{"binary_data_output":"yes"}`):            "must be true or false",
	} {
		s.post("INT32", request).expect(400, want)
	}
}

func TestParametersReachTheModel(t *testing.T) {
	const members = `"parameters":{"a":0.5,"b":-1,"c":18446744073709551615,"d":"text","e":true,"binary_data_output":false}`
	serve(t, kserve.Options{}).post("parameters", with(oneInput("INT32", "[1]", "[1]"), members)).
		expect(200, `{\"a\":0.5, \"b\":-1, \"c\":0xffffffffffffffff, \"d\":\"text\", \"e\":true}`)
}

func TestHTTPClassification(t *testing.T) {
	s := serve(t, kserve.Options{})
	const best = `"outputs":[{"name":"y","parameters":{"classification":2}}]`
	s.post("FP32", with(oneInput("FP32", "[3]", "[0.1,0.9,0.5]"), best)).
		expect(200, `{"name":"y","datatype":"BYTES","shape":[2],"data":["0.900000:1","0.500000:2"]}`)
	s.post("BOOL", with(oneInput("BOOL", "[1]", "[true]"), best)).expect(400, "classification")
}

func TestAnEnsembleAnswersWithItsSequence(t *testing.T) {
	s := serve(t, kserve.Options{})
	close(s.proceed)
	request := oneInput("INT32", "[1]", "[1]")
	s.post("gated", request).expect(200, `"model_version":"1","parameters":{"sequence_id":0,"sequence_start":false,"sequence_end":false},"outputs"`)
	s.post("gated", with(request, `"parameters":{"sequence_id":"a","sequence_start":true}`)).
		expect(200, `{"sequence_id":"a","sequence_start":true,"sequence_end":false}`)
}
