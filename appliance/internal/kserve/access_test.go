package kserve_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/tritonpb"
)

const viewer, administrator = "the-secret-of-scada", "the-secret-of-ops"

var tokens = []access.Token{
	{Name: "scada", Role: access.View, SHA256: sha256.Sum256([]byte(viewer))},
	{Name: "ops", Role: access.Administer, SHA256: sha256.Sum256([]byte(administrator))},
}

func newGuard(t *testing.T) (*access.Guard, *testbroker.Log) {
	log := &testbroker.Log{}
	guard, err := access.NewGuard(access.Config{Tokens: tokens}, slog.New(slog.NewTextHandler(log, nil)))
	succeed(t, err)
	return guard, log
}

func (s *server) as(token string) context.Context {
	if token == "" {
		return s.Context()
	}
	return metadata.AppendToOutgoingContext(s.Context(), "authorization", "Bearer "+token)
}

// expectRole tries each kind of caller. try gives 401, 403, or anything else for a call that got in.
func expectRole(t *testing.T, call string, needs access.Role, try func(token string) int) {
	t.Helper()
	for token, role := range map[string]access.Role{"": access.None, "a-wrong-token": access.None, viewer: access.View, administrator: access.Administer} {
		got, want := try(token), http.StatusOK
		if got != http.StatusUnauthorized && got != http.StatusForbidden {
			got = http.StatusOK
		}
		if role < needs {
			want = map[access.Role]int{access.None: http.StatusUnauthorized, access.View: http.StatusForbidden}[role]
		}
		if got != want {
			t.Errorf("%s with the token %q: got %d, want %d", call, token, got, want)
		}
	}
}

// The expected roles are rules, not a copy of the table, so a new route is held to them too.
func TestNoRouteIsOpenButTheProbes(t *testing.T) {
	guard, _ := newGuard(t)
	s := serve(t, kserve.Options{Guard: guard})
	harmless := regexp.MustCompile(`^GET |/(infer|detect|index|generate|generate_stream)$`)
	walk := func(method, path string, needs access.Role) {
		expectRole(t, method+" "+path, needs, func(token string) int {
			if token == "" {
				return s.send(method, path, nil).status
			}
			return s.send(method, path, nil, "Authorization", "Bearer "+token).status
		})
	}
	for route := range kserve.RouteAPIs() {
		needs := access.Administer
		if route == "GET /v2/health/live" || route == "GET /v2/health/ready" {
			needs = access.None
		} else if harmless.MatchString(route) {
			needs = access.View
		}
		method, path, _ := strings.Cut(examplePath.Replace(route), " ")
		walk(method, path, needs)
		if method == http.MethodGet {
			walk(http.MethodHead, path, needs)
		}
		walk(http.MethodDelete, path, access.View)
	}
	for _, path := range []string{"/", "/v2/nothing", "/v2/health/live/../../logging", "//v2", "/v2/health/live/"} {
		walk(http.MethodGet, path, access.View)
	}
	t.Logf("%d routes", len(kserve.RouteAPIs()))
}

func TestNoMethodIsOpenButTheProbes(t *testing.T) {
	guard, _ := newGuard(t)
	s := openModels(t)
	var services map[string]grpc.ServiceInfo
	s.listen(kserve.Options{Guard: guard}, func(rpc *grpc.Server) { // two services that state no roles, one with unary methods
		reflection.Register(rpc)
		grpc_testing.RegisterLoadBalancerStatsServiceServer(rpc, grpc_testing.UnimplementedLoadBalancerStatsServiceServer{})
		services = rpc.GetServiceInfo()
	})
	probe := regexp.MustCompile(`Service/Server(Live|Ready)$|Health/Check$`)
	harmless := regexp.MustCompile(`^/inference\..*(Infer|Metadata|Ready|Config|Statistics|Index|Status)$|Health/List$`)
	walked := 0
	for service, info := range services {
		for _, method := range info.Methods {
			name, needs := "/"+service+"/"+method.Name, access.Administer
			if probe.MatchString(name) {
				needs = access.None
			} else if harmless.MatchString(name) {
				needs = access.View
			}
			expectRole(t, name, needs, func(token string) int {
				code := status.Code(s.connection.Invoke(s.as(token), name, &emptypb.Empty{}, &emptypb.Empty{}))
				return map[codes.Code]int{codes.Unauthenticated: http.StatusUnauthorized, codes.PermissionDenied: http.StatusForbidden}[code]
			})
			walked++
		}
	}
	if t.Logf("%d methods", walked); walked <= len(tritonpb.GRPCInferenceService_ServiceDesc.Methods) {
		t.Error("the walk missed methods")
	}
}

