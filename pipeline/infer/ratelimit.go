package infer

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// Resource is an amount of something that a batch holds while it runs, or the size of a pool of it.
type Resource struct {
	Name  string
	Count int
	// Global, in a claim, draws on one pool for the whole server, where otherwise each device has its own.
	Global bool
	// Device is a card's ordinal. -1 is the CPU in a claim, and every pool of that name in a pool's size.
	Device int
}

// RateClaim is what each batch of one model needs from a limiter.
type RateClaim struct {
	Limiter   *RateLimiter
	Resources []Resource
	// Priority p gets 1/p of the turns that priority 1 gets, while both wait. 0 counts as 1.
	Priority int
}

// RateLimiter lets a batch run only when the resources that its model claims are free.
type RateLimiter struct {
	sizes []Resource

	mu      sync.Mutex
	pools   map[poolKey]*ratePool
	waiting []*rateWaiter
}

type poolKey struct {
	name   string
	global bool
	device int
}

type ratePool struct {
	key        poolKey
	given      int // the size, or -1 if that follows the largest demand
	size, used int
	demands    map[*claimant]int
	clock      uint64 // the highest pass served, so that a model cannot save up turns while it is idle
	reserved   bool   // during dispatch: an earlier waiter needs it
}

// claimant is one model's standing with a limiter.
type claimant struct {
	limiter *RateLimiter
	pools   []*ratePool
	stride  uint64
	pass    uint64 // grows by stride with each turn; the lowest goes next
}

type rateWaiter struct {
	*claimant
	granted chan struct{}
}

// NewRateLimiter makes a limiter whose pools have these sizes. Any other pool is as large as its largest single demand.
func NewRateLimiter(pools []Resource) *RateLimiter {
	return &RateLimiter{sizes: slices.Clone(pools), pools: map[poolKey]*ratePool{}}
}

// join registers a claim. The claimant is nil if there is nothing to wait for.
func (claim *RateClaim) join() (*claimant, error) {
	if claim == nil || claim.Limiter == nil || len(claim.Resources) == 0 {
		return nil, nil
	}
	l := claim.Limiter
	c := &claimant{limiter: l, stride: uint64(max(claim.Priority, 1))}
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.resize()
	for _, resource := range claim.Resources {
		if err := c.demand(resource); err != nil {
			c.withdraw()
			return nil, err
		}
	}
	return c, nil
}

func (c *claimant) demand(resource Resource) error {
	l, key := c.limiter, poolKey{resource.Name, resource.Global, resource.Device}
	if key.global {
		key.device = -1
	}
	for other := range l.pools {
		if other.name == key.name && other.global != key.global {
			return fmt.Errorf("rate limiter resource '%s' is both global and per device; make it the same in every loaded model", key.name)
		}
	}
	p := l.pools[key]
	if p == nil {
		p = &ratePool{key: key, given: l.givenSize(key), demands: map[*claimant]int{}}
		l.pools[key] = p
	}
	if resource.Count < 0 {
		return fmt.Errorf("rate limiter resource '%s' has count %d, which cannot be negative", key.name, resource.Count)
	}
	if !slices.Contains(c.pools, p) {
		c.pools = append(c.pools, p)
	}
	p.demands[c] = max(p.demands[c], resource.Count)
	if p.given >= 0 && resource.Count > p.given {
		return fmt.Errorf("the model needs %d of rate limiter resource '%s', but --rate-limit-resource gives %d; raise that, or lower the count",
			resource.Count, key.name, p.given)
	}
	return nil
}

// givenSize prefers a size for the pool's own device to one for every device.
func (l *RateLimiter) givenSize(key poolKey) int {
	size := -1
	for _, given := range l.sizes {
		switch {
		case given.Name != key.name:
		case given.Global || given.Device < 0:
			size = given.Count
		case given.Device == key.device:
			return given.Count
		}
	}
	return size
}

// leave ends the claim, which must hold nothing.
func (c *claimant) leave() {
	if c == nil {
		return
	}
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.withdraw()
	c.limiter.resize()
}

func (c *claimant) withdraw() {
	for _, p := range c.pools {
		delete(p.demands, c)
	}
}

// resize follows a change in the claims.
func (l *RateLimiter) resize() {
	for key, p := range l.pools {
		p.size = p.given
		for _, count := range p.demands {
			p.size = max(p.size, count)
		}
		if len(p.demands) == 0 {
			delete(l.pools, key)
		}
	}
	l.dispatch()
}

// acquire waits for the resources of one batch, and reports false if stop came first. A caller that is holding those
// of its last batch gives them up only once it is in line: otherwise two models would alternate, whatever their priority.
func (c *claimant) acquire(stop <-chan struct{}, holding bool) bool {
	l, waiter := c.limiter, &rateWaiter{c, make(chan struct{})}
	l.mu.Lock()
	for _, p := range c.pools {
		c.pass = max(c.pass, p.clock)
	}
	l.waiting = append(l.waiting, waiter)
	if holding {
		c.giveBack()
	}
	l.dispatch()
	l.mu.Unlock()
	select {
	case <-waiter.granted:
		return true
	case <-stop:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.Index(l.waiting, waiter); at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	} else {
		c.giveBack()
	}
	l.dispatch()
	return false
}

func (c *claimant) release() {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.giveBack()
	c.limiter.dispatch()
}

func (c *claimant) giveBack() {
	for _, p := range c.pools {
		p.used -= p.demands[c]
	}
}

// dispatch serves every waiter that it can.
func (l *RateLimiter) dispatch() {
	for at := l.nextWaiter(); at >= 0; at = l.nextWaiter() {
		waiter := l.waiting[at]
		l.waiting = slices.Delete(l.waiting, at, at+1)
		for _, p := range waiter.pools {
			p.used += p.demands[waiter.claimant]
			p.clock = max(p.clock, waiter.pass)
		}
		waiter.pass += waiter.stride
		close(waiter.granted)
	}
}

// nextWaiter is the place of the first waiter that can run, or -1. One that cannot reserves its pools,
// so that small demands do not starve a large one.
func (l *RateLimiter) nextWaiter() int {
	slices.SortStableFunc(l.waiting, func(a, b *rateWaiter) int { return cmp.Compare(a.pass, b.pass) })
	for _, p := range l.pools {
		p.reserved = false
	}
	for at, waiter := range l.waiting {
		lacks := func(p *ratePool) bool { return p.reserved || p.used+p.demands[waiter.claimant] > p.size }
		if !slices.ContainsFunc(waiter.pools, lacks) {
			return at
		}
		for _, p := range waiter.pools {
			p.reserved = true
		}
	}
	return -1
}
