//go:build peers

package peers

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health/grpc_health_v1" // its messages are looked up by name
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	_ "gantry/internal/tritonpb" // its messages are looked up by name
)

const jsonLength = "Inference-Header-Content-Length"

// request is sent to both servers.
type request struct {
	method, target string   // an HTTP method and path, or "gRPC" and a method's name
	body           string   // for gRPC, messages as JSON
	headers        []string // names and values
	excuse         string   // the name of a difference that this request, and few others, must show
}

func get(path string) request { return request{method: "GET", target: path} }

func post(path, body string, headers ...string) request {
	return request{method: "POST", target: path, body: body, headers: headers}
}

func rpc(name, messages string) request { return request{method: "gRPC", target: name, body: messages} }

func (r request) differs(name string) request {
	r.excuse = name
	return r
}

// answer has a status, and a body that is decoded JSON.
type answer map[string]any

func (s *server) send(t *testing.T, r request) answer {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if r.method == "gRPC" {
		return s.sendGRPC(ctx, t, r)
	}
	return s.sendHTTP(ctx, t, r)
}

func (s *server) sendHTTP(ctx context.Context, t *testing.T, r request) answer {
	message, err := http.NewRequestWithContext(ctx, r.method, "http://"+s.http+r.target, strings.NewReader(r.body))
	check(t, err)
	for i := 0; i < len(r.headers); i += 2 {
		message.Header.Set(r.headers[i], r.headers[i+1])
	}
	response, err := httpClient.Do(message)
	check(t, err)
	defer response.Body.Close()
	a := answer{"status": response.StatusCode}
	var reader io.Reader = response.Body
	switch a["encoding"] = response.Header.Get("Content-Encoding"); a["encoding"] {
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "deflate":
		reader, err = zlib.NewReader(reader)
	}
	check(t, err)
	body, err := io.ReadAll(reader)
	check(t, err)
	if length, err := strconv.Atoi(response.Header.Get(jsonLength)); err == nil {
		body, a["binary"] = body[:length], hex.EncodeToString(body[length:])
	}
	if len(body) > 0 {
		if a["type"] = response.Header.Get("Content-Type"); bytes.HasPrefix(body, []byte("data: ")) { // as a list of the events
			body = fmt.Appendf(nil, "[%s]", bytes.ReplaceAll(body[len("data: "):], []byte("\n\ndata: "), []byte(",")))
		}
		a["body"] = decode(t, body)
	}
	return a
}

// Both servers print these bare, which is not JSON.
var notNumber = regexp.MustCompile(`-?\b(NaN|Infinity)\b`)

func decode(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(notNumber.ReplaceAll(text, []byte(`"$0"`))))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// sendGRPC makes every call as a stream, which is what a unary call is on the wire.
func (s *server) sendGRPC(ctx context.Context, t *testing.T, r request) answer {
	service := "inference.GRPCInferenceService"
	if r.target == "Check" {
		service = "grpc.health.v1.Health"
	}
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + r.target))
	check(t, err)
	method := found.(protoreflect.MethodDescriptor)
	connection, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer connection.Close()
	stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+service+"/"+r.target)
	check(t, err)
	for decoder := json.NewDecoder(strings.NewReader(r.body)); decoder.More(); {
		var text json.RawMessage
		check(t, decoder.Decode(&text))
		message := dynamicpb.NewMessage(method.Input())
		check(t, protojson.Unmarshal(text, message))
		_ = stream.SendMsg(message) // RecvMsg gives the cause of a failure
	}
	check(t, stream.CloseSend())
	a, replies := answer{}, []any{}
	for {
		reply := dynamicpb.NewMessage(method.Output())
		if err = stream.RecvMsg(reply); err != nil {
			break
		}
		text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(reply)
		check(t, err)
		replies = append(replies, decode(t, text))
	}
	switch {
	case !errors.Is(err, io.EOF):
		a["status"], a["body"] = status.Code(err).String(), map[string]any{"error": status.Convert(err).Message()}
	case method.IsStreamingServer():
		a["status"], a["body"] = "OK", replies
	default:
		a["status"], a["body"] = "OK", replies[0]
	}
	return a
}
