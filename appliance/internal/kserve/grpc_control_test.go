package kserve_test

import (
	"fmt"
	"log/slog"
	"testing"

	"google.golang.org/grpc/codes"

	"gantry/appliance/internal/kserve"
	"gantry/internal/testexecutor"
	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func TestModelControlOverGRPC(t *testing.T) {
	s := &server{T: t}
	var err error
	s.repo, err = repository.Open(t.Context(), repository.Options{
		Dirs:     []string{testexecutor.WriteTree(t, map[string]string{"INT32/config.pbtxt": `backend: "test"`, "INT32/1/": ""})},
		Backends: map[string]infer.Backend{"test": testexecutor.Backend(s.load)}, Control: repository.Explicit,
		AllowUpload: true, UploadDir: t.TempDir(), Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.repo.Close() })
	s.listen(kserve.Options{})
	expect := func(want string) {
		t.Helper()
		index, err := s.grpc.RepositoryIndex(t.Context(), &tritonpb.RepositoryIndexRequest{Ready: true})
		ready, _ := s.grpc.ModelReady(t.Context(), &tritonpb.ModelReadyRequest{Name: "INT32"})
		got := fmt.Sprint(ready.GetReady())
		for _, row := range index.GetModels() {
			got += fmt.Sprintf(" %s/%s %s", row.GetName(), row.GetVersion(), row.GetState())
		}
		if err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	type given = map[string]*tritonpb.ModelRepositoryParameter
	load := func(parameters given) error {
		_, err := s.grpc.RepositoryModelLoad(t.Context(), &tritonpb.RepositoryModelLoadRequest{ModelName: "INT32", Parameters: parameters})
		return err
	}
	config := &tritonpb.ModelRepositoryParameter{ParameterChoice: &tritonpb.ModelRepositoryParameter_StringParam{StringParam: `{"backend":"test"}`}}
	file := &tritonpb.ModelRepositoryParameter{ParameterChoice: &tritonpb.ModelRepositoryParameter_BytesParam{BytesParam: make([]byte, 1<<20)}}

	expect("false")
	s.expectStatus(load(nil), codes.OK, "")
	expect("true INT32/1 READY")
	s.expectStatus(load(given{"config": file}), codes.InvalidArgument, "wrong type")
	s.expectStatus(load(given{"config": config, "file:7/weights": file}), codes.OK, "")
	expect("true INT32/7 READY")
	_, err = s.grpc.RepositoryModelUnload(t.Context(), &tritonpb.RepositoryModelUnloadRequest{ModelName: "INT32"})
	s.expectStatus(err, codes.OK, "")
	expect("false")
	_, err = s.grpc.RepositoryIndex(t.Context(), &tritonpb.RepositoryIndexRequest{RepositoryName: "other"})
	s.expectStatus(err, codes.Unimplemented, "leave it empty")
}