type unreadable struct {
	*testing.T
	answer *httptest.ResponseRecorder
}

func (u unreadable) Read([]byte) (int, error) {
	if !u.answer.Flushed {
		u.Error("the body was read before the refusal was sent")
	}
	return 0, io.EOF
}

func TestRefusalsComeBeforeTheBody(t *testing.T) {
	guard, _ := newGuard(t)
	s := serve(t, kserve.Options{Guard: guard})
	answer := httptest.NewRecorder()
	s.api.HTTP().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/v2/models/INT32/infer", unreadable{t, answer}))
	if answer.Code != http.StatusUnauthorized {
		t.Errorf("got %d", answer.Code)
	}
	s.postTo("/v1/detect", strings.Repeat("x", 4<<20)).expect(401, "Authorization: Bearer")

	silent, err := s.connection.NewStream(s.as(viewer), &grpc.StreamDesc{ClientStreams: true}, "/inference.GRPCInferenceService/RepositoryModelLoad")
	succeed(t, err)
	s.expectStatus(silent.RecvMsg(&emptypb.Empty{}), codes.PermissionDenied, `"scada" may only view`)
}

func TestProbesNameNoModel(t *testing.T) {
	guard, _ := newGuard(t)
	s := serve(t, kserve.Options{Guard: guard}, "recipe")
	if got := s.get("/v2/health/ready"); got.status != http.StatusBadRequest || strings.Contains(got.body, "recipe") {
		t.Errorf("got %d %s", got.status, got.body)
	}
	s.send(http.MethodGet, "/v2/health/ready", nil, "Authorization", "Bearer "+viewer).expect(400, "recipe")
}

func TestRevokingATokenEndsItsStreamsAlone(t *testing.T) {
	guard, _ := newGuard(t)
	s := serve(t, kserve.Options{Guard: guard})
	exchange := func(stream tritonpb.GRPCInferenceService_ModelStreamInferClient) {
		succeed(t, stream.Send(numbered("INT32", 1)))
		if response, err := stream.Recv(); err != nil || response.GetErrorMessage() != "" {
			t.Fatal(response, err)
		}
	}
	revoked, err := s.grpc.ModelStreamInfer(s.as(viewer))
	succeed(t, err)
	kept, err := s.grpc.ModelStreamInfer(s.as(administrator))
	succeed(t, err)
	exchange(revoked)
	exchange(kept)
	succeed(t, guard.Update(access.Config{Tokens: tokens[1:]}))
	_, err = revoked.Recv()
	s.expectStatus(err, codes.Unauthenticated, "a reload has changed server.tokens")
	exchange(kept)
}

func TestAdministrativeActsAreLogged(t *testing.T) {
	guard, log := newGuard(t)
	s := serve(t, kserve.Options{Guard: guard})
	s.postTo("/v2/repository/models/pair/unload?token="+viewer, "", "Authorization", "Bearer "+administrator).expect(503, "")
	s.postTo("/v2/repository/models/pair/load", "", "Authorization", "Bearer "+viewer).expect(403, "role administer")
	_, err := s.grpc.SystemSharedMemoryUnregister(s.as(administrator), &tritonpb.SystemSharedMemoryUnregisterRequest{Name: "frames"})
	log.Await(t, "outcome=\"503")
	for _, line := range []string{
		`"administrative act" token=ops address=127\S+ act="POST /v2/repository/models/pair/unload" outcome="503 Service Unavailable"`,
		`"access refused" token=scada address=127\S+ act="POST /v2/repository/models/pair/load" port=http reason=role`,
		fmt.Sprintf(`"administrative act" token=ops address=127\S+ act=\S+/SystemSharedMemoryUnregister subject=frames outcome=%s`, status.Code(err)),
	} {
		if !regexp.MustCompile(line).MatchString(log.String()) || strings.Contains(log.String(), "secret") {
			t.Errorf("want %s, and no token, in:\n%s", line, log)
		}
	}
}
