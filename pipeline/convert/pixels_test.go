package convert

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// DETR's scores move by hundredths when a few pixels move by one level, so its input is held to the bit. The hashes are
// of what DetrImageProcessor (transformers 5.27.1 on torchvision) makes of each file, as bytes before normalising.
func TestDETRSeesThePixelsThatTransformersMakes(t *testing.T) {
	for _, c := range []struct {
		chroma string
		size   int
		sha256 string
	}{
		{"444", 60, "0e01bc2c0749e112"},
		{"444", 240, "6030a2d4b800f0ad"},
		{"440", 60, "8aae92a779c3a6c1"},
		{"440", 240, "61654de627323fa7"},
		{"422", 60, "f9c680b028831c21"},
		{"422", 240, "3dff1c981fbaceb0"},
		{"420", 60, "8c650ccff8aaa172"},
		{"420", 240, "7017c6e2e73aace8"},
		{"411", 60, "946e546b1044802e"},
		{"411", 240, "512812a79e7d7d22"},
	} {
		file := read(testenv.Data(t, "jpeg/go/video-001.q50."+c.chroma+".jpeg"))
		dir := t.TempDir()
		must(Add(t.Context(), Options{Source: tinyDETR, Repository: dir, Name: "m", Size: c.size}))
		repo := open(t, dir)
		tensors := infer.Tensors{"image_raw": tensor.FromElements([]byte(file))}
		for _, step := range []string{"m_decode", "m_letterbox"} {
			outputs := must(must(repo.Model(step, 0)).Infer(t.Context(), &infer.Request{Inputs: tensors}))
			tensors.Release()
			tensors = outputs
		}
		var levels []byte
		for _, value := range tensor.Values[float32](tensors["images"]) {
			levels = append(levels, byte(value*255+0.5))
		}
		tensors.Release()
		if got := fmt.Sprintf("%.8x", sha256.Sum256(levels)); got != c.sha256 {
			t.Errorf("chroma %s at size %d: pixels hash to %s, want %s", c.chroma, c.size, got, c.sha256)
		}
	}
}
