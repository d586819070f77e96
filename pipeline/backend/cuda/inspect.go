package cuda

import (
	"fmt"

	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
	"gantry/pipeline/internal/native/nvrtc"
)

// Report is what this machine has for the engine.
type Report struct {
	Cards []CardReport
	// Driver's version is the newest CUDA release that it serves.
	Driver, CuDNN, NVRTC Component
	// CUDAMajor is the CUDA release that cuDNN was built for, or 0 without cuDNN.
	CUDAMajor int
}

// Component is a library's version, or why it cannot be used.
type Component struct {
	Version string
	Err     error
}

// CardReport describes a GPU. If it cannot be opened, only Err is set.
type CardReport struct {
	Name string
	// Compute is the compute capability times ten.
	Compute               int
	FreeBytes, TotalBytes int
	Err                   error
}

// Inspect loads the driver and the libraries, each whether or not the others work.
func Inspect() (r Report) {
	var count int
	count, r.Driver.Err = gpu.Count()
	for ordinal := range count {
		device, err := gpu.Open(ordinal)
		c := CardReport{Err: err}
		if err == nil {
			r.Driver.Version = fmt.Sprintf("%d.%d", device.DriverVersion/1000, device.DriverVersion%1000/10)
			c.Name, c.Compute = device.Name, device.Compute
			c.Err = device.Do(func() (err error) {
				c.FreeBytes, c.TotalBytes, err = device.Memory()
				return err
			})
		}
		r.Cards = append(r.Cards, c)
	}
	majors := []int{13, 12}
	dnn, err := cudnn.Open()
	if r.CuDNN.Err = err; err == nil {
		r.CuDNN.Version = fmt.Sprintf("%d.%d.%d", dnn.Version/10000, dnn.Version/100%100, dnn.Version%100)
		r.CUDAMajor, majors = dnn.CUDAMajor, []int{dnn.CUDAMajor}
	}
	for _, major := range majors {
		compiler, err := nvrtc.Open(major)
		if r.NVRTC.Err = err; err == nil {
			r.NVRTC.Version = compiler.Version
			break
		}
	}
	return r
}
