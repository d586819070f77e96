package cuda

import (
	"errors"
	"slices"
	"unsafe"
)

const (
	captureThreadLocal  = 1 // other threads may allocate during a capture
	replaceDependencies = 1
	captureAttempts     = 10
)

// Graph is recorded work that one call replays.
type Graph struct {
	api    *driver
	handle uintptr
}

// AvoidCapture holds off captures until done is called. It is for a library call that may wait for the whole device,
// which both fails and spoils any capture under way. It must not be nested.
func (d *Device) AvoidCapture() (done func()) {
	d.api.capturing.RLock()
	return d.api.capturing.RUnlock
}

// Capture records what queue puts on the stream, without running it. It calls queue again if another thread spoils that.
func (s *Stream) Capture(queue func() error) (*Graph, error) {
	s.api.capturing.Lock()
	defer s.api.capturing.Unlock()
	var recording uintptr
	var err error
	for attempt, ended := 0, statusCaptureInvalidated; ended == statusCaptureInvalidated && attempt < captureAttempts; attempt++ {
		if err := s.api.check("begin a CUDA graph", s.api.streamBeginCapture(s.handle, captureThreadLocal)); err != nil {
			return nil, err
		}
		err = queue()
		ended = s.api.streamEndCapture(s.handle, &recording)
		err = errors.Join(err, s.api.check("end a CUDA graph", ended))
	}
	if recording != 0 {
		defer s.api.graphDestroy(recording)
	}
	if err != nil {
		return nil, err
	}
	g := &Graph{api: s.api}
	if err := s.api.check("instantiate a CUDA graph", s.api.graphInstantiate(&g.handle, recording, 0)); err != nil {
		return nil, err
	}
	return g, nil
}

// Replay queues the graph's work.
func (s *Stream) Replay(g *Graph) error {
	return s.api.check("launch a CUDA graph", s.api.graphLaunch(g.handle, s.handle))
}

// Close destroys the graph once any replay is done.
func (g *Graph) Close() { g.api.graphExecDestroy(g.handle) }

// Node is a piece of work in a graph that is being captured.
type Node uintptr

// Branch lets what queue puts on the stream wait only for the given nodes, and returns the nodes that end it.
// Outside a capture it just queues the work, in order.
func (s *Stream) Branch(after []Node, queue func() error) ([]Node, error) {
	if _, capturing, err := s.captureEnds(); err != nil || !capturing {
		return nil, errors.Join(err, queue())
	}
	code := s.api.streamSetCaptureEnds(s.handle, unsafe.SliceData(after), uint64(len(after)), replaceDependencies)
	if err := errors.Join(s.api.check("branch a CUDA graph", code), queue()); err != nil {
		return nil, err
	}
	ends, _, err := s.captureEnds()
	return ends, err
}

func (s *Stream) captureEnds() (ends []Node, capturing bool, err error) {
	var state int32
	var nodes *Node
	var count uint64
	err = s.api.check("inspect a capture", s.api.streamCaptureInfo(s.handle, &state, nil, nil, &nodes, &count))
	return slices.Clone(unsafe.Slice(nodes, count)), state != 0, err
}
