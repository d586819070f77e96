// Package cuda calls the CUDA driver, which it opens at run time.
package cuda

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"gantry/pipeline/internal/native/nvidia"
)

// ErrOutOfMemory is in the chain of an allocation that the card has no room for.
var ErrOutOfMemory = errors.New("out of GPU memory")

type status int32

const (
	statusOutOfMemory        status = 2
	statusNotReady           status = 600
	statusCaptureInvalidated status = 901
)

// driver holds the entry points, each named as in cuda.h less its prefix.
type driver struct {
	capturing sync.RWMutex // see AvoidCapture
	spinning  atomic.Bool  // see Stream.Wait

	init               func(flags uint32) status
	driverGetVersion   func(version *int32) status
	getErrorString     func(code status, text **byte) status
	deviceGetCount     func(count *int32) status
	deviceGet          func(device *int32, ordinal int32) status
	deviceGetName      func(name *byte, size, device int32) status
	deviceGetAttribute func(value *int32, attribute, device int32) status
	primaryCtxRetain   func(context *uintptr, device int32) status
	primaryCtxSetFlags func(device int32, flags uint32) status
	ctxSetCurrent      func(context uintptr) status

	memGetInfo      func(free, total *uint64) status
	memAlloc        func(address *Address, size uint64) status
	memFree         func(address Address) status
	memHostAlloc    func(memory *unsafe.Pointer, size uint64, flags uint32) status
	memFreeHost     func(memory unsafe.Pointer) status
	memcpyHtoDAsync func(to Address, from unsafe.Pointer, size uint64, stream uintptr) status
	memcpyDtoHAsync func(to unsafe.Pointer, from Address, size uint64, stream uintptr) status
	memcpyAsync     func(to, from Address, size uint64, stream uintptr) status
	memcpy2DAsync   func(plan *copy2D, stream uintptr) status
	memsetD16Async  func(to Address, value uint16, count uint64, stream uintptr) status

	streamCreate         func(stream *uintptr, flags uint32, priority int32) status
	streamDestroy        func(stream uintptr) status
	streamBeginCapture   func(stream uintptr, mode int32) status
	streamEndCapture     func(stream uintptr, graph *uintptr) status
	streamCaptureInfo    func(stream uintptr, state *int32, id *uint64, graph *uintptr, nodes **Node, count *uint64) status
	streamSetCaptureEnds func(stream uintptr, nodes *Node, count uint64, flags uint32) status
	eventCreate          func(event *uintptr, flags uint32) status
	eventDestroy         func(event uintptr) status
	eventRecord          func(event, stream uintptr) status
	eventQuery           func(event uintptr) status
	eventSynchronize     func(event uintptr) status
	eventElapsedTime     func(milliseconds *float32, start, end uintptr) status
	graphInstantiate     func(executable *uintptr, graph uintptr, flags uint64) status
	graphDestroy         func(graph uintptr) status
	graphExecDestroy     func(executable uintptr) status
	graphLaunch          func(executable, stream uintptr) status

	moduleLoadData    func(module *uintptr, image *byte) status
	moduleUnload      func(module uintptr) status
	moduleGetFunction func(function *uintptr, module uintptr, name string) status
	launchKernel      func(function uintptr, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32,
		stream uintptr, parameters *unsafe.Pointer, extra uintptr) status
}

// openDriver binds the library once, as the driver is one for the process.
var openDriver = sync.OnceValues(bindDriver)

func bindDriver() (*driver, error) {
	lib, err := nvidia.Open("libcuda.so.1")
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver: %w", err)
	}
	d := &driver{}
	err = lib.Bind(map[string]any{
		"cuInit": &d.init, "cuDriverGetVersion": &d.driverGetVersion, "cuGetErrorString": &d.getErrorString,
		"cuDeviceGetCount": &d.deviceGetCount, "cuDeviceGet": &d.deviceGet, "cuDeviceGetName": &d.deviceGetName,
		"cuDeviceGetAttribute": &d.deviceGetAttribute, "cuDevicePrimaryCtxRetain": &d.primaryCtxRetain,
		"cuCtxSetCurrent": &d.ctxSetCurrent,

		"cuDevicePrimaryCtxSetFlags_v2": &d.primaryCtxSetFlags, "cuMemcpy2DAsync_v2": &d.memcpy2DAsync, "cuMemcpyAsync": &d.memcpyAsync,
		"cuMemGetInfo_v2": &d.memGetInfo, "cuMemAlloc_v2": &d.memAlloc, "cuMemFree_v2": &d.memFree,
		"cuMemHostAlloc": &d.memHostAlloc, "cuMemFreeHost": &d.memFreeHost, "cuMemsetD16Async": &d.memsetD16Async,
		"cuMemcpyHtoDAsync_v2": &d.memcpyHtoDAsync, "cuMemcpyDtoHAsync_v2": &d.memcpyDtoHAsync,

		"cuStreamCreateWithPriority": &d.streamCreate, "cuStreamDestroy_v2": &d.streamDestroy,
		"cuStreamBeginCapture_v2": &d.streamBeginCapture,
		"cuStreamEndCapture":      &d.streamEndCapture, "cuEventCreate": &d.eventCreate, "cuEventDestroy_v2": &d.eventDestroy,
		"cuEventQuery": &d.eventQuery, "cuEventRecord": &d.eventRecord, "cuEventSynchronize": &d.eventSynchronize, "cuEventElapsedTime": &d.eventElapsedTime,
		"cuStreamGetCaptureInfo_v2": &d.streamCaptureInfo, "cuStreamUpdateCaptureDependencies": &d.streamSetCaptureEnds,
		"cuGraphInstantiateWithFlags": &d.graphInstantiate, "cuGraphDestroy": &d.graphDestroy,
		"cuGraphExecDestroy": &d.graphExecDestroy, "cuGraphLaunch": &d.graphLaunch,

		"cuModuleLoadData": &d.moduleLoadData, "cuModuleUnload": &d.moduleUnload, "cuModuleGetFunction": &d.moduleGetFunction,
		"cuLaunchKernel": &d.launchKernel,
	})
	if err != nil {
		return nil, err
	}
	return d, d.check("start the NVIDIA driver", d.init(0))
}

// Count returns how many GPUs the driver sees.
func Count() (int, error) {
	api, err := openDriver()
	if err != nil {
		return 0, err
	}
	var count int32
	err = api.check("count GPUs", api.deviceGetCount(&count))
	return int(count), err
}

// Check turns a CUresult from another of the driver's libraries into an error.
func (d *Device) Check(step string, result int32) error { return d.api.check(step, status(result)) }

func (d *driver) check(step string, code status) error {
	switch code {
	case 0:
		return nil
	case statusOutOfMemory:
		return fmt.Errorf("%s: %w", step, ErrOutOfMemory)
	}
	var text *byte
	d.getErrorString(code, &text)
	return fmt.Errorf("%s: %s (CUDA error %d)", step, unix.BytePtrToString(text), code)
}
