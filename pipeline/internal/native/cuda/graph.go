package cuda

import (
	"errors"
	"slices"
	"unsafe"
)

const (
	captureThreadLocal  = 1 // other threads may allocate during a capture
	replaceDependencies = 1
)

// Graph is recorded work that one call replays.
type Graph struct {
	api    *driver
	handle uintptr
}

// Capture records what queue puts on the stream, without running it.
func (s *Stream) Capture(queue func() error) (*Graph, error) {
	if err := s.api.check("begin a CUDA graph", s.api.streamBeginCapture(s.handle, captureThreadLocal)); err != nil {
		return nil, err
	}
	var recording uintptr
	err := errors.Join(queue(), s.api.check("end a CUDA graph", s.api.streamEndCapture(s.handle, &recording)))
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
