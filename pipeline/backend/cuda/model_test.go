package cuda

import (
	"path/filepath"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/tensor"
)

// The next engine gets its turn only if this one declines with an error.
func TestModelsThatAreNoPictureNetworksAreDeclined(t *testing.T) {
	dir := t.TempDir()
	for name, file := range map[string][]byte{
		"indices": testmodel.LookUp(-1, -1), "many inputs": testmodel.Accumulator(), "text": testmodel.Identity(tensor.Bytes, -1),
		"scalar": testmodel.Negate(tensor.FP32), "any rank": testmodel.Negate(tensor.FP32, testmodel.AnyRank),
		"picture of integers": testmodel.Identity(tensor.Int64, -1, 3, 8, 8),
	} {
		testmodel.Install(t, dir, name, 1, file, "")
		if _, err := readModel(filepath.Join(dir, name, "1", "model.onnx"), format{}); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
