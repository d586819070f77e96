package decode

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"gantry/capture"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvdec"
)

// GPUOptions configure a GPU.
type GPUOptions struct {
	// Cards lists the ordinals of the GPUs that new streams and JPEGs are spread over. The list may grow at its end,
	// as models are loaded. Nil means the first GPU.
	Cards func() []int
	Log   *slog.Logger
}

// GPU decodes with NVDEC and nvJPEG, into pictures that stay on the card. Whatever they cannot take goes to the CPU,
// and so does everything given to a nil *GPU. It is safe for concurrent use.
type GPU struct {
	log   *slog.Logger
	cores chan struct{} // a token for each JPEG being decoded on the CPU
	jpegs jpegQueue

	videoOnGPU, videoOnCPU, jpegsOnGPU, jpegsOnCPU atomic.Uint64

	mu     sync.Mutex
	cards  []*card
	wanted func() []int
	tried  int // of those wanted
}

// card is one GPU's decoders.
type card struct {
	device  *cuda.Device
	memory  *cardMemory
	nvdec   func() (*nvdec.Library, error)
	streams atomic.Int32
}

// OpenGPU takes the cards. Each decoder's library is loaded when it is first wanted.
func OpenGPU(options GPUOptions) (*GPU, error) {
	g := &GPU{log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), cores: make(chan struct{}, runtime.GOMAXPROCS(0)), wanted: options.Cards}
	if g.wanted == nil {
		g.wanted = func() []int { return []int{0} }
	}
	g.jpegs.init()
	if err := g.openCards(); len(g.cards) == 0 {
		return nil, cmp.Or(err, errors.New("no GPU was named"))
	}
	return g, nil
}

// inUse returns at least one card.
func (g *GPU) inUse() []*card {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.openCards(); err != nil {
		g.log.Warn("cannot decode on a GPU", "err", err)
	}
	return g.cards // only ever appended to
}

func (g *GPU) openCards() (err error) {
	for _, ordinal := range g.wanted()[g.tried:] {
		g.tried++
		device, failure := cuda.Open(ordinal)
		if err = errors.Join(err, failure); failure == nil {
			g.cards = append(g.cards, &card{
				device: device, memory: newCardMemory(device),
				nvdec: sync.OnceValues(func() (*nvdec.Library, error) { return nvdec.Open(device) }),
			})
		}
	}
	return err
}

// GPUStats counts pictures by where they were decoded.
type GPUStats struct {
	VideoOnGPU, VideoOnCPU, JPEGsOnGPU, JPEGsOnCPU uint64
}

// Stats returns the counts since OpenGPU.
func (g *GPU) Stats() GPUStats {
	if g == nil {
		return GPUStats{}
	}
	return GPUStats{g.videoOnGPU.Load(), g.videoOnCPU.Load(), g.jpegsOnGPU.Load(), g.jpegsOnCPU.Load()}
}

// Decoder is one of a card's decoders. Err says why it is not used.
type Decoder struct {
	Name string
	Err  error
}

// Decoders tries each of the first card's decoders.
func (g *GPU) Decoders() []Decoder {
	if g == nil {
		return nil
	}
	first := g.inUse()[0]
	video := func(codec capture.Codec) error {
		library, err := first.nvdec()
		if err != nil {
			return err
		}
		return first.device.Do(func() error { return library.Supports(nvdecCodec(codec), 1920, 1088) })
	}
	return []Decoder{{"NVDEC H.264", video(capture.H264)}, {"NVDEC H.265", video(capture.H265)}, {"nvJPEG", g.startJPEG()}}
}

// Close frees the decoders. Close the Videos first, and let calls of Image return. Pictures stay valid until they are released.
func (g *GPU) Close() {
	if g == nil {
		return
	}
	g.jpegs.close()
	for _, c := range g.inUse() {
		c.memory.close()
	}
}

// explain marks a failure that only a restart can mend.
func (c *card) explain(err error) error {
	if err == nil || errors.Is(err, infer.ErrDeviceLost) {
		return err
	}
	if lost := c.device.Lost(); lost != nil {
		return infer.Errorf(infer.ErrDeviceLost, "%s has failed: %w", c.device.Name, lost)
	}
	return err
}
