package kserve_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gantry/appliance/internal/kserve"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

// echoing is a backend whose models give their inputs back. Those that echoInputs lacks take FP32 [-1].
// It calls before, unless that is nil, with each batch.
func echoing(before func([]*infer.Request)) map[string]infer.Backend {
	return map[string]infer.Backend{"test": testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		e := &testexecutor.Executor{Before: before}
		if e.Inputs = echoInputs[spec.Name]; e.Inputs == nil {
			e.Inputs = []infer.TensorInfo{{Name: "x", Type: tensor.FP32, Shape: []int64{-1}}}
		}
		for _, info := range e.Inputs {
			info.Name += "_out"
			e.Outputs = append(e.Outputs, info)
		}
		return e, nil
	})}
}

var echoInputs = map[string][]infer.TensorInfo{
	"word":   {{Name: "x", Type: tensor.Bytes, Shape: []int64{1}}},
	"words":  {{Name: "x", Type: tensor.Bytes, Shape: []int64{-1}}},
	"matrix": {{Name: "x", Type: tensor.FP32, Shape: []int64{-1, -1}}},
	"yolo":   {{Name: "images", Type: tensor.FP32, Shape: []int64{-1, 3, 640, 640}}},
	"three": {
		{Name: "a", Type: tensor.FP32, Shape: []int64{-1}}, {Name: "b", Type: tensor.FP32, Shape: []int64{-1}},
		{Name: "c", Type: tensor.FP32, Shape: []int64{-1}},
	},
}

// openEchoes has the models of echoInputs, and "list".
func openEchoes(t testing.TB, options repository.Options, before func([]*infer.Request)) *repository.Repository {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{"list", "word", "words", "matrix", "three", "yolo"} {
		files[name+"/config.pbtxt"], files[name+"/1/"] = `backend: "test"`, ""
	}
	files["yolo/config.pbtxt"] += " max_batch_size: 4"
	options.Dirs, options.Backends = []string{testexecutor.WriteTree(t, files)}, echoing(before)
	return openWith(t, options)
}

func openWith(t testing.TB, options repository.Options) *repository.Repository {
	t.Helper()
	options.Log = slog.New(slog.DiscardHandler)
	repo, err := repository.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := repo.Close(); err != nil {
			t.Error(err)
		}
	})
	return repo
}

// serveHTTP puts the HTTP side of a repository on loopback. At the end, no request's buffer may be left.
func serveHTTP(t *testing.T, repo *repository.Repository, options kserve.Options) (*server, *kserve.Server) {
	api := kserve.New(repo, options)
	handler := api.HTTP()
	s := &server{T: t, repo: repo, http: httptest.NewServer(handler)}
	t.Cleanup(func() {
		s.http.Close()
		api.Close()
		if left := kserve.HeldBuffers(handler); left != 0 {
			t.Errorf("%d buffers of requests are outstanding", left)
		}
	})
	return s, api
}

func (s *server) postTo(path, body string, headers ...string) reply {
	return s.send(http.MethodPost, path, strings.NewReader(body), headers...)
}
