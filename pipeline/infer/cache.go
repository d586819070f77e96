package infer

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// What Go spends on an entry and on each of its tensors, roughly, so that tiny answers are bounded too.
const (
	cacheEntryOverhead  = 512
	cacheTensorOverhead = 256
)

// Cache keeps the answers of any number of models within one budget, and drops the least recently used.
type Cache struct {
	maxBytes int64
	models   atomic.Uint64 // wrapped so far

	mu      sync.Mutex
	entries map[cacheKey]*list.Element
	recent  list.List // of *cacheEntry, latest first
	bytes   int64
}

// cacheEntry never changes. Its outputs are on the Go heap, so they need no release.
type cacheEntry struct {
	key     cacheKey
	outputs Tensors
	bytes   int64
}

// NewCache returns an empty cache, which takes memory only as it fills.
func NewCache(maxBytes int64) *Cache {
	return &Cache{maxBytes: maxBytes, entries: map[cacheKey]*list.Element{}}
}

// Wrap returns one version of a model with the cache in front. No two results of Wrap share answers.
// A nil Cache, or a model that keeps sequences, gives the model itself.
func (c *Cache) Wrap(model Scheduler) Scheduler {
	if c == nil || keepsSequences(model) {
		return model
	}
	return &cached{Scheduler: model, cache: c, id: c.models.Add(1)}
}

// Forget drops the answers of a model that Wrap returned, when that is unloaded.
func (c *Cache) Forget(model Scheduler) {
	m, ok := model.(*cached)
	if !ok || m.cache != c {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.entries {
		if key.model == m.id {
			c.remove(element)
		}
	}
}

// get returns nil, or outputs that the caller owns.
func (c *Cache) get(key cacheKey) Tensors {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	outputs := Tensors{}
	for name, t := range element.Value.(*cacheEntry).outputs {
		outputs[name] = t.Share()
	}
	return outputs
}

// put copies the outputs, as one may be a row of a whole batch's buffer, or a client's own input.
func (c *Cache) put(key cacheKey, outputs Tensors) {
	entry := &cacheEntry{key: key, outputs: Tensors{}, bytes: cacheEntryOverhead}
	for name, t := range outputs {
		entry.bytes += int64(cacheTensorOverhead + len(name) + t.Size())
	}
	if entry.bytes > c.maxBytes {
		return
	}
	for name, t := range outputs {
		var err error
		if entry.outputs[name], err = heapCopy(t); err != nil {
			return // whoever reads the tensor gets the same error
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != nil {
		return
	}
	for c.bytes+entry.bytes > c.maxBytes {
		c.remove(c.recent.Back())
	}
	c.entries[key] = c.recent.PushFront(entry)
	c.bytes += entry.bytes
}

func (c *Cache) remove(element *list.Element) {
	entry := c.recent.Remove(element).(*cacheEntry)
	delete(c.entries, entry.key)
	c.bytes -= entry.bytes
}

// cached is a model behind a Cache.
type cached struct {
	Scheduler
	cache *Cache
	id    uint64

	mu                sync.Mutex
	hits, misses      uint64
	hitTime, missTime time.Duration
	lastHit           time.Time
}

// uncached returns the model itself.
func uncached(model Scheduler) Scheduler {
	if m, ok := model.(*cached); ok {
		return m.Scheduler
	}
	return model
}

// Infer implements Model. Only a success is kept, so a hit needs no check of its inputs.
func (m *cached) Infer(ctx context.Context, request *Request) (Tensors, error) {
	if request.Live || !request.Sequence.id().none() || ctx.Err() != nil {
		return m.Scheduler.Infer(ctx, request)
	}
	started := time.Now()
	key, ok := newCacheKey(m.id, request)
	if !ok {
		return m.Scheduler.Infer(ctx, request)
	}
	if outputs := m.cache.get(key); outputs != nil {
		m.countHit(started)
		return outputs, nil
	}
	lookup := time.Since(started)
	outputs, err := m.Scheduler.Infer(ctx, request)
	if err != nil {
		return nil, err
	}
	answered := time.Now()
	m.cache.put(key, outputs)
	m.countMiss(lookup + time.Since(answered))
	return outputs, nil
}

func (m *cached) countHit(started time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastHit = time.Now()
	m.hits++
	m.hitTime += m.lastHit.Sub(started)
}

func (m *cached) countMiss(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.misses++
	m.missTime += took
}

// Statistics counts a hit as a success that had no items and no batch.
func (m *cached) Statistics() Statistics {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.Scheduler.Statistics()
	stats.Succeeded += m.hits
	stats.RequestTime += m.hitTime + m.missTime
	stats.CacheHits, stats.CacheHitTime = m.hits, m.hitTime
	stats.CacheMisses, stats.CacheMissTime = m.misses, m.missTime
	if m.lastHit.After(stats.Last) {
		stats.Last = m.lastHit
	}
	return stats
}
