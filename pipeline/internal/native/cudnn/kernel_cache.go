package cudnn

import (
	"fmt"
	"sync"
)

const firstWithKernelCache = 90500

// sharedKernel is one of cuDNN's kernel caches, without which each plan generates its kernel under a process-wide lock.
// There is one for each kernel, so that different kernels still compile side by side. They last as long as the process.
type sharedKernel struct {
	sync.Mutex
	scope      scope
	descriptor uintptr
}

type kernelKey struct {
	topology Convolution
	choice   string
}

func (l *Library) sharesKernels(c Convolution) bool {
	return c.AnyShape && l.Version >= firstWithKernelCache
}

func (h *Handle) lockKernel(c Convolution, choice Choice) *sharedKernel {
	key := kernelKey{Convolution{Half: c.Half, Kernel: c.Kernel, Groups: c.Groups, SiLU: c.SiLU, ResidualPitch: min(c.ResidualPitch, 1)}, fmt.Sprint(choice)}
	entry, _ := h.lib.kernels.LoadOrStore(key, &sharedKernel{scope: scope{lib: h.lib}})
	k := entry.(*sharedKernel)
	k.Lock()
	if k.descriptor == 0 {
		k.descriptor = k.scope.build(kernelCacheDescriptor, link(kernelCacheGraph, c.graph(&k.scope, h)))
	}
	return k
}
