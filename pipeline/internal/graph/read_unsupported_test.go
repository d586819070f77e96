package graph

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestUnsupportedModelsDifferFromDamagedOnes(t *testing.T) {
	nest := func(number protowire.Number, body []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), body)
	}
	sparse := append([]byte{0x08, 8, 0x42, 2, 0x10, 17}, nest(modelGraph, nest(graphSparse, nil))...) // IR 8, opset 17
	for unsupported, data := range map[bool][]byte{true: sparse, false: sparse[:len(sparse)-1]} {
		path := filepath.Join(t.TempDir(), "model.onnx")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || errors.Is(err, errors.ErrUnsupported) != unsupported {
			t.Errorf("got %v, want unsupported to be %v", err, unsupported)
		}
	}
}
