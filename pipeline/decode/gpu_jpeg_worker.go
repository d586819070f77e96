package decode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	stdjpeg "image/jpeg"
	"math/rand/v2"
	"time"

	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/nvjpeg"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// nvJPEG must be this many times as fast as one core, since without a JPEG engine it takes a core and the card's time.
const leastJPEGGain = 2

type jpegWorker struct {
	card    *card
	decoder *nvjpeg.Decoder
}

func (w jpegWorker) decode(batch []*jpegJob) error {
	var taken []*jpegJob
	var pictures []nvjpeg.Picture
	for _, job := range batch {
		if room, err := w.card.memory.get(job.size); err == nil {
			job.picture = &vision.Picture{Layout: job.layout, Pixels: tensor.OnDevice(room, job.size)}
			taken, pictures = append(taken, job), append(pictures, job.at(room.address))
		}
	}
	if len(taken) == 0 {
		return errNoRoom
	}
	err := w.decoder.Decode(pictures)
	for i, job := range taken {
		if err != nil || !job.file.Intact(pictures[i].Sample) {
			job.picture.Release()
			job.picture = nil
		}
	}
	return err
}

func (job *jpegJob) at(address cuda.Address) nvjpeg.Picture {
	l, p := job.layout, nvjpeg.Picture{File: job.file.Data, SampleBytes: job.file.Width}
	for i, plane := range l.Planes {
		p.Planes.Address[i], p.Planes.Pitch[i] = address.Plus(plane.Offset), plane.Pitch
	}
	p.SampleAt = address.Plus((job.file.Height-1)*l.Planes[0].Pitch + job.file.Left)
	return p
}

// raceCPU returns an error unless nvJPEG beats libjpeg-turbo on a batch of 720p frames.
func (w jpegWorker) raceCPU() error {
	const frames = 8
	file, pool := sampleFrame(), tensor.NewPool(nil)
	onGPU, onCPU := time.Hour, time.Hour
	for range 3 { // the first round loads and allocates
		batch := make([]*jpegJob, frames)
		for i := range batch {
			batch[i] = newJPEGJob(file)
		}
		started := time.Now()
		err := w.decode(batch)
		onGPU = min(onGPU, time.Since(started)/frames)
		for _, job := range batch {
			if job.picture == nil {
				err = cmp.Or(err, errors.New("nvJPEG did not decode a sample frame"))
			} else {
				job.picture.Release()
			}
		}
		if err != nil {
			return err
		}
		started = time.Now()
		picture, err := Image(file, pool, Fit{})
		if err != nil {
			return err
		}
		onCPU = min(onCPU, time.Since(started))
		picture.Release()
	}
	if onGPU*leastJPEGGain > onCPU {
		return fmt.Errorf("nvJPEG takes %s a frame on this card, and one core %s", onGPU.Round(time.Microsecond), onCPU.Round(time.Microsecond))
	}
	return nil
}

// sampleFrame is grain that compresses about as a camera's picture does.
func sampleFrame() []byte {
	frame := image.NewYCbCr(image.Rect(0, 0, 1280, 720), image.YCbCrSubsampleRatio420)
	random := rand.New(rand.NewPCG(1, 1))
	for _, plane := range [][]byte{frame.Y, frame.Cb, frame.Cr} {
		for i := range plane {
			plane[i] = byte(112 + random.IntN(24))
		}
	}
	var file bytes.Buffer
	_ = stdjpeg.Encode(&file, frame, nil) // cannot fail on memory
	return file.Bytes()
}
