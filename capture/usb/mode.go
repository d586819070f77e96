package usb

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"

	"github.com/blackjack/webcam"
)

// V4L2's names for pixel formats.
const (
	motionJPEG webcam.PixelFormat = 'M' | 'J'<<8 | 'P'<<16 | 'G'<<24
	plainJPEG  webcam.PixelFormat = 'J' | 'P'<<8 | 'E'<<16 | 'G'<<24
	yuyv       webcam.PixelFormat = 'Y' | 'U'<<8 | 'Y'<<16 | 'V'<<24
)

const jpegQuality = 90

var (
	errNoFormat   = errors.New("it offers neither MJPEG nor YUYV pictures")
	errIncomplete = errors.New("a picture from the USB camera is incomplete")
)

type mode struct {
	format        webcam.PixelFormat
	width, height uint32
}

// wanted is in order of preference. Uncompressed pictures are kept smaller, for the bus's sake and the processor's.
var wanted = []mode{{motionJPEG, 1920, 1080}, {plainJPEG, 1920, 1080}, {yuyv, 1280, 720}}

func start(camera device) (mode, error) {
	for _, want := range wanted {
		sizes := camera.GetSupportedFrameSizes(want.format)
		if len(sizes) == 0 {
			continue
		}
		chosen := want.among(sizes)
		// The size that comes back is the one asked for, whatever the driver made of it, so it is not used.
		if _, _, _, err := camera.SetImageFormat(chosen.format, chosen.width, chosen.height); err != nil {
			return mode{}, fmt.Errorf("cannot set the size %dx%d: %w", chosen.width, chosen.height, err)
		}
		if err := camera.SetBufferCount(buffers); err != nil {
			return mode{}, err
		}
		return chosen, camera.StartStreaming()
	}
	return mode{}, errNoFormat
}

// among returns the largest size with no more pixels than m, or else the smallest.
func (m mode) among(sizes []webcam.FrameSize) (best mode) {
	for i, size := range sizes {
		next := mode{m.format, nearest(m.width, size.MinWidth, size.MaxWidth, size.StepWidth), nearest(m.height, size.MinHeight, size.MaxHeight, size.StepHeight)}
		switch {
		case i == 0, best.pixels() > m.pixels() && next.pixels() < best.pixels(), next.pixels() <= m.pixels() && next.pixels() > best.pixels():
			best = next
		}
	}
	return best
}

func nearest(want, least, most, step uint32) uint32 {
	if step == 0 {
		return most
	}
	return least + (max(min(want, most), least)-least)/step*step
}

func (m mode) pixels() int { return int(m.width) * int(m.height) }

func (m mode) jpeg(frame []byte) ([]byte, error) {
	if m.format != yuyv {
		return wholeJPEG(frame)
	}
	if len(frame) != 2*m.pixels() || m.width%2 != 0 {
		return nil, fmt.Errorf("%w, or is not plain YUYV at %dx%d", errIncomplete, m.width, m.height)
	}
	picture := image.NewYCbCr(image.Rect(0, 0, int(m.width), int(m.height)), image.YCbCrSubsampleRatio422)
	for i := range picture.Cb {
		pair := frame[4*i:][:4]
		picture.Y[2*i], picture.Y[2*i+1] = fullLuma(pair[0]), fullLuma(pair[2])
		picture.Cb[i], picture.Cr[i] = fullChroma(pair[1]), fullChroma(pair[3])
	}
	var data bytes.Buffer
	err := jpeg.Encode(&data, picture, &jpeg.Options{Quality: jpegQuality})
	return data.Bytes(), err
}

// YUYV is taken to have the limited range of video, and JPEG has the full one.
func fullLuma(y byte) byte   { return byte(min(max((int(y)-16)*255/219, 0), 255)) }
func fullChroma(c byte) byte { return byte(min(max((int(c)-128)*255/224+128, 0), 255)) }
