package onnx

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// usableCores counts the physical cores that this process may use. Left alone, ONNX Runtime would count the machine's,
// whatever the CPU affinity or the cgroup's quota, which GOMAXPROCS follows.
func usableCores() int {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return runtime.GOMAXPROCS(0)
	}
	return min(physicalCores(os.DirFS("/sys/devices/system/cpu"), &allowed), runtime.GOMAXPROCS(0))
}

// physicalCores counts two hardware threads of a core once, since they share its arithmetic units.
func physicalCores(sysfs fs.FS, allowed *unix.CPUSet) int {
	cores := map[string]bool{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		left--
		siblings, err := fs.ReadFile(sysfs, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu))
		if err != nil {
			return allowed.Count()
		}
		cores[string(siblings)] = true
	}
	return len(cores)
}
