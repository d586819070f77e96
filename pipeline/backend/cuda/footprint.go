package cuda

// Footprint is the device memory of the model's weights and lanes. Unlike the card's own count, it is blind to other
// models and programs. Narrowed says that batches are kept small for want of memory. It waits for the batches that run,
// and is for one caller at a time.
func (e *executor) Footprint() (bytes int, narrowed bool) {
	for _, r := range e.replicas {
		bytes += r.weights.size
		lanes := make([]*lane, cap(r.idle))
		for i := range lanes {
			lanes[i] = <-r.idle
		}
		for _, l := range lanes {
			bytes += l.arena.size + l.staging.size
			r.idle <- l
		}
		r.shelf.mu.Lock()
		narrowed = narrowed || len(r.shelf.narrowed) > 0
		r.shelf.mu.Unlock()
	}
	return bytes, narrowed
}
