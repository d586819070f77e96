package kserve_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/kserve"
)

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
	}
	for datatype, data := range map[string]string{"FP16": "\x00\x3c", "BYTES": "\x01\x00\x00\x00\xff"} {
		text := fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":[1],"parameters":{"binary_data_size":%d}}]}`, datatype, len(data))
		s.post(datatype, text+data, headerLength, strconv.Itoa(len(text))).expect(400, "JSON cannot carry", "binary_data")
	}
}

func TestRawRequests(t *testing.T) {
	s := serve(t, kserve.Options{})
	data := strings.Repeat("abcd", 8)
	s.postChunked("picture", jpeg, headerLength, "0").expect(200, "]}"+jpeg)
	s.post("picture", "", headerLength, "0").expect(400, "not a picture")
	s.post("FP32", "abcde", headerLength, "0").expect(400, "multiple of 4 bytes")
	s.postChunked("FP32", data, headerLength, "0").expect(200, `"shape":[8]`, data)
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

func packed(encoding, text string) string {
	var data bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&data)
	if encoding == "deflate" {
		w = zlib.NewWriter(&data)
	}
	_, _ = io.WriteString(w, text) // memory takes all
	w.Close()
	return data.String()
}

func (r reply) unpacked() string {
	r.t.Helper()
	var body io.Reader = strings.NewReader(r.body)
	var err error
	switch r.header.Get("Content-Encoding") {
	case "gzip":
		body, err = gzip.NewReader(body)
	case "deflate":
		body, err = zlib.NewReader(body)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	text, err := io.ReadAll(body)
	if err != nil {
		r.t.Fatal(err)
	}
	return string(text)
}

func TestHTTPCompression(t *testing.T) {
	const limit = 1 << 16
	s := serve(t, kserve.Options{MaxRequestBytes: limit})
	const heading = `{"parameters":{"binary_data_output":true},"inputs":[{"name":"x","datatype":"INT8","shape":[4],"parameters":{"binary_data_size":4}}]}`
	length := strconv.Itoa(len(heading))
	plain := s.post("INT8", heading+"abcd", headerLength, length)
	plain.expect(200, "]}abcd")
	for _, encoding := range []string{"gzip", "deflate"} {
		post := func(body, length string) reply {
			return s.post("INT8", body, headerLength, length, "Content-Encoding", encoding)
		}
		whole := packed(encoding, heading+"abcd")
		post(whole, length).expect(200, plain.body)
		post(packed(encoding, oneInput("INT8", "[1]", "[5]")), "").expect(200, `"data":[5]`)
		post(packed(encoding, strings.Repeat("a", limit)), "0").expect(200, `"shape":[65536]`)
		post(packed(encoding, strings.Repeat("a", limit+1)), "0").expect(400, "the inflated body", "limited to 65536")
		post(whole[:len(whole)-1], length).expect(400, "unexpected EOF")
		post(whole[:len(whole)-1]+string(whole[len(whole)-1]&0x7f^1), length).expect(400, "checksum")
		post(heading, "").expect(400, "not in its Content-Encoding")
	}
	refused := s.post("INT8", "x", "Content-Encoding", "br")
	if refused.expect(501, "br"); refused.header.Get("Accept-Encoding") != "gzip, deflate" {
		t.Errorf("the headers are %v", refused.header)
	}
	for accepted, want := range map[string]string{
		"gzip": "gzip", "deflate, gzip": "deflate", "gzip;q=0.5, br, deflate; q=0.6": "deflate", "identity, gzip": "", "gzip;q=0": "", "*": "",
	} {
		got := s.post("INT8", heading+"abcd", headerLength, length, "Accept-Encoding", accepted)
		if got.header.Get("Content-Encoding") != want || got.unpacked() != plain.body || got.header.Get(headerLength) != plain.header.Get(headerLength) {
			t.Errorf("Accept-Encoding %s got %+v", accepted, got)
		}
	}
}
