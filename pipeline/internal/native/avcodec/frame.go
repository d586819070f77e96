package avcodec

import "unsafe"

// Values of FFmpeg's enums and flags, the same in every supported version.
const (
	flagCorrupt = 1 // AV_FRAME_FLAG_CORRUPT
	rangeFull   = 2 // AVCOL_RANGE_JPEG
)

// avFrame is the start of AVFrame, which is the same in every supported version.
type avFrame struct {
	data          [8]*byte
	linesize      [8]int32
	_             uintptr
	width, height int32
	_             int32
	format        int32
	_             [16]byte
	pts           int64
}

// Frame is a decoded picture in libavcodec's memory, cropped to its display size. Any one goroutine may use it.
type Frame struct {
	library *Library
	native  *avFrame
}

// Tag is what was given to Send with this picture's packet.
func (f *Frame) Tag() int64 { return f.native.pts }

// Size is the display size in pixels.
func (f *Frame) Size() (width, height int) { return int(f.native.width), int(f.native.height) }

// Format is FFmpeg's name for the pixel format, such as "yuv420p". The numbers behind the names differ by version.
func (f *Frame) Format() string { return f.library.pixelFormatName(f.native.format) }

// Row is the first size bytes of row y of a plane, valid until Free.
func (f *Frame) Row(plane, y, size int) []byte {
	start := unsafe.Add(unsafe.Pointer(f.native.data[plane]), y*int(f.native.linesize[plane]))
	return unsafe.Slice((*byte)(start), size)
}

// Matrix is the stream's matrix_coefficients, as ITU-T H.273 numbers them.
func (f *Frame) Matrix() int { return int(f.field(f.library.fields.colorSpace)) }

// FullRange reports whether the stream says that luma runs from 0 to 255.
func (f *Frame) FullRange() bool { return f.field(f.library.fields.colorRange) == rangeFull }

// Damaged reports whether the decoder made up part of the picture.
func (f *Frame) Damaged() bool {
	return f.field(f.library.fields.flags)&flagCorrupt != 0 || f.field(f.library.fields.decodeErrorFlags) != 0
}

// Free returns the memory to the decoder's pool.
func (f *Frame) Free() { f.library.freeFrame(&f.native) }

func (f *Frame) field(offset int) int32 {
	return *(*int32)(unsafe.Add(unsafe.Pointer(f.native), offset))
}
