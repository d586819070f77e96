// Package cudnn plans and runs convolutions through the graph API of cuDNN 9, which it opens at run time.
// All but Open must be called inside the device's Do.
package cudnn

import (
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvidia"
)

type status int32

// Library is the loaded cuDNN.
type Library struct {
	// Version is as cuDNN writes it, such as 91002 for 9.10.2.
	Version int
	// CUDAMajor is the CUDA release that it was built for, whose NVRTC it needs.
	CUDAMajor int

	kernels    sync.Map     // kernelKey to *sharedKernel
	destroying sync.RWMutex // a plan of one of those

	errorString func(code status) string
	lastError   func(text *byte, size uint64)
	create      func(handle *uintptr) status
	destroy     func(handle uintptr) status
	setStream   func(handle, stream uintptr) status

	createDescriptor  func(kind descriptorKind, descriptor *uintptr) status
	destroyDescriptor func(descriptor uintptr) status
	finalize          func(descriptor uintptr) status
	setAttribute      func(descriptor uintptr, name attributeName, kind valueKind, count int64, values unsafe.Pointer) status
	getAttribute      func(descriptor uintptr, name attributeName, kind valueKind, room int64, count *int64, values unsafe.Pointer) status
	execute           func(handle, plan, operands uintptr) status
}

// Open loads cuDNN.
func Open() (*Library, error) {
	// Loading its parts by path, in this order, keeps it from picking up those of another cuDNN on the system.
	lib, err := nvidia.Open("libcudnn.so.9", "libcublasLt.so.1?", "libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_*.so.9")
	if err != nil {
		return nil, fmt.Errorf("%w; `gantry runtime install` fetches cuDNN 9", err)
	}
	l := &Library{}
	var version, runtimeVersion func() uint64
	err = lib.Bind(map[string]any{
		"cudnnGetVersion": &version, "cudnnGetCudartVersion": &runtimeVersion,
		"cudnnGetErrorString": &l.errorString, "cudnnGetLastErrorString": &l.lastError,
		"cudnnCreate": &l.create, "cudnnDestroy": &l.destroy, "cudnnSetStream": &l.setStream,
		"cudnnBackendCreateDescriptor": &l.createDescriptor, "cudnnBackendDestroyDescriptor": &l.destroyDescriptor,
		"cudnnBackendFinalize": &l.finalize, "cudnnBackendSetAttribute": &l.setAttribute,
		"cudnnBackendGetAttribute": &l.getAttribute, "cudnnBackendExecute": &l.execute,
	})
	if err != nil {
		return nil, err
	}
	l.Version, l.CUDAMajor = int(version()), int(runtimeVersion()/1000)
	return l, nil
}

func (l *Library) check(step string, code status) error {
	if code == 0 {
		return nil
	}
	detail := make([]byte, 512)
	l.lastError(&detail[0], uint64(len(detail)))
	return fmt.Errorf("cuDNN: %s: %s %s", step, l.errorString(code), unix.ByteSliceToString(detail))
}

// Handle queues cuDNN's work on one stream, for one goroutine at a time.
type Handle struct {
	lib    *Library
	handle uintptr
}

// NewHandle creates a handle on the stream, or with nil one that only plans.
func (l *Library) NewHandle(stream *cuda.Stream) (*Handle, error) {
	h := &Handle{lib: l}
	if err := l.check("create a handle", l.create(&h.handle)); err != nil {
		return nil, err
	}
	if stream == nil {
		return h, nil
	}
	if err := l.check("set the stream", l.setStream(h.handle, stream.Handle())); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close destroys the handle.
func (h *Handle) Close() { h.lib.destroy(h.handle) }
