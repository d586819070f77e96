// Package nvjpeg decodes batches of JPEGs with NVIDIA's library, which it opens at run time.
// Everything must be called inside the device's Do.
package nvjpeg

import (
	"errors"
	"fmt"
	"runtime"

	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvidia"
)

// Values from nvjpeg.h.
const (
	backendDefault, backendHardware = 0, 3
	outputYUV                       = 1
	flagStrict                      = 1 << 2
)

// Planes says where a picture's Y, Cb and Cr go, each at its own subsampling. It is nvjpegImage_t.
type Planes struct {
	Address [4]cuda.Address
	Pitch   [4]int
}

// Picture is one file of a batch.
type Picture struct {
	File   []byte
	Planes Planes
	// Decode brings SampleBytes of the result back from SampleAt. Sample holds them until the next batch.
	SampleAt    cuda.Address
	SampleBytes int
	Sample      []byte
}

// Library is nvJPEG on one card.
type Library struct {
	// Hardware is set if the card has a JPEG engine. Otherwise the work is shared between a CPU thread and kernels.
	Hardware bool

	handle       uintptr
	create       func(backend int32, deviceAllocator, pinnedAllocator uintptr, flags uint32, handle *uintptr) int32
	destroy      func(handle uintptr) int32
	createState  func(handle uintptr, state *uintptr) int32
	destroyState func(state uintptr) int32
	initialize   func(handle, state uintptr, batch, threads, format int32) int32
	decode       func(handle, state uintptr, files **byte, lengths *int, planes *Planes, stream uintptr) int32
}

// Open loads the newest nvJPEG that the driver serves.
func Open(device *cuda.Device) (*Library, error) {
	lib, err := nvidia.Open("libnvjpeg.so.12")
	if device.DriverVersion >= 13000 && device.Compute >= 75 { // CUDA 13 dropped older cards
		if newer, newerErr := nvidia.Open("libnvjpeg.so.13"); newerErr == nil {
			lib, err = newer, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; `gantry runtime install` fetches nvJPEG", err)
	}
	defer device.AvoidCapture()()
	l := &Library{}
	err = lib.Bind(map[string]any{
		"nvjpegCreateEx": &l.create, "nvjpegDestroy": &l.destroy,
		"nvjpegJpegStateCreate": &l.createState, "nvjpegJpegStateDestroy": &l.destroyState,
		"nvjpegDecodeBatchedInitialize": &l.initialize, "nvjpegDecodeBatched": &l.decode,
	})
	if err != nil {
		return nil, err
	}
	if l.Hardware = l.create(backendHardware, 0, 0, flagStrict, &l.handle) == 0; l.Hardware {
		return l, nil
	}
	return l, check("start", l.create(backendDefault, 0, 0, flagStrict, &l.handle))
}

// Close frees the library's state. Close its decoders first.
func (l *Library) Close() { l.destroy(l.handle) }

func check(step string, status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("nvJPEG: %s: status %d", step, status)
}

// Decoder decodes one batch at a time.
type Decoder struct {
	lib     *Library
	state   uintptr
	stream  *cuda.Stream
	batch   int // that the state is set up for
	device  *cuda.Device
	samples []byte // pinned
}

// NewDecoder returns a decoder with a stream of its own, and room for that many bytes of samples.
func (l *Library) NewDecoder(device *cuda.Device, sampleBytes int) (d *Decoder, err error) {
	defer device.AvoidCapture()()
	d = &Decoder{lib: l, device: device}
	if d.stream, err = device.NewStream(cuda.Urgent); err != nil {
		return nil, err
	}
	if d.samples, err = device.AllocatePinned(sampleBytes); err == nil {
		err = check("create a decoder", l.createState(l.handle, &d.state))
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Decode returns when the pictures are complete. One bad file can fail the whole batch.
func (d *Decoder) Decode(pictures []Picture) error {
	defer d.device.AvoidCapture()() // nvJPEG allocates and frees as the pictures grow
	if d.batch != len(pictures) {
		d.batch = 0
		if err := check("set up a batch", d.lib.initialize(d.lib.handle, d.state, int32(len(pictures)), 1, outputYUV)); err != nil {
			return err
		}
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	files, lengths, planes := make([]*byte, len(pictures)), make([]int, len(pictures)), make([]Planes, len(pictures))
	for i, p := range pictures {
		files[i], lengths[i], planes[i] = &p.File[0], len(p.File), p.Planes
		pinner.Pin(files[i])
	}
	err := check("decode", d.lib.decode(d.lib.handle, d.state, &files[0], &lengths[0], &planes[0], d.stream.Handle()))
	for i, room := 0, d.samples; i < len(pictures) && err == nil; i++ {
		if p := &pictures[i]; p.SampleBytes > 0 {
			p.Sample, room = room[:p.SampleBytes], room[p.SampleBytes:]
			err = d.stream.Download(p.Sample, p.SampleAt)
		}
	}
	if err = errors.Join(err, d.stream.Wait()); err != nil {
		d.batch = 0 // nvJPEG must be set up again after a failure
		return err
	}
	d.batch = len(pictures)
	return nil
}

// Close frees the decoder.
func (d *Decoder) Close() {
	if d.state != 0 {
		d.lib.destroyState(d.state)
	}
	d.device.FreePinned(d.samples)
	d.stream.Close()
}
