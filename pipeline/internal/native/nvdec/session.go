package nvdec

import (
	"errors"
	"fmt"
	"sync"

	"gantry/pipeline/internal/native/cuda"
)

// A camera holds the frame being analysed and the newest, while a third replaces that.
const mappedFrames = 3

const mostReserved = 2 << 30 // bytes

// ErrDamaged is Map's error for a picture in which the engine met errors.
var ErrDamaged = errors.New("a picture is damaged")

// session is a CUvideodecoder. It outlives its Decoder for as long as frames are mapped.
type session struct {
	lib                     *Library
	handle                  uintptr
	width, height, surfaces int

	mu       sync.Mutex
	mapped   int
	released []cuda.Address // still mapped, until the decoding goroutine comes by
	retired  bool
}

func (l *Library) newSession(codec Codec, width, height, surfaces int) (*session, error) {
	defer l.changeSessions()()
	if err := l.Supports(codec, width, height); err != nil {
		return nil, err
	}
	// Decoders must not take the network's memory: a stream can be decoded elsewhere, but not analysed.
	if free, total, err := l.device.Memory(); err == nil && free < min(total/6, mostReserved) {
		return nil, fmt.Errorf("%w: only %d MiB of the card's memory are free", ErrUnsupported, free>>20)
	}
	s := &session{lib: l, width: width, height: height, surfaces: surfaces}
	size := [2]uint64{uint64(width), uint64(height)}
	result := l.createDecoder(&s.handle, &decoderParameters{
		coded: size, largest: size, target: size, surfaces: uint64(surfaces), outputs: mappedFrames,
		codec: codec, chroma: chroma420, flags: preferCUVID,
	})
	if err := l.device.Check("create a decoder", result); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	return s, nil
}

// changeSessions is for making or ending one, which takes some 50 ms that the driver does not overlap. Queueing here,
// when a whole site connects at once, lets a graph capture in between any two.
func (l *Library) changeSessions() (done func()) {
	l.changing.Lock()
	allowCapture := l.device.AvoidCapture()
	return func() {
		allowCapture()
		l.changing.Unlock()
	}
}

// tidy unmaps the released frames, ends a retired session with the last of them, and returns how many are left.
func (s *session) tidy() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range s.released {
		s.lib.unmapFrame(s.handle, address)
	}
	s.mapped, s.released = s.mapped-len(s.released), s.released[:0]
	if s.retired && s.mapped == 0 && s.handle != 0 {
		defer s.lib.changeSessions()()
		s.lib.destroyDecoder(s.handle)
		s.handle = 0
	}
	return s.mapped
}

func (s *session) retire() {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.retired = true
	s.mu.Unlock()
	s.tidy()
}

// Frame is a decoded picture in device memory. It is a tensor.DeviceMemory, and those methods need no Do.
type Frame struct {
	Pitch, Size int
	// Last says that no other frame can be mapped until one is released.
	Last bool

	session *session
	address cuda.Address
}

// Map waits for the picture in a surface, and returns it complete.
func (d *Decoder) Map(index int) (*Frame, error) {
	s := d.session
	f := &Frame{session: s, Last: s.tidy() >= mappedFrames-1}
	var pitch uint32
	result := d.lib.mapFrame(s.handle, int32(index), &f.address, &pitch, &mapParameters{progressive: 1, stream: d.stream.Handle()})
	if err := d.lib.device.Check("map a picture", result); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.mapped++
	s.mu.Unlock()
	f.Pitch, f.Size = int(pitch), int(pitch)*s.height*3/2
	err := d.stream.Wait()
	var status decodeStatus
	if err == nil && d.lib.getStatus(s.handle, int32(index), &status) == 0 && status.status >= statusError {
		err = ErrDamaged
	}
	if err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

// Copy returns once the frame's bytes are at the address.
func (d *Decoder) Copy(to cuda.Address, f *Frame) error {
	return errors.Join(d.stream.Copy(to, f.address, f.Size), d.stream.Wait())
}

// Location implements tensor.DeviceMemory.
func (f *Frame) Location() (int, uintptr) { return f.session.lib.device.Ordinal, uintptr(f.address) }

// Download implements tensor.DeviceMemory.
func (f *Frame) Download(to []byte) error { return f.session.lib.device.Download(to, f.address) }

// DownloadRows serves tensor.Tensor's ReadRows.
func (f *Frame) DownloadRows(to []byte, offset, pitch, width, rows int) error {
	return f.session.lib.device.DownloadRows(to, f.address.Plus(offset), pitch, width, rows)
}

// Release may be called from any goroutine.
func (f *Frame) Release() {
	s := f.session
	s.mu.Lock()
	s.released = append(s.released, f.address)
	retired := s.retired
	s.mu.Unlock()
	if retired {
		_ = s.lib.device.Do(func() error { s.tidy(); return nil }) // a lost context has nothing left to free
	}
}
