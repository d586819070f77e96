package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"gantry/capture"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	imageInput, scoresOutput = "image_raw", "scores"
	// maxJPEGBytes is the most that the KServe servers take in a request.
	maxJPEGBytes = 64 << 20
	// clientsPerSlot keeps a full batch waiting while others are being decoded and run.
	clientsPerSlot = 4
)

// Picture is a JPEG file in memory.
type Picture struct {
	data          []byte
	width, height int
}

// ReadPicture reads a file, and checks that it is a JPEG that decodes.
func ReadPicture(path string) (*Picture, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxJPEGBytes+1))
	switch {
	case err != nil:
		return nil, err
	case !bytes.HasPrefix(data, []byte("\xff\xd8")):
		return nil, fmt.Errorf("%s is not a JPEG; give a still from one of your cameras", path)
	case len(data) > maxJPEGBytes:
		return nil, fmt.Errorf("%s is over the limit of %d MiB; give a single picture", path, maxJPEGBytes>>20)
	}
	pool := tensor.NewPool(nil)
	defer pool.Close()
	picture, err := decode.Image(data, pool, decode.Fit{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer picture.Release()
	return &Picture{data, picture.SourceWidth, picture.SourceHeight}, nil
}

// JPEG times bytes to boxes through the ensemble, in process. Zero clients means enough to fill every batch.
func (b *Bench) JPEG(ctx context.Context, picture *Picture, clients int) (*Report, error) {
	inputs := infer.Tensors{imageInput: tensor.FromElements(picture.data)}
	defer inputs.Release()
	clients = cmp.Or(clients, clientsPerSlot*b.Detector.Capacity())
	return b.timePictures(ctx, "jpeg", picture, clients, func() (sample, error) {
		began := time.Now()
		outputs, err := b.ensemble.Infer(ctx, &infer.Request{Inputs: inputs})
		if err != nil {
			return sample{}, err
		}
		defer outputs.Release()
		return sample{took: time.Since(began), boxes: int(outputs[scoresOutput].Shape[0])}, nil
	})
}

func (b *Bench) timePictures(ctx context.Context, benchmark string, picture *Picture, clients int, call func() (sample, error)) (*Report, error) {
	if _, err := call(); err != nil {
		return nil, err
	}
	var outcomes tally
	w, err := b.measure(ctx, outcomes.repeat(clients, call))
	if err != nil {
		return nil, err
	}
	r := b.newReport(benchmark, w, outcomes.failures)
	r.Width, r.Height, r.Concurrency = picture.width, picture.height, clients
	r.setResults(outcomes.summarise(w))
	b.setDecoders(r, w, capture.JPEG, w.usage(b.Model+"_decode").requests)
	b.addSteps(r, w)
	r.addRest()
	if clients == 1 {
		r.setOutsideNetwork()
	}
	return r, nil
}
