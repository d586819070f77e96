package bench

import (
	"math"
	"runtime"
	"testing"

	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// allocated is what a call takes from the Go heap. Grey pictures give no boxes, so it depends on nothing but sizes.
type allocated struct{ count, bytes uint64 }

// allocations takes the least of several calls, which leaves out the filling of pools and the runtime's own needs.
func allocations(call func()) allocated {
	least := allocated{math.MaxUint64, math.MaxUint64}
	var before, after runtime.MemStats
	for range 20 {
		runtime.ReadMemStats(&before)
		call()
		runtime.ReadMemStats(&after)
		least = allocated{min(least.count, after.Mallocs-before.Mallocs), min(least.bytes, after.TotalAlloc-before.TotalAlloc)}
	}
	return least
}

// same allows for sync.Pool, which drops at random under the race detector, and for numbers too large to be interned.
// One allocation for each row, or one byte for each anchor, is well beyond that.
func same(t *testing.T, what string, small, large allocated) {
	t.Helper()
	t.Logf("%s: %+v and %+v", what, small, large)
	if large.count > small.count+8 || large.bytes > small.bytes+1024 {
		t.Errorf("%s allocates %+v when small, and %+v when large", what, small, large)
	}
}

func TestNothingAllocatesPerPixel(t *testing.T) {
	b := newBench(t, 160)
	still := func(size string) allocated {
		request := &infer.Request{Inputs: infer.Tensors{imageInput: tensor.FromElements(renderPicture(t, "color=gray:s="+size).data)}}
		return allocations(func() {
			outputs, err := b.ensemble.Infer(t.Context(), request)
			must(t, err)
			outputs.Release()
		})
	}
	same(t, "a JPEG", still("320x180"), still("1920x1080"))

	moving := func(size string) allocated {
		clip, n := renderClip(t, "a.mp4", "color=gray:s="+size, liveH264), 0
		video, err := b.openVideo(clip.codec)
		must(t, err)
		defer video.Close()
		return allocations(func() {
			for detected := false; !detected; n++ {
				must(t, video.Decode(clip.packet(n), func(frame decode.Frame) {
					_, err := b.detect(t.Context(), frame)
					must(t, err)
					detected = true
				}))
			}
		})
	}
	same(t, "a frame of H.264", moving("320x180"), moving("1920x1080"))
}

func TestNothingAllocatesPerAnchor(t *testing.T) {
	// measure returns the allocations of letterbox, network and NMS, for a square input.
	measure := func(size int) (steps []allocated) {
		b := newBench(t, size)
		known := infer.Tensors{imageInput: tensor.FromElements(renderPicture(t, "color=gray:s=320x320").data)}
		for _, step := range b.ensemble.Steps() {
			request := &infer.Request{Inputs: infer.Tensors{}}
			for _, input := range step.Description().Inputs {
				request.Inputs[input.Name] = known[input.Name]
			}
			call := func() infer.Tensors {
				outputs, err := step.Infer(t.Context(), request)
				must(t, err)
				return outputs
			}
			steps = append(steps, allocations(func() { call().Release() }))
			outputs := call()
			t.Cleanup(outputs.Release)
			for name, output := range outputs {
				known[name] = output
			}
			known["predictions"] = known["output0"]
		}
		return steps[1:]
	}
	const smallSide, largeSide = 160, 640 // 525 and 8,400 anchors
	small, large := measure(smallSide), measure(largeSide)
	// Letterbox has a table of samples along each side, which grows with the side and not with the area.
	same(t, "letterbox", allocated{small[0].count, small[0].bytes * largeSide / smallSide}, large[0])
	same(t, "the network", small[1], large[1])
	same(t, "NMS", small[2], large[2])
}
