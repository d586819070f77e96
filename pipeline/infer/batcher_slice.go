package infer

import (
	"slices"
	"time"

	"gantry/pipeline/tensor"
)

// partial is what a request has gathered that runs a few items at a time, so that cameras can go in between.
type partial struct {
	items   int // answered so far
	outputs map[string]*growingTensor
}

type growingTensor struct {
	dataType tensor.DataType
	shape    []int64
	data     []byte
}

// planSlice cuts an API batch that is one large request down to the items that may run now.
func (b *Batcher) planSlice(w *worker, now time.Time) {
	j := w.batch[0]
	if !b.share.active(now) && j.partial == nil {
		return
	}
	allowance := b.share.allowance(j, now)
	if j.partial == nil && j.size > allowance && !j.indivisible {
		j.partial = &partial{outputs: map[string]*growingTensor{}}
	}
	if j.partial != nil {
		w.sliced, w.items = true, min(allowance, j.size-j.partial.items)
	}
	w.workload = float64(w.items) * j.itemWorkload()
}

// runSlice runs the next items of a request, and then either finishes it or queues the rest.
func (b *Batcher) runSlice(w *worker) {
	j := w.batch[0]
	switch divisible, err := b.executeSlice(j, w.items); {
	case err != nil:
		j.result.Err = err
	case !divisible:
		j.partial, j.indivisible = nil, true
		b.requeue(w)
		return
	case j.partial.items < j.size:
		b.requeue(w)
		return
	default:
		j.result = j.partial.result()
	}
	w.items = j.size // the statistics show the batch as the client sent it
	b.finish(w)
}

// executeSlice reports false if the inputs cannot be cut, or the outputs cannot be joined.
func (b *Batcher) executeSlice(j *job, items int) (divisible bool, err error) {
	slice := j.request
	slice.Inputs = make(Tensors, len(j.request.Inputs))
	defer slice.Inputs.Release()
	for name, t := range j.request.Inputs {
		if t.Device() != nil {
			return false, nil
		}
		rows, err := t.Rows(int64(j.partial.items), int64(j.partial.items+items))
		if err != nil {
			return false, err
		}
		slice.Inputs[name] = rows
	}
	result := checkResult(b.execute([]*Request{&slice})[0], j.answers)
	if result.Err != nil {
		return false, result.Err
	}
	defer result.Outputs.Release()
	for _, info := range j.answers.outputs {
		t := result.Outputs[info.Name]
		if t == nil {
			return false, nil
		}
		if err := t.Fetch(); err != nil {
			return false, err
		}
		if !j.partial.extend(info.Name, t, items, j.size) {
			return false, nil
		}
	}
	j.partial.items += items
	return true, nil
}

// extend copies a slice's output, unless it lacks a row for each item, or its rows are unlike the earlier ones.
func (p *partial) extend(name string, t *tensor.Tensor, items, total int) bool {
	if len(t.Shape) == 0 || t.Shape[0] != int64(items) {
		return false
	}
	whole := p.outputs[name]
	if whole == nil {
		whole = &growingTensor{t.Type, slices.Clone(t.Shape), slices.Grow([]byte(nil), t.Size()/items*total)}
		whole.shape[0] = int64(total)
		p.outputs[name] = whole
	}
	whole.data = append(whole.data, t.Bytes()...)
	return t.Type == whole.dataType && slices.Equal(t.Shape[1:], whole.shape[1:])
}

func (p *partial) result() Result {
	outputs := make(Tensors, len(p.outputs))
	for name, whole := range p.outputs {
		buffer := tensor.Wrap(whole.data)
		t, err := tensor.View(buffer, whole.dataType, whole.shape...)
		buffer.Release()
		if err != nil {
			outputs.Release()
			return Result{Err: err}
		}
		outputs[name] = t
	}
	return Result{Outputs: outputs}
}

// requeue puts an unfinished request ahead of the API's others, where no timeout applies.
func (b *Batcher) requeue(w *worker) {
	j, now := w.batch[0], time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	j.computed += b.endRun(w, now)
	switch {
	case j.state == abandoned:
		b.discard(j)
	case b.closed:
		b.fail(j, b.closedError(), now)
	default:
		j.state = queued
		b.queue.begun.push(j)
	}
}
