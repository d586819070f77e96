package infer

import (
	"maps"
	"time"
)

type jobState uint8

const (
	queued jobState = iota
	running
	abandoned // running, and its caller has left: the worker recycles it
	finished  // its result is in done: the caller recycles it
)

// job is a request's stay in a Batcher. It has its own references to the inputs, so its caller can leave at any time.
type job struct {
	request Request
	size    int        // in batch items
	key     any        // of a fused request
	answers *signature // whose outputs the result must hold
	arrived time.Time
	done    chan Result
	state   jobState // guarded by the batcher's lock
}

func newJob() *job {
	return &job{request: Request{Inputs: Tensors{}, Parameters: map[string]any{}}, done: make(chan Result, 1)}
}

func (j *job) fused() bool { return j.request.Fused != nil }

func (b *Batcher) hold(request *Request, size int, answers *signature) *job {
	j := b.jobs.Get().(*job)
	j.size, j.answers = size, answers
	for name, t := range request.Inputs {
		j.request.Inputs[name] = t.Share()
	}
	maps.Copy(j.request.Parameters, request.Parameters)
	return j
}

func (b *Batcher) recycle(j *job) {
	j.request.Inputs.Release()
	clear(j.request.Inputs)
	clear(j.request.Parameters)
	j.request.Fused, j.key = nil, nil
	b.jobs.Put(j)
}
