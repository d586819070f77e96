package ort

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "api.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"

	onnxruntime "github.com/yalue/onnxruntime_go"

	"gantry/pipeline/tensor"
)

// Info describes an input or output. A free size is -1.
type Info struct {
	Name  string
	Type  tensor.DataType
	Shape []int64 // nil if the graph leaves even the number of axes open
	// FirstAxis is the name that the graph gives that axis, if any.
	FirstAxis string
	// HasDefault marks an input that has an initialiser.
	HasDefault bool
	// Unsupported says what it is, if that is no tensor of one of our types.
	Unsupported string
}

// Session is a loaded model. Run may be called from several goroutines, which share its threads.
type Session struct {
	// Inputs and Outputs are at first all that the graph has.
	Inputs, Outputs []Info
	// Pool, if set before the first Run, holds the outputs.
	Pool *tensor.Pool

	session, runOptions unsafe.Pointer
	names               []*C.char // of the inputs, then the outputs
	calls               sync.Pool
}

func bind(path string) error {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	return failure(C.ort_bind(name))
}

func failure(message *C.char) error {
	if message == nil {
		return nil
	}
	return errors.New(strings.TrimSpace(takeString(message)))
}

func takeString(text *C.char) string {
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}

// NewSession loads a model. Open must have succeeded.
func NewSession(path string, options Options) (*Session, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	s, err := newSession(options.ShrinkArenas, options.apply, func(options unsafe.Pointer, session *unsafe.Pointer) error {
		if err := failure(C.ort_open(name, nil, 0, options, session)); err != nil {
			return fmt.Errorf("ONNX Runtime cannot load it (%w); copy or export the model again", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var lists [3][]Info
	for role := range lists {
		if lists[role], err = s.describe(C.int(role)); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	s.Select(slices.Concat(lists[C.ORT_INPUT], lists[C.ORT_INITIALIZER]), lists[C.ORT_OUTPUT])
	return s, nil
}

// NewProviderSession loads a model, whose signature is known, on a provider alone. That may compile it, for minutes.
func NewProviderSession(model []byte, inputs, outputs []Info, provider Provider) (*Session, error) {
	s, err := newSession("", provider.attachAlone, func(options unsafe.Pointer, session *unsafe.Pointer) error {
		return failure(C.ort_open(nil, unsafe.Pointer(unsafe.SliceData(model)), C.size_t(len(model)), options, session))
	})
	if err == nil {
		s.Select(inputs, outputs)
	}
	return s, err
}

func newSession(shrink string, configure func(*onnxruntime.SessionOptions) error, open func(unsafe.Pointer, *unsafe.Pointer) error) (*Session, error) {
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := configure(options); err != nil {
		return nil, innermost(err)
	}
	var session, runOptions unsafe.Pointer
	if err := open(handle(options), &session); err != nil {
		return nil, err
	}
	arenas := C.CString(shrink)
	defer C.free(unsafe.Pointer(arenas))
	err = failure(C.ort_run_options(arenas, &runOptions)) //nolint:gocritic // it reads the check that cgo adds
	s := &Session{session: session, runOptions: runOptions}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Session) describe(role C.int) ([]Info, error) {
	const kindTensor = C.int32_t(onnxruntime.ONNXTypeTensor)
	var count C.size_t
	if err := failure(C.ort_count(s.session, role, &count)); err != nil {
		return nil, err
	}
	infos := make([]Info, count)
	for i := range infos {
		var raw C.ort_info
		err := failure(C.ort_describe(s.session, role, C.size_t(i), &raw)) //nolint:gocritic // it reads the check that cgo adds
		info := Info{Name: takeString(raw.name), FirstAxis: takeString(raw.batch), Type: dataType(raw._type), HasDefault: role == C.ORT_INITIALIZER}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", info.Name, err)
		case raw.kind != kindTensor:
			info.Unsupported = "a sequence, map or other value that is no tensor"
		case info.Type == 0:
			info.Unsupported = fmt.Sprintf("a tensor of ONNX's element type %d, which the protocol lacks", raw._type)
		case raw.rank >= 0:
			info.Shape = goShape(raw.shape[:raw.rank])
		}
		infos[i] = info
	}
	return infos, nil
}

// Select sets the tensors that Run takes and gives. No Run may be in progress.
func (s *Session) Select(inputs, outputs []Info) {
	for _, name := range s.names {
		C.free(unsafe.Pointer(name))
	}
	s.Inputs, s.Outputs, s.names = inputs, outputs, nil
	for _, info := range slices.Concat(inputs, outputs) {
		s.names = append(s.names, C.CString(info.Name))
	}
}

// Close frees the model. No Run may be in progress, but outputs stay valid.
func (s *Session) Close() error {
	C.ort_release_run_options(s.runOptions)
	C.ort_close(s.session)
	s.session, s.runOptions = nil, nil
	s.Select(nil, nil)
	return nil
}

// innermost is ONNX Runtime's own message, without the binding's prefaces.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
