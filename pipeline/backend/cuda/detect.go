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
func (e *executor) detect(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	shape := batch[0].Fused.(*picture).shape()
	shape.Batch = len(batch)
	done := 0
	err := e.run(shape, func(l *lane, b *binding, first int) (int, error) {
		taken := withinUploadLimit(batch[first:min(first+b.Batch, len(batch))])
		return len(taken), e.queuePictures(l, b, taken)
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

func withinUploadLimit(batch []*infer.Request) []*infer.Request {
	total := 0
	for i, request := range batch {
		if total += len(request.Inputs[steps.Pixels].Bytes()); total > maxUploadBytes && i > 0 {
			return batch[:i]
		}
	}
	return batch
}

func (e *executor) queuePictures(l *lane, b *binding, batch []*infer.Request) error {
	count := len(batch)
	choose := chooseArguments{head: b.head(e.model)}
	anchors, tallyBytes := int(choose.head.anchors), count*sizeOf[[2]int32]()
	var pixels [maxBatch]gpu.Address
	parts := append(make([]part, 0, 6+count),
		part{&choose.slots, count * sizeOf[slot]()}, part{&choose.tallies, tallyBytes},
		part{&choose.keys, count * anchors * sizeOf[uint64]()}, part{&choose.classIDs, count * anchors * sizeOf[int32]()},
		part{&choose.boxes, count * steps.MaxCandidates * sizeOf[[4]float32]()}, part{&choose.found, count * sizeOf[found]()})
	for i, request := range batch {
		parts = append(parts, part{&pixels[i], len(request.Inputs[steps.Pixels].Bytes())})
	}
	if err := l.staging.divide(parts...); err != nil {
		return err
	}
	for i, request := range batch {
		structs[slot](l.slots)[i] = request.Fused.(*picture).slot(pixels[i])
		if err := l.stream.Upload(pixels[i], request.Inputs[steps.Pixels].Bytes()); err != nil {
			return err
		}
	}
	// A kernel must not run on slots or tallies that did not arrive.
	if err := errors.Join(l.stream.Upload(choose.slots, l.slots[:count*sizeOf[slot]()]), l.stream.Fill(choose.tallies, 0, tallyBytes)); err != nil {
		return err
	}
	k, input := e.kernels, b.locate(e.model.network.Input)
	return errors.Join(
		gpu.Launch(l.stream, k.letterbox, k.letterbox.Cover(input.pixels(), count), letterboxArguments{input, choose.slots}),
		l.stream.Replay(b.graph),
		gpu.Launch(l.stream, k.score, k.score.Cover(anchors, count), choose),
		gpu.Launch(l.stream, k.suppress, gpu.Grid{X: 1, Y: count}, choose),
		l.stream.Download(l.found[:count*sizeOf[found]()], choose.found))
}

func (p *picture) result(f *found) infer.Result {
	if f.overflowed != 0 { // no boxes would read as an empty room
		return infer.Result{Err: errors.New("the network's scores are not numbers: it overflows on the GPU, so use the cpu engine for it")}
	}
	kept := make([]vision.Detection, f.count)
	for i := range kept {
		kept[i] = vision.Detection{ClassID: int(f.kept[i].classID), Score: f.kept[i].score, Box: f.kept[i].box}
	}
	outputs, err := p.fusion.nms.Outputs(kept, p.geometry)
	return infer.Result{Outputs: outputs, Err: err}
}
