//go:build gpu

package cuda

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// rig drives an executor as the ensemble does, with a batch that the test chooses.
type rig struct {
	*executor
	fusion  infer.Fusion
	picture *vision.Picture // 640x480, with people in it
}

func newRig(t *testing.T, b *Backend, gpus ...int) *rig {
	t.Helper()
	spec := networkSpec(addModel(t, testenv.Data(t, "models/yolov8s.pt")))
	spec.GPUs = gpus
	r := &rig{executor: load(t, b, spec)}
	step := func(name string) infer.Executor {
		loaded, err := builtin.New(b.first.pool, nil).Load(t.Context(), infer.Spec{Dir: t.TempDir(), Parameters: map[string]string{"step": name}})
		if err != nil {
			t.Fatal(err)
		}
		return loaded
	}
	r.fusion = r.Fuse(step("letterbox"), step("nms"))
	file, err := os.ReadFile(testenv.Data(t, "jpeg/camera/canon-ixus.jpg"))
	if err == nil {
		r.picture, err = decode.Image(file, b.first.pool, decode.Fit{})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.picture.Release)
	return r
}

// detect runs a batch of copies of the picture, and returns how many boxes each gave.
func (r *rig) detect(t *testing.T, picture *vision.Picture, copies int) (counts []int, err error) {
	t.Helper()
	request := &infer.Request{Parameters: map[string]any{steps.Confidence: 0.5}}
	if request.Inputs, err = steps.PictureInputs(picture); err != nil {
		t.Fatal(err)
	}
	defer request.Inputs.Release()
	if request.Fused, err = r.fusion.Prepare(t.Context(), request); err != nil {
		return nil, err
	}
	for _, result := range r.Execute(slices.Repeat([]*infer.Request{request}, copies)) {
		if err = errors.Join(err, result.Err); result.Err == nil {
			counts = append(counts, int(result.Outputs[steps.Scores].Shape[0]))
			result.Outputs.Release()
		}
	}
	return counts, err
}

func (r *rig) expectBoxes(t *testing.T, picture *vision.Picture, copies int) {
	t.Helper()
	counts, err := r.detect(t, picture, copies)
	if err != nil || len(counts) != copies || counts[0] == 0 || slices.Min(counts) != slices.Max(counts) {
		t.Fatalf("boxes by picture: %v, error %v", counts, err)
	}
}

// placed is a picture's pixels at an address that the test manages.
type placed struct {
	gpu     int
	address gpu.Address
}

func (p placed) Location() (int, uintptr) { return p.gpu, uintptr(p.address) }
func (placed) Download([]byte) error      { return errors.New("the pixels were taken off the card") }
func (placed) Release()                   {}

func (r *rig) pictureAt(where placed) *vision.Picture {
	return &vision.Picture{Layout: r.picture.Layout, Pixels: tensor.OnDevice(where, r.picture.Pixels.Size())}
}

// occupy takes device memory until the test ends.
func occupy(t *testing.T, c *card, bytes func(free int) int) (address gpu.Address) {
	t.Helper()
	err := c.device.Do(func() error {
		free, _, err := c.device.Memory()
		if err == nil {
			address, err = c.device.Allocate(bytes(free))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.device.Do(func() error { c.device.Free(address); return nil }) })
	return address
}

// One card stands in for two, which tests the choice of a card and the copy between them, but not the bus.
func TestSeveralCards(t *testing.T) {
	b := openGPU(t, false)
	second, err := openCard(0, b.options)
	if err != nil {
		t.Fatal(err)
	}
	second.device.Ordinal, b.cards = 1, append(b.cards, second)
	r := newRig(t, b, 0, 1, 1)
	if got := r.Describe().Instances; got != 3 {
		t.Errorf("%d instances", got)
	}
	address := occupy(t, b.first, func(int) int { return r.picture.Pixels.Size() })
	err = b.first.device.Do(func() error {
		return errors.Join(b.first.stream.Upload(address, r.picture.Pixels.Bytes()), b.first.stream.Wait())
	})
	if err != nil {
		t.Fatal(err)
	}
	onFirst := r.pictureAt(placed{0, address})
	r.expectBoxes(t, onFirst, 2)
	if len(r.replicas[1].shelf.pending) > 0 || r.replicas[1].shelf.ready[layers.Shape{Batch: 1, Height: 480, Width: 640}].uses > 0 {
		t.Error("the picture left its card although that was free")
	}
	defer r.vacate(r.occupy(0))
	r.expectBoxes(t, onFirst, 2)
}

func TestShortOfMemory(t *testing.T) {
	b := openGPU(t, false)
	r := newRig(t, b, 0)
	for batch := 1; batch <= 32; batch *= 2 {
		if err := r.replicas[0].shelf.await(t.Context(), order{Shape: layers.Shape{Batch: batch, Height: 480, Width: 640}}); err != nil {
			t.Fatal(err)
		}
	}
	r.expectBoxes(t, r.picture, 1)
	occupy(t, b.first, func(free int) int { return free - 64<<20 })
	r.expectBoxes(t, r.picture, 32)
	if largest := r.replicas[0].shelf.largest(layers.Shape{Height: 480, Width: 640}); largest == 32 {
		t.Errorf("the batch is still %d", largest)
	}
	huge, err := tensor.New(b.first.pool, tensor.Uint8, 512<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer huge.Release()
	_, err = r.detect(t, &vision.Picture{Layout: r.picture.Layout, Pixels: huge}, 1)
	if !errors.Is(err, infer.ErrUnavailable) || !strings.Contains(err.Error(), "out of GPU memory") {
		t.Errorf("got %v", err)
	}
	r.expectBoxes(t, r.picture, 2)
}

// A kernel that reads no memory of ours poisons the context for good, so this runs in a process of its own.
func TestPoisonedContextIsALostDevice(t *testing.T) {
	const child, verdict = "GANTRY_TEST_POISON", "lost, as it should be"
	if os.Getenv(child) == "" {
		command := exec.Command(os.Args[0], "-test.v", "-test.run", t.Name())
		command.Env = append(os.Environ(), child+"=1")
		if output, _ := command.CombinedOutput(); !strings.Contains(string(output), verdict) {
			t.Errorf("%s", output)
		}
		return
	}
	b := openGPU(t, false)
	r := newRig(t, b)
	_, first := r.detect(t, r.pictureAt(placed{0, 256}), 1)
	_, later := r.detect(t, r.picture, 1)
	_, pinning := b.Allocator().Allocate(1 << 20)
	for _, err := range []error{first, later, pinning} {
		if !errors.Is(err, infer.ErrDeviceLost) {
			t.Fatalf("got %v", err)
		}
	}
	t.Log(verdict)
}
