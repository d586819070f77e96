package cuda

import (
	"errors"
	"runtime"
	"unsafe"
)

const (
	spareStreams             = 4
	memoryHost, memoryDevice = 1, 2 // of CUmemorytype
)

// copy2D is CUDA_MEMCPY2D.
type copy2D struct {
	from, to    copyEnd
	width, rows int
}

type copyEnd struct {
	_, _   int
	memory int32
	host   unsafe.Pointer
	device Address
	_      uintptr
	pitch  int
}

// Download copies from the device at once. It needs no Do.
func (d *Device) Download(to []byte, from Address) error {
	return d.onSpareStream(func(s *Stream) error { return s.Download(to, from) })
}

// DownloadRows is Download for rows of width bytes that lie pitch apart on the device.
func (d *Device) DownloadRows(to []byte, from Address, pitch, width, rows int) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	start := &to[:width*rows][0]
	pinner.Pin(start)
	return d.onSpareStream(func(s *Stream) error {
		return d.api.check("copy rows from the GPU", d.api.memcpy2DAsync(&copy2D{
			from: copyEnd{memory: memoryDevice, device: from, pitch: pitch},
			to:   copyEnd{memory: memoryHost, host: unsafe.Pointer(start), pitch: width}, width: width, rows: rows,
		}, s.handle))
	})
}

func (d *Device) onSpareStream(queue func(*Stream) error) error {
	return d.Do(func() (err error) {
		var s *Stream
		select {
		case s = <-d.spare:
		default:
			if s, err = d.NewStream(Urgent); err != nil {
				return err
			}
		}
		err = errors.Join(queue(s), s.Wait())
		select {
		case d.spare <- s:
		default:
			s.Close()
		}
		return err
	})
}
