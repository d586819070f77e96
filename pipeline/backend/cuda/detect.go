package cuda

import (
	"errors"

	"gantry/pipeline/infer"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// maxUploadBytes ends a pass early when its pictures are huge. It holds 32 frames of 1080p.
const maxUploadBytes = 128 << 20

// detect serves fused requests, which all have one input size.
func (r *replica) detect(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	shape := batch[0].Fused.(*picture).shape()
	shape.Batch = len(batch)
	done := 0
	err := r.run(shape, func(l *lane, b *binding, first int) (int, error) {
		taken := r.withinUploadLimit(batch[first:min(first+b.Batch, len(batch))])
		return len(taken), r.queuePictures(l, b, taken)
	}, func(l *lane, first, count int) {
		for i := range count {
			results[first+i] = batch[first+i].Fused.(*picture).result(&structs[found](l.found)[i])
		}
		done = first + count
	})
	for i := done; i < len(results); i++ {
		results[i].Err = err
	}
	return results
}

// bytesToUpload is 0 for pixels that were decoded on this card, which letterbox reads where they lie.
func (r *replica) bytesToUpload(request *infer.Request) int {
	if request.Fused.(*picture).gpu == r.device.Ordinal {
		return 0
	}
	return request.Inputs[steps.Pixels].Size()
}

// bring returns the address of a request's pixels on this card, having queued any copy to room.
func (r *replica) bring(l *lane, request *infer.Request, room gpu.Address) (gpu.Address, error) {
	p, pixels := request.Fused.(*picture), request.Inputs[steps.Pixels]
	switch p.gpu {
	case r.device.Ordinal:
		return gpu.Address(p.address), nil
	case onHost:
		return room, l.stream.Upload(room, pixels.Bytes())
	}
	return room, l.stream.Copy(room, gpu.Address(p.address), pixels.Size())
}

func (r *replica) withinUploadLimit(batch []*infer.Request) []*infer.Request {
	total := 0
	for i, request := range batch {
		if total += r.bytesToUpload(request); total > maxUploadBytes && i > 0 {
			return batch[:i]
		}
	}
	return batch
}

func (r *replica) queuePictures(l *lane, b *binding, batch []*infer.Request) error {
	count := len(batch)
	choose := chooseArguments{head: b.head(r.model)}
	anchors, tallyBytes := int(choose.head.anchors), count*sizeOf[[2]int32]()
	var pixels [maxBatch]gpu.Address
	parts := append(make([]part, 0, 6+count),
		part{&choose.slots, count * sizeOf[slot]()}, part{&choose.tallies, tallyBytes},
		part{&choose.keys, count * anchors * sizeOf[uint64]()}, part{&choose.classIDs, count * anchors * sizeOf[int32]()},
		part{&choose.boxes, count * steps.MaxCandidates * sizeOf[[4]float32]()}, part{&choose.found, count * sizeOf[found]()})
	for i, request := range batch {
		parts = append(parts, part{&pixels[i], r.bytesToUpload(request)})
	}
	if err := l.staging.divide(parts...); err != nil {
		return err
	}
	for i, request := range batch {
		address, err := r.bring(l, request, pixels[i])
		if err != nil {
			return err
		}
		structs[slot](l.slots)[i] = request.Fused.(*picture).slot(address)
	}
	// A kernel must not run on slots or tallies that did not arrive.
	if err := errors.Join(l.stream.Upload(choose.slots, l.slots[:count*sizeOf[slot]()]), l.stream.Fill(choose.tallies, 0, tallyBytes)); err != nil {
		return err
	}
	k, input := r.kernels, b.locate(r.model.network.Input)
	return errors.Join(
		gpu.Launch(l.stream, k.letterbox, k.letterbox.Cover(input.pixels(), count), letterboxArguments{input, choose.slots}),
		l.stream.Replay(b.graph),
		gpu.Launch(l.stream, k.score, k.score.Cover(anchors, count), choose),
		gpu.Launch(l.stream, k.suppress, gpu.Grid{X: 1, Y: count}, choose),
		l.stream.Download(l.found[:count*sizeOf[found]()], choose.found))
}

func (p *picture) result(f *found) infer.Result {
	if f.overflowed != 0 {
		return infer.Result{Err: steps.ErrNotNumbers}
	}
	kept := make([]vision.Detection, f.count)
	for i := range kept {
		kept[i] = vision.Detection{ClassID: int(f.kept[i].classID), Score: f.kept[i].score, Box: f.kept[i].box}
	}
	outputs, err := p.fusion.nms.Outputs(kept, p.geometry)
	return infer.Result{Outputs: outputs, Err: err}
}
