// Package nvdec decodes H.264 and H.265 on a card's video engines, through the driver's library, which it opens at
// run time. Unless a method says otherwise, call it inside the device's Do.
package nvdec

import (
	"errors"
	"fmt"
	"sync"

	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvidia"
)

// ErrUnsupported is in the chain of an error over a kind of stream that the card cannot decode, or has no room for.
var ErrUnsupported = errors.New("NVDEC cannot take it")

// Library is NVDEC on one card.
type Library struct {
	device   *cuda.Device
	changing sync.Mutex

	getCapabilities func(*capabilities) int32
	createParser    func(parser *uintptr, parameters *parserParameters) int32
	destroyParser   func(parser uintptr) int32
	parse           func(parser uintptr, packet *sourcePacket) int32
	createDecoder   func(decoder *uintptr, parameters *decoderParameters) int32
	destroyDecoder  func(decoder uintptr) int32
	decodePicture   func(decoder uintptr, picture *pictureParameters) int32
	getStatus       func(decoder uintptr, index int32, status *decodeStatus) int32
	mapFrame        func(decoder uintptr, index int32, address *cuda.Address, pitch *uint32, parameters *mapParameters) int32
	unmapFrame      func(decoder uintptr, address cuda.Address) int32
}

// Open loads the library. It needs no Do.
func Open(device *cuda.Device) (*Library, error) {
	lib, err := nvidia.Open("libnvcuvid.so.1")
	if err != nil {
		return nil, fmt.Errorf("%w; install the driver's decoding package (libnvcuvid1 on Debian, libnvidia-decode on Ubuntu)", err)
	}
	l := &Library{device: device}
	return l, lib.Bind(map[string]any{
		"cuvidGetDecoderCaps": &l.getCapabilities, "cuvidCreateVideoParser": &l.createParser,
		"cuvidDestroyVideoParser": &l.destroyParser, "cuvidParseVideoData": &l.parse,
		"cuvidCreateDecoder": &l.createDecoder, "cuvidDestroyDecoder": &l.destroyDecoder,
		"cuvidDecodePicture": &l.decodePicture, "cuvidGetDecodeStatus": &l.getStatus,
		"cuvidMapVideoFrame64": &l.mapFrame, "cuvidUnmapVideoFrame64": &l.unmapFrame,
	})
}

// Supports returns nil if the card decodes 8-bit 4:2:0 of that codec and coded size.
func (l *Library) Supports(codec Codec, width, height int) error {
	c := capabilities{codec: codec, chroma: chroma420}
	if err := l.device.Check("ask what it decodes", l.getCapabilities(&c)); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	}
	if c.supported == 0 {
		return fmt.Errorf("%w: %s has no engine for this codec", ErrUnsupported, l.device.Name)
	}
	if width < int(c.smallest[0]) || height < int(c.smallest[1]) || width > int(c.largest[0]) || height > int(c.largest[1]) ||
		width/16*(height/16) > int(c.maxMacroblocks) {
		return fmt.Errorf("%w: %dx%d is outside %dx%d to %dx%d", ErrUnsupported,
			width, height, c.smallest[0], c.smallest[1], c.largest[0], c.largest[1])
	}
	return nil
}
