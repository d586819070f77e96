// Package usb reads USB cameras through Video4Linux.
//
// It uses the V4L2 library beneath pion/mediadevices. That package's own driver opens every video device when it is
// imported, and hands out only decoded pictures, so none could be dropped undecoded or given to the GPU.
package usb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/blackjack/webcam"

	"gantry/capture"
	"gantry/capture/internal/fold"
	"gantry/capture/internal/jpegscan"
)

const (
	buffers         = 4
	waitSeconds     = 1 // the library's least, and so how long a silent camera takes to stop
	defaultInterval = 200 * time.Millisecond
)

// device is the part of webcam.Webcam that is used.
type device interface {
	GetSupportedFrameSizes(webcam.PixelFormat) []webcam.FrameSize
	SetImageFormat(format webcam.PixelFormat, width, height uint32) (webcam.PixelFormat, uint32, uint32, error)
	SetBufferCount(uint32) error
	StartStreaming() error
	WaitForFrame(seconds uint32) error
	GetFrame() (data []byte, buffer uint32, err error)
	ReleaseFrame(buffer uint32) error
	Close() error
}

// Source is a capture.Source. It waits for pictures as long as its context lasts; capture.Supervise adds the deadline.
type Source struct {
	// Path is that of the device, such as /dev/video0. It is looked up anew by each Stream.
	Path string
	// Interval is the mean time between the pictures taken from a camera that has no MJPEG, as each of those must be
	// compressed here. Zero means 200 ms.
	Interval time.Duration
	// Log may be nil.
	Log *slog.Logger

	damage fold.Log
}

// Stream implements capture.Source. Packets are JPEGs, and PTS is the time of arrival.
func (s *Source) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	camera, err := webcam.OpenWithCloseOnExec(s.Path)
	if err != nil {
		return s.explain(err)
	}
	return s.stream(ctx, camera, deliver)
}

func (s *Source) stream(ctx context.Context, camera device, deliver func(capture.Packet)) error {
	defer camera.Close()
	mode, err := start(camera)
	if err != nil {
		return s.explain(err)
	}
	var first, due time.Time
	for gap, interval := true, cmp.Or(s.Interval, defaultInterval); ctx.Err() == nil; {
		frame, arrived, err := read(camera)
		now := time.Now()
		if err != nil {
			return s.explain(err)
		}
		if !arrived || mode.format == yuyv && now.Before(due) {
			continue
		}
		picture, err := mode.jpeg(frame)
		if err != nil {
			s.damage.Warn(s.Log, "picture dropped", err)
			gap = true
			continue
		}
		if due = due.Add(interval); due.Before(now) {
			due = now.Add(interval)
		}
		first = cmp.Or(first, now)
		deliver(capture.Packet{Codec: capture.JPEG, Data: picture, Keyframe: true, AfterGap: gap, PTS: now.Sub(first), Received: now})
		gap = false
	}
	return ctx.Err()
}

// read copies the next frame before it gives the buffer back. The library's ReadFrame gives it back first.
func read(camera device) (frame []byte, arrived bool, err error) {
	if err := camera.WaitForFrame(waitSeconds); err != nil {
		if _, silent := errors.AsType[*webcam.Timeout](err); silent {
			return nil, false, nil
		}
		return nil, false, err
	}
	data, buffer, err := camera.GetFrame()
	if errors.Is(err, syscall.EAGAIN) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	frame = bytes.Clone(data)
	return frame, true, camera.ReleaseFrame(buffer)
}

// wholeJPEG leaves out the padding that cameras add, and refuses a picture that lost its end on the bus.
func wholeJPEG(frame []byte) ([]byte, error) {
	picture, err := jpegscan.New(bytes.NewReader(frame)).Next()
	if err != nil {
		return nil, errIncomplete
	}
	return picture, nil
}

func (s *Source) explain(err error) error {
	advice := "check that it is a camera, and give it a USB port of its own"
	switch {
	case errors.Is(err, errNoFormat):
		advice = "a camera often has two devices, so try the one whose name in /dev/v4l/by-id ends in index0"
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENODEV), errors.Is(err, syscall.ENXIO):
		advice = "check that the camera is plugged in, and name it by its path in /dev/v4l/by-id, as numbers change"
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM):
		advice = "add Gantry's user to the group video"
	case errors.Is(err, syscall.EBUSY):
		advice = "stop the other program that uses it, or plug it in again"
	}
	return fmt.Errorf("%s: %w; %s", s.Path, err, advice)
}
