package decode

import (
	"fmt"
	"time"

	"gantry/capture"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Video decodes the packets of one stream, from one goroutine at a time.
type Video interface {
	// Decode takes a packet, and passes emit the frames that are now ready, in display order. The receiver releases them.
	// After a gap or an error no frame comes until the next keyframe. An error does not end the stream.
	Decode(packet capture.Packet, emit func(Frame)) error
	// Flush emits the frames held back for reordering. Decoding can go on from a keyframe.
	Flush(emit func(Frame)) error
	// Dropped counts the pictures left out because they, or those they refer to, were damaged or missing.
	Dropped() uint64
	// Close frees the decoder. Its frames stay valid.
	Close()
}

// Frame is one picture of a stream, with the times of its own packet.
type Frame struct {
	PTS      time.Duration
	Received time.Time
	Surface
}

// Surface is a picture still in its decoder's hands. The costly part is left to Picture, so an unwanted frame is cheap.
type Surface interface {
	// Picture returns the pixels, which the caller releases apart from the Surface.
	Picture(fit Fit) (*vision.Picture, error)
	Release()
}

// Range overrides what a video stream says of its range of sample values.
type Range string

// The ranges. The zero value believes the stream.
const (
	FullRange    Range = "full"
	LimitedRange Range = "limited"
)

// VideoOptions tune a Video. Pool is required.
type VideoOptions struct {
	Pool *tensor.Pool
	// Recorded trades delay for certainty that no picture is lost to reordering, as suits a file.
	Recorded bool
	Range    Range
	// GPU decodes what it can. Nil leaves everything to the CPU.
	GPU *GPU
}

// OpenVideo returns a decoder for one stream.
func OpenVideo(codec capture.Codec, options VideoOptions) (Video, error) {
	video, err := openDecoder(codec, options)
	if err != nil {
		return nil, err
	}
	return &hidingVideo{Video: video}, nil
}

func openDecoder(codec capture.Codec, options VideoOptions) (Video, error) {
	if options.GPU != nil && (codec == capture.H264 || codec == capture.H265) {
		return &eitherVideo{gpu: options.GPU, codec: codec, options: options}, nil
	}
	switch codec {
	case capture.JPEG:
		return jpegVideo{options.Pool, options.GPU}, nil
	case capture.H264, capture.H265:
		return openCPUVideo(codec, options)
	}
	return nil, fmt.Errorf("cannot decode %s; set the camera to H.264, H.265 or MJPEG", codec)
}

// JPEGFrame returns the frame of a JPEG packet, whose data it keeps. Nothing is decoded until its Picture is asked for.
func JPEGFrame(packet capture.Packet, pool *tensor.Pool, gpu *GPU) Frame {
	return Frame{PTS: packet.PTS, Received: packet.Received, Surface: jpegSurface{packet.Data, pool, gpu}}
}

type jpegSurface struct {
	data []byte
	pool *tensor.Pool
	gpu  *GPU
}

func (s jpegSurface) Picture(fit Fit) (*vision.Picture, error) {
	return s.gpu.Image(s.data, s.pool, fit)
}
func (jpegSurface) Release() {}

type jpegVideo struct {
	pool *tensor.Pool
	gpu  *GPU
}

func (v jpegVideo) Decode(packet capture.Packet, emit func(Frame)) error {
	emit(JPEGFrame(packet, v.pool, v.gpu))
	return nil
}

func (jpegVideo) Flush(func(Frame)) error { return nil }
func (jpegVideo) Dropped() uint64         { return 0 }
func (jpegVideo) Close()                  {}
