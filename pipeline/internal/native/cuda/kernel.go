package cuda

import (
	"runtime"
	"unsafe"
)

// Module is machine code loaded on the device.
type Module struct {
	api    *driver
	handle uintptr
}

// Load loads the output of NVRTC.
func (d *Device) Load(code []byte) (*Module, error) {
	m := &Module{api: d.api}
	if err := d.api.check("load kernels", d.api.moduleLoadData(&m.handle, &code[0])); err != nil {
		return nil, err
	}
	return m, nil
}

// Close unloads the module.
func (m *Module) Close() { m.api.moduleUnload(m.handle) }

// Kernel is a function of a Module that takes one struct by value.
type Kernel struct {
	name    string
	handle  uintptr
	threads int
}

// Kernel finds an extern "C" function, to be run with that many threads in a block.
func (m *Module) Kernel(name string, threads int) (Kernel, error) {
	k := Kernel{name: name, threads: threads}
	err := m.api.check("find kernel "+name, m.api.moduleGetFunction(&k.handle, m.handle, name))
	return k, err
}

// Grid is a number of blocks along x and y.
type Grid struct{ X, Y int }

// Cover returns the grid that has a thread for each of items along x, in each of rows along y.
func (k Kernel) Cover(items, rows int) Grid { return Grid{(items + k.threads - 1) / k.threads, rows} }

// Launch queues the kernel. A must be laid out as the kernel's struct is, and hold no Go pointer.
func Launch[A any](s *Stream, k Kernel, grid Grid, argument A) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&argument)
	parameter := unsafe.Pointer(&argument)
	return s.api.check("launch "+k.name, s.api.launchKernel(k.handle, uint32(grid.X), uint32(grid.Y), 1,
		uint32(k.threads), 1, 1, 0, s.handle, &parameter, 0))
}
