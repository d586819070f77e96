// Package runtimes fetches and installs the shared libraries that fit a card and its driver.
// They come as Python wheels, which are zip files: pip fetches them, and nothing in them is run.
package runtimes

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// The titles of the libraries.
const (
	CUDNN       = "cuDNN"
	CUBLAS      = "cuBLASLt"
	NVRTC       = "NVRTC"
	NVJPEG      = "nvJPEG"
	TensorRT    = "TensorRT-RTX"
	ONNXRuntime = "ONNX Runtime"
)

// Drivers, by the newest CUDA release that they serve.
const (
	OldestDriver         = 12000
	oldestTensorRTDriver = 12090
)

// Target is the machine that libraries are for.
type Target struct {
	// Cards is empty for a machine that will use its CPU.
	Cards []Card
	// Driver is the newest CUDA release that the driver serves, such as 12090. 0 is unknown.
	Driver int
}

func (t Target) String() string {
	var names []string
	for _, card := range t.Cards {
		if name := card.String(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "the CPU"
	}
	return strings.Join(names, " and ")
}

// CheckTensorRT says why NVIDIA's TensorRT-RTX plugin is of no use to the target, or returns nil.
func (t Target) CheckTensorRT() error {
	if !slices.ContainsFunc(t.Cards, func(c Card) bool { return c.Compute == 86 || c.Compute == 89 || c.Compute >= 120 }) {
		return fmt.Errorf("%s runs on compute 8.6, 8.9 and 12.0 or later, as in RTX 30, 40 and 50 cards, and not on %s", TensorRT, t)
	}
	if t.Driver != 0 && t.Driver < oldestTensorRTDriver {
		return fmt.Errorf("%s needs driver 575 or newer, and this one serves only CUDA %s", TensorRT, FormatCUDA(t.Driver))
	}
	return nil
}

// catalogue is all that can be installed.
type catalogue struct {
	sets        []set // best first
	onnxRuntime wheel
}

// set is the libraries of one major CUDA release, which must not be mixed with another's.
type set struct {
	cuda                        int // 0 in the empty set, which is the CPU's
	oldestCompute, oldestDriver int
	wheels                      []wheel
	tensorRT                    wheel
}

func (s set) String() string {
	if s.cuda == 0 {
		return ONNXRuntime
	}
	return fmt.Sprintf("the CUDA %d libraries", s.cuda)
}

// misfit says why the set cannot serve the target, or returns nil. A card that no set serves is left out of account.
func (s set) misfit(t Target) error {
	for _, card := range t.Cards {
		if card.Compute >= Pascal && card.Compute < s.oldestCompute {
			return fmt.Errorf("CUDA %d does not run on %s", s.cuda, card)
		}
	}
	if t.Driver != 0 && t.Driver < s.oldestDriver {
		return fmt.Errorf("CUDA %d needs a newer driver than this one, which serves CUDA %s", s.cuda, FormatCUDA(t.Driver))
	}
	return nil
}

// fitting lists the sets that serve the target, best first. Where the driver is unknown, the best asks least of it.
func (c catalogue) fitting(t Target, tensorRT bool) ([]set, error) {
	if len(t.Cards) > 0 && !slices.ContainsFunc(t.Cards, func(c Card) bool { return c.Compute >= Pascal }) {
		return nil, fmt.Errorf("%s is too old: the GPU engines need compute 6.0, as in a GTX 1060, or later; "+
			"use --for cpu to run without it", t)
	}
	if tensorRT {
		if err := t.CheckTensorRT(); err != nil {
			return nil, fmt.Errorf("%w; leave out --tensorrt", err)
		}
	}
	if len(t.Cards) == 0 {
		return []set{{}}, nil
	}
	sets := slices.DeleteFunc(slices.Clone(c.sets), func(s set) bool { return s.misfit(t) != nil })
	if len(sets) == 0 {
		return nil, fmt.Errorf("the NVIDIA driver is too old: it serves CUDA %s, and the libraries need 12.0; "+
			"install driver 580, or any from 525 on that knows the card", FormatCUDA(t.Driver))
	}
	if t.Driver == 0 {
		slices.Reverse(sets)
	}
	return sets, nil
}

// wheel is one pinned download.
type wheel struct {
	title   string
	file    string
	size    int64
	hash    string // SHA-256, in hex
	members []member
}

func (w wheel) project() string { return strings.Split(w.file, "-")[0] }
func (w wheel) version() string { return strings.Split(w.file, "-")[1] }
func (w wheel) String() string  { return w.title + " " + w.version() }

func (w wheel) unpackedSize() (size int64) {
	for _, m := range w.members {
		size += m.size
	}
	return size
}

// member is a file to take from a wheel.
type member struct {
	path  string // in the wheel
	name  string // in the folder
	size  int64
	links []string // other names for it
}

func take(inWheel string, size int64, links ...string) member {
	return member{path: inWheel, name: path.Base(inWheel), size: size, links: links}
}

func (m member) names() []string { return append([]string{m.name}, m.links...) }
