package cudnn

import (
	"fmt"
	"sync"
)

const firstWithKernelCache = 90500

// sharedKernel is one of cuDNN's kernel caches, without which each plan generates its kernel under a process-wide lock.
// There is one for each kernel, so that different kernels still compile side by side. They last as long as the process.
//
// cuDNN 9.14 corrupts the heap if a plan of a cache is destroyed while others are made or run. So whatever touches such
// a plan holds its kernel's lock, destroying one also excludes all the others, and the first, which filled the cache, stays.
type sharedKernel struct {
	mu         sync.Mutex
	scope      scope
	descriptor uintptr
	first      *Plan
}

type kernelKey struct {
	topology Convolution
	choice   string
}

func (l *Library) sharesKernels(c Convolution) bool {
	return c.AnyShape && l.Version >= firstWithKernelCache
}

// sharedKernel returns nil for a convolution whose kernel is its own.
func (l *Library) sharedKernel(c Convolution, choice Choice) *sharedKernel {
	if !l.sharesKernels(c) {
		return nil
	}
	topology := Convolution{Half: c.Half, Kernel: c.Kernel, Groups: c.Groups, SiLU: c.SiLU, ResidualPitch: min(c.ResidualPitch, 1)}
	entry, _ := l.kernels.LoadOrStore(kernelKey{topology, fmt.Sprint(choice)}, &sharedKernel{scope: scope{lib: l}})
	return entry.(*sharedKernel)
}

// use locks a kernel that is not nil until done is called.
func (k *sharedKernel) use() (done func()) {
	if k == nil {
		return func() {}
	}
	k.mu.Lock()
	k.scope.lib.destroying.RLock()
	return func() {
		k.scope.lib.destroying.RUnlock()
		k.mu.Unlock()
	}
}

// attributes tie a plan to the cache, which is made on first use. Without one the plan is only slower to make.
func (k *sharedKernel) attributes(c Convolution, h *Handle) []attribute {
	if k == nil {
		return nil
	}
	if k.descriptor == 0 {
		k.descriptor = k.scope.build(kernelCacheDescriptor, link(kernelCacheGraph, c.graph(&k.scope, h)))
	}
	if k.scope.err != nil {
		return nil
	}
	return []attribute{link(planKernelCache, k.descriptor)}
}

func (k *sharedKernel) destroy(p *Plan) {
	k.scope.lib.destroying.Lock()
	defer k.scope.lib.destroying.Unlock()
	if p != k.first {
		p.scope.close()
	}
}
