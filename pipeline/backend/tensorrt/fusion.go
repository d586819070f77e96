package tensorrt

import (
	"context"
	"errors"
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Rows of a picture's candidates, after the four of the box.
const scoreRow, classRow = 4, 5

// fusion is letterbox, network and NMS in one batch: 8-bit pixels go up, and only the best candidates come down.
type fusion struct {
	executor  *executor
	letterbox steps.Letterboxer
	nms       nmsStep
}

type nmsStep interface {
	infer.Executor
	steps.Suppressor
}

// Fuse implements infer.Fuser.
func (e *executor) Fuse(before, after infer.Executor) infer.Fusion {
	letterbox, isLetterbox := before.(steps.Letterboxer)
	nms, isNMS := after.(nmsStep)
	if !isLetterbox || !isNMS || !letterbox.Bilinear() || e.fused == nil {
		return nil
	}
	if usual, _ := nms.Suppression(&infer.Request{}); usual.EveryClass { // the candidates hold only each anchor's best class
		return nil
	}
	return &fusion{e, letterbox, nms}
}

// picture is a fused request.
type picture struct {
	fusion     *fusion
	layout     vision.Layout
	geometry   steps.Geometry
	confidence float32
}

func (f *fusion) Prepare(_ context.Context, request *infer.Request) (infer.FusedWork, error) {
	layout, g, err := f.letterbox.Place(request)
	if err != nil {
		return nil, err
	}
	suppression, err := f.nms.Suppression(request)
	if err != nil {
		return nil, err
	}
	if err := f.executor.fused.plan.profile.checkSize(int64(g.InputHeight), int64(g.InputWidth)); err != nil {
		return nil, err
	}
	// The provider takes only host memory. Downloading here holds up no batch.
	if err := request.Inputs[steps.Pixels].Fetch(); err != nil {
		return nil, err
	}
	return &picture{fusion: f, layout: layout, geometry: g, confidence: suppression.Confidence}, nil
}

func (p *picture) BatchKey() any { return [2]int{p.geometry.InputHeight, p.geometry.InputWidth} }

// detect serves fused requests, which all have one input size.
func (e *executor) detect(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	for first := 0; first < len(batch); {
		count := min(len(batch)-first, int(e.fusedBatch.Load()))
		err := e.detectOnce(batch[first:first+count], results[first:])
		if errors.Is(err, infer.ErrUnavailable) && count > 1 {
			e.log.Warn("using smaller batches", "batch", count/2, "err", err)
			e.fusedBatch.Store(int64(count / 2))
			continue
		}
		for i := 0; i < count && err != nil; i++ {
			results[first+i].Err = err
		}
		first += count
	}
	return results
}

func (e *executor) detectOnce(batch []*infer.Request, results []infer.Result) error {
	g := batch[0].Fused.(*picture).geometry
	pixels, err := tensor.New(e.pool, tensor.Uint8, int64(len(batch)), 3, int64(g.InputHeight), int64(g.InputWidth))
	if err != nil {
		return err
	}
	defer pixels.Release()
	size := 3 * g.InputHeight * g.InputWidth
	inParallel(len(batch), func(i int) {
		batch[i].Fused.(*picture).draw(pixels.Bytes()[i*size:][:size], batch[i].Inputs[steps.Pixels])
	})
	outputs, err := e.fused.run([]*tensor.Tensor{pixels})
	if err != nil {
		return err
	}
	defer release(outputs)
	candidates, sums := tensor.Values[float32](outputs[0]), tensor.Values[float32](outputs[1])
	for i, request := range batch {
		if sum := float64(sums[i]); math.IsNaN(sum) || math.IsInf(sum, 0) { // no boxes would read as an empty room
			results[i].Err = errors.New("the network's scores are not numbers: it overflows in FP16, so use the cpu engine for it")
			continue
		}
		results[i] = e.suppress(request, candidates[i*graph.CandidateRows*maxCandidates:])
	}
	return nil
}

func inParallel(count int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 1; i < count; i++ {
		group.Go(func() error { work(i); return nil })
	}
	work(0)
	_ = group.Wait() // none fails
}

// draw letterboxes the picture into three planes of bytes.
func (p *picture) draw(planes []byte, pixels *tensor.Tensor) {
	g := p.geometry
	planes[0] = steps.PadValue
	for filled := 1; filled < len(planes); filled *= 2 {
		copy(planes[filled:], planes[:filled])
	}
	sampler := (&vision.Picture{Layout: p.layout, Pixels: pixels}).Sampler(g.Width, g.Height)
	rgb := make([]float32, 3*g.Width)
	for y := range g.Height {
		sampler.Row(y, rgb[:g.Width], rgb[g.Width:2*g.Width], rgb[2*g.Width:])
		for channel := range 3 {
			row := planes[(channel*g.InputHeight+g.Top+y)*g.InputWidth+g.Left:][:g.Width]
			for x, value := range rgb[channel*g.Width:][:g.Width] {
				row[x] = byte(value*255 + 0.5)
			}
		}
	}
}

// suppress gives the NMS step the candidates that pass its threshold, as if they were all the anchors that there are.
func (e *executor) suppress(request *infer.Request, candidates []float32) infer.Result {
	p := request.Fused.(*picture)
	row := func(index int) []float32 { return candidates[index*maxCandidates:][:maxCandidates] }
	scores, classes := row(scoreRow), row(classRow)
	count := 1 // the step takes no empty tensor, and drops this one itself if it falls short
	for count < maxCandidates && scores[count] > p.confidence {
		count++
	}
	predictions, err := tensor.New(e.pool, tensor.FP32, 1, int64(4+e.classes), int64(count))
	if err != nil {
		return infer.Result{Err: err}
	}
	defer predictions.Release()
	values := tensor.Values[float32](predictions)
	for index := range 4 {
		copy(values[index*count:], row(index)[:count])
	}
	clear(values[4*count:])
	for i, score := range scores[:count] {
		values[(4+int(classes[i]))*count+i] = score
	}
	geometry, err := p.geometry.Tensor()
	if err != nil {
		return infer.Result{Err: err}
	}
	defer geometry.Release()
	inputs := infer.Tensors{p.fusion.nms.Describe().Inputs[0].Name: predictions, steps.GeometryName: geometry}
	return p.fusion.nms.Execute([]*infer.Request{{Inputs: inputs, Parameters: request.Parameters}})[0]
}
