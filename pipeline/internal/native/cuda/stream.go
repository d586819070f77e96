package cuda

import (
	"errors"
	"time"
	"unsafe"
)

const (
	streamNonBlocking = 1 // not ordered against the default stream
	eventBlockingSync = 1 // a waiting thread sleeps instead of spinning
)

const shortWait = time.Millisecond

// Stream is an ordered queue of work. Its methods return once the work is queued, except Wait and Time.
type Stream struct {
	api        *driver
	handle     uintptr
	start, end uintptr // events
	lastWait   time.Duration
}

// Priority decides whose blocks start first when the card is full.
type Priority int32

// The priorities. The driver clamps them to the card's range.
const (
	Ordinary Priority = 0
	// Urgent is for short work that would otherwise wait behind a whole batch.
	Urgent Priority = -1
)

// NewStream creates a stream.
func (d *Device) NewStream(priority Priority) (*Stream, error) {
	s := &Stream{api: d.api}
	err := errors.Join(
		d.api.check("create a stream", d.api.streamCreate(&s.handle, streamNonBlocking, int32(priority))),
		d.api.check("create an event", d.api.eventCreate(&s.start, 0)),
		d.api.check("create an event", d.api.eventCreate(&s.end, eventBlockingSync)))
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Handle is the CUstream, for NVIDIA's other libraries.
func (s *Stream) Handle() uintptr { return s.handle }

// Close destroys the stream once its work is done.
func (s *Stream) Close() {
	s.api.eventDestroy(s.start)
	s.api.eventDestroy(s.end)
	s.api.streamDestroy(s.handle)
}

// Upload copies to the device. Pinned memory must stay unchanged until Wait; other memory is read before it returns.
func (s *Stream) Upload(to Address, from []byte) error {
	return s.api.check("copy to the GPU", s.api.memcpyHtoDAsync(to, unsafe.Pointer(unsafe.SliceData(from)), uint64(len(from)), s.handle))
}

// Download copies from the device. The bytes are there after Wait.
func (s *Stream) Download(to []byte, from Address) error {
	return s.api.check("copy from the GPU", s.api.memcpyDtoHAsync(unsafe.Pointer(unsafe.SliceData(to)), from, uint64(len(to)), s.handle))
}

// Copy copies within a card, or from another.
func (s *Stream) Copy(to, from Address, bytes int) error {
	return s.api.check("copy on the GPU", s.api.memcpyAsync(to, from, uint64(bytes), s.handle))
}

// Fill sets an even number of bytes to a repeated 16-bit value.
func (s *Stream) Fill(to Address, value uint16, bytes int) error {
	return s.api.check("fill GPU memory", s.api.memsetD16Async(to, value, uint64(bytes/2), s.handle))
}

// Wait returns when the queued work is done. Waking a thread adds much to a short wait, so if the last one was short it
// polls instead. Only one thread of the process does so at a time.
func (s *Stream) Wait() error {
	if err := s.api.check("wait for the GPU", s.api.eventRecord(s.end, s.handle)); err != nil {
		return err
	}
	started, result := time.Now(), statusNotReady
	if s.lastWait < shortWait && s.api.spinning.CompareAndSwap(false, true) {
		for result == statusNotReady && time.Since(started) < shortWait {
			result = s.api.eventQuery(s.end)
		}
		s.api.spinning.Store(false)
	}
	if result == statusNotReady {
		result = s.api.eventSynchronize(s.end)
	}
	s.lastWait = time.Since(started)
	return s.api.check("wait for the GPU", result)
}

// Time returns how long the device takes over what queue puts on the stream.
func (s *Stream) Time(queue func() error) (time.Duration, error) {
	if err := s.api.check("start timing", s.api.eventRecord(s.start, s.handle)); err != nil {
		return 0, err
	}
	if err := errors.Join(queue(), s.Wait()); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := s.api.check("read timing", s.api.eventElapsedTime(&milliseconds, s.start, s.end))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
