// Package testexecutor has small executors for tests of what schedules, loads and serves them.
package testexecutor

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gantry/pipeline/infer"
)

// Executor answers each request with Answer, or with Echo if that is nil.
type Executor struct {
	infer.Description
	// Before, unless nil, sees each batch first. It may block.
	Before func(batch []*infer.Request)
	Answer func(request *infer.Request) infer.Result
	Closes atomic.Int32
}

// Describe implements infer.Executor.
func (e *Executor) Describe() infer.Description { return e.Description }

// Execute implements infer.Executor.
func (e *Executor) Execute(batch []*infer.Request) []infer.Result {
	if e.Before != nil {
		e.Before(batch)
	}
	answer := e.Answer
	if answer == nil {
		answer = e.Echo
	}
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i] = answer(request)
	}
	return results
}

// Echo gives each output the input at the same place in the description, or the last input if there is none.
func (e *Executor) Echo(request *infer.Request) infer.Result {
	outputs := infer.Tensors{}
	for i, info := range e.Outputs {
		outputs[info.Name] = request.Inputs[e.Inputs[min(i, len(e.Inputs)-1)].Name].Share()
	}
	return infer.Result{Outputs: outputs}
}

// Close implements infer.Executor.
func (e *Executor) Close() error {
	e.Closes.Add(1)
	return nil
}

// Backend is a function as an infer.Backend.
type Backend func(infer.Spec) (infer.Executor, error)

// Load implements infer.Backend.
func (load Backend) Load(_ context.Context, spec infer.Spec) (infer.Executor, error) {
	return load(spec)
}

// WriteTree writes files, by path, under a new temporary folder and returns that. A path that ends in / is a folder.
func WriteTree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		folder, _ := filepath.Split(name)
		err := os.MkdirAll(filepath.Join(dir, folder), 0o755)
		if err == nil && !strings.HasSuffix(name, "/") {
			err = os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
