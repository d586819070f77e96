package onnx

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	miniLMAddress = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
	miniLMSum     = "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
)

// miniLM fetches the model, of 90 MB, the first time.
func miniLM(t *testing.T) string {
	t.Helper()
	path := filepath.Join(testenv.Root(), ".cache", "all-MiniLM-L6-v2.onnx")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	response, err := (&http.Client{Timeout: 2 * time.Minute}).Get(miniLMAddress)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	defer http.DefaultClient.CloseIdleConnections()
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if sum := fmt.Sprintf("%x", sha256.Sum256(data)); err != nil || sum != miniLMSum {
		testenv.Missing(t, fmt.Sprintf("%s gave status %d, SHA-256 %s and error %v", miniLMAddress, response.StatusCode, sum, err))
	}
	if err = os.WriteFile(path+".new", data, 0o644); err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMiniLMGivesONNXRuntimesOwnAnswers(t *testing.T) {
	// Five evenly spaced values of each answer of ONNX Runtime 1.25.1 in Python.
	sentences := []struct {
		ids  []int64
		want []float32
	}{
		{[]int64{101, 7592, 2088, 102}, []float32{0.176444, -0.068780, -0.330264, 0.537487, -0.068531}},
		{[]int64{101, 1996, 4937, 102}, []float32{0.333023, -0.014124, 0.003099, -0.349214, 0.742803}},
		{[]int64{101, 1037, 9292, 18412, 2003, 1999, 1996, 8946, 102}, []float32{-0.445243, -0.042179, 0.235613, 0.512359, -0.127052}},
	}
	model := load(t, miniLM(t), 8)
	for _, members := range [][]int{{0}, {2}, {0, 1}, {2, 2, 2}} {
		var batch []infer.Tensors
		for _, member := range members {
			ids := sentences[member].ids
			line := func(values []int64) *tensor.Tensor {
				return numbers(t, tensor.Int64, []int64{1, int64(len(ids))}, values...)
			}
			batch = append(batch, infer.Tensors{
				"input_ids": line(ids), "attention_mask": line(slices.Repeat([]int64{1}, len(ids))), "token_type_ids": line(make([]int64, len(ids))),
			})
		}
		for i, result := range execute(t, model, batch...) {
			if result.Err != nil {
				t.Fatal(result.Err)
			}
			got := tensor.Values[float32](result.Outputs["last_hidden_state"])
			for at, want := range sentences[members[i]].want {
				if value := got[at*(len(got)/5)]; !(math.Abs(float64(value-want)) < 1e-4) {
					t.Errorf("batch %v, request %d: value %d is %v, want %v", members, i, at, value, want)
				}
			}
		}
	}
}
