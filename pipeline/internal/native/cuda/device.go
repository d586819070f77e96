package cuda

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Values of CUdevice_attribute.
const (
	attributeMultiprocessors = 16
	attributeComputeMajor    = 75
	attributeComputeMinor    = 76
)

const (
	hostAllocPortable   = 1 // pinned for every card
	contextBlockingSync = 4 // the many threads that wait for decoders sleep instead of spinning
)

// Address is a place in device memory.
type Address uintptr

// Plus returns the address that many bytes on.
func (a Address) Plus(bytes int) Address { return a + Address(bytes) }

// Device is one GPU and its primary context. Unless a method says otherwise, call it inside Do,
// and likewise the methods of whatever it creates.
type Device struct {
	Ordinal int
	Name    string
	// Compute is the compute capability times ten, such as 61 for a GTX 1060.
	Compute         int
	Multiprocessors int
	// DriverVersion is the newest CUDA release that the driver serves, such as 12090.
	DriverVersion int

	api     *driver
	handle  int32
	context uintptr
	spare   chan *Stream // for downloads; they last as long as the context
}

// Open starts the driver and takes the GPU with that ordinal. It needs no Do.
// The context lasts as long as the process, since pinned memory may outlive any one user of the card.
func Open(ordinal int) (*Device, error) {
	count, err := Count()
	if err != nil {
		return nil, err
	}
	if ordinal >= count {
		return nil, fmt.Errorf("there is no GPU %d: the driver sees %d, counted from 0", ordinal, count)
	}
	api, _ := openDriver() // Count has opened it
	var version int32
	d := &Device{Ordinal: ordinal, api: api, spare: make(chan *Stream, spareStreams)}
	if err := api.check("open the GPU", api.deviceGet(&d.handle, int32(ordinal))); err != nil {
		return nil, err
	}
	name := make([]byte, 256)
	api.deviceGetName(&name[0], int32(len(name)), d.handle)
	api.driverGetVersion(&version)
	d.Name, d.DriverVersion = unix.ByteSliceToString(name), int(version)
	d.Compute = 10*d.attribute(attributeComputeMajor) + d.attribute(attributeComputeMinor)
	d.Multiprocessors = d.attribute(attributeMultiprocessors)
	api.primaryCtxSetFlags(d.handle, contextBlockingSync) // if refused, waits cost CPU time but still work
	if err := api.check("create a context on "+d.Name, api.primaryCtxRetain(&d.context, d.handle)); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Device) attribute(which int32) int {
	var value int32
	d.api.deviceGetAttribute(&value, which, d.handle)
	return int(value)
}

// Do runs work on a locked OS thread, to which CUDA binds its context and any capture in progress.
func (d *Device) Do(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.api.check("select the GPU", d.api.ctxSetCurrent(d.context)); err != nil {
		return err
	}
	return work()
}

// Memory returns the card's free and total bytes.
func (d *Device) Memory() (free, total int, err error) {
	var f, t uint64
	err = d.api.check("read GPU memory", d.api.memGetInfo(&f, &t))
	return int(f), int(t), err
}

// Allocate returns device memory, aligned to 256 bytes.
func (d *Device) Allocate(size int) (Address, error) {
	var address Address
	err := d.api.check(fmt.Sprintf("allocate %d MiB", size>>20), d.api.memAlloc(&address, uint64(max(size, 1))))
	return address, err
}

// Free releases what Allocate returned. Zero is ignored.
func (d *Device) Free(address Address) {
	if address != 0 {
		d.api.memFree(address) // fails only on a lost context, which frees everything
	}
}

// AllocatePinned returns host memory that the card can copy from while the CPU goes on.
func (d *Device) AllocatePinned(size int) ([]byte, error) {
	var memory unsafe.Pointer
	if err := d.api.check("pin host memory", d.api.memHostAlloc(&memory, uint64(max(size, 1)), hostAllocPortable)); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(memory), size), nil
}

// FreePinned releases what AllocatePinned returned. Nil is ignored.
func (d *Device) FreePinned(memory []byte) {
	if memory != nil {
		d.api.memFreeHost(unsafe.Pointer(unsafe.SliceData(memory)))
	}
}

// Lost returns an error if the context is poisoned or the card has gone, which only a new process can mend. It needs no Do.
func (d *Device) Lost() error {
	return d.Do(func() error {
		_, _, err := d.Memory()
		return err
	})
}
