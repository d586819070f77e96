package doctor

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"slices"
	"strings"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/runtimes"
	"gantry/capture"
	"gantry/pipeline/backend/cuda"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

type topic string

const (
	topicHost        topic = "host"
	topicCUDA        topic = "cuda"
	topicCPUDecoders topic = "cpu decoders"
	topicGPUDecoders topic = "gpu decoders"
	topicEngine      topic = "engine"
)

// question is what one child is to find out.
type question struct {
	Topic  topic
	Engine engines.Config
	// Repository holds the model to try, if any.
	Repository string
}

// findings are a child's answer. Each topic fills its own part.
type findings struct {
	Host     host
	CUDA     cudaFacts
	Decoders []Part
	Engine   Status
	Trial    *Trial
	// Loaded has the paths of the shared libraries in the child at its end.
	Loaded []string
}

// cudaFacts is cuda.Report in a form that can cross a pipe.
type cudaFacts struct {
	Cards                []Card
	Driver, CuDNN, NVRTC Part
	CUDAMajor            int
}

func probe(ctx context.Context, q question) (f findings, err error) {
	switch q.Topic {
	case topicHost:
		f.Host = survey("/")
	case topicCUDA:
		f.CUDA = inspectCUDA()
	case topicCPUDecoders:
		f.Decoders = tryCPUDecoders()
	case topicGPUDecoders:
		f.Decoders = tryGPUDecoders()
	case topicEngine:
		f.Engine, f.Trial = tryEngine(ctx, q)
	default:
		return f, fmt.Errorf("no probe is called %q", q.Topic)
	}
	maps, _ := os.ReadFile("/proc/self/maps") // without it, the report lacks only the paths
	f.Loaded = sharedLibraries(string(maps))
	return f, nil
}

func sharedLibraries(maps string) (paths []string) {
	for line := range strings.Lines(maps) {
		if i := strings.IndexByte(line, '/'); i >= 0 {
			if path := strings.TrimSuffix(line[i:], "\n"); strings.Contains(path, ".so") && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func inspectCUDA() cudaFacts {
	report := cuda.Inspect()
	part := func(c cuda.Component) Part { return Part{Status: statusOf(c.Err), Version: c.Version} }
	facts := cudaFacts{Driver: part(report.Driver), CuDNN: part(report.CuDNN), NVRTC: part(report.NVRTC), CUDAMajor: report.CUDAMajor}
	for ordinal, c := range report.Cards {
		card := Card{Name: fmt.Sprint("GPU ", ordinal), Status: statusOf(c.Err), FreeMiB: c.FreeBytes >> 20, TotalMiB: c.TotalBytes >> 20}
		if c.Compute != 0 {
			card.Name, card.Compute = c.Name, runtimes.FormatCompute(c.Compute)
		}
		facts.Cards = append(facts.Cards, card)
	}
	return facts
}

// The decoders' names. Those of the GPU are as decode.GPU gives them.
const (
	libjpeg = "libjpeg-turbo"
	avcH264 = "libavcodec H.264"
	avcH265 = "libavcodec H.265"
	nvdH264 = "NVDEC H.264"
	nvdH265 = "NVDEC H.265"
	nvJPEG  = "nvJPEG"
)

func tryCPUDecoders() []Part {
	pool := tensor.NewPool(nil)
	defer pool.Close()
	picture, err := samplePicture(pool)
	if err == nil {
		picture.Release()
	}
	video := func(codec capture.Codec) Status {
		decoder, err := decode.OpenVideo(codec, decode.VideoOptions{Pool: pool})
		if err == nil {
			decoder.Close()
		}
		return statusOf(err)
	}
	return []Part{
		{Name: libjpeg, Status: statusOf(err), Version: "built in"},
		{Name: avcH264, Status: video(capture.H264)}, {Name: avcH265, Status: video(capture.H265)},
	}
}

// samplePicture is a JPEG of a bright block on a dark ground, decoded.
func samplePicture(pool *tensor.Pool) (*vision.Picture, error) {
	canvas := image.NewRGBA(image.Rect(0, 0, 640, 360))
	for y := 90; y < 270; y++ {
		copy(canvas.Pix[canvas.PixOffset(240, y):], bytes.Repeat([]byte{230}, 4*160))
	}
	var file bytes.Buffer
	if err := jpeg.Encode(&file, canvas, nil); err != nil {
		return nil, err
	}
	return decode.Image(file.Bytes(), pool, decode.Fit{})
}

func tryGPUDecoders() (parts []Part) {
	gpu, err := decode.OpenGPU(decode.GPUOptions{})
	if err != nil {
		return failing(err, nvdH264, nvdH265, nvJPEG)
	}
	defer gpu.Close()
	for _, decoder := range gpu.Decoders() {
		parts = append(parts, Part{Name: decoder.Name, Status: statusOf(decoder.Err)})
	}
	return parts
}

func failing(err error, names ...string) (parts []Part) {
	for _, name := range names {
		parts = append(parts, Part{Name: name, Status: statusOf(err)})
	}
	return parts
}
