package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/internal/detr"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/yolo"
)

const (
	// stepsFormat is the version of the repository's layout, which each step.json states.
	stepsFormat = 1
	// fitKey is the ONNX metadata that says how pictures are brought to the network's size.
	fitKey     = "gantry_fit"
	sniffBytes = 512
	accepted   = "give a YOLOv8 or YOLO11 .pt file, an .onnx file, or a DETR's model.safetensors or its folder"
)

// network is a converted source.
type network struct {
	kind     Kind
	warnings []string

	graph         *graph.Model
	input, output graph.Value
	freeBatch     bool
	labels        []string
	steps         builtin.Network    // of a Detector
	recipe        builtin.Classifier // of a Classifier

	// A Plain model has only these.
	onnx     []byte
	whyPlain error
}

// settings is what goes into each step.json.
func (n *network) settings() any {
	if n.kind == Classifier {
		return n.recipe
	}
	return n.steps
}

// readSource judges the kind of a source by its content, since files get renamed.
func readSource(options Options) (*network, error) {
	path, size := options.Source, options.Size
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if !exists(filepath.Join(path, detr.WeightsFile)) {
			return nil, fmt.Errorf("%s: %s", path, describeFolder(path))
		}
		path = filepath.Join(path, detr.WeightsFile)
	}
	start, err := readStart(path)
	if err != nil {
		return nil, err
	}
	var converted *network
	switch {
	case detr.IsSafetensors(start):
		converted, err = readDETR(path, size)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		converted, err = readCheckpoint(path, size)
	case bytes.HasPrefix(start, []byte{0x08}): // the tag of ir_version, an ONNX file's first field
		converted, err = readONNX(options)
	default:
		err = errors.New(describeFile(start))
	}
	if err == nil {
		err = options.checkAgainst(converted)
	}
	if err != nil && !strings.HasPrefix(err.Error(), path) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return converted, err
}

func readStart(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, accepted)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is a pipe or device; save the model to a file first", path)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, sniffBytes))
}

// describeFile recognises the files that people bring by mistake.
func describeFile(start []byte) string {
	text := strings.ToLower(strings.TrimLeft(string(start), "\ufeff \t\r\n"))
	switch {
	case len(start) == 0:
		return "the file is empty; copy or download it again"
	case strings.HasPrefix(text, "version https://git-lfs"):
		return "this is a Git LFS pointer, not the model; run `git lfs pull`, or download the file itself"
	case strings.HasPrefix(text, "<!doctype html"), strings.HasPrefix(text, "<html"):
		return "this is a web page, not the model; use the page's download link"
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return "this is a gzip archive; unpack it, and " + accepted
	case start[0] == 0x80:
		return "this is a bare pickle, as PyTorch wrote before 1.6; save the model again with a current Ultralytics"
	case strings.HasPrefix(text, "ftrt"), strings.HasPrefix(text, "ptrt"):
		return "this is a TensorRT engine, which is tied to one GPU; give the .pt or .onnx that it was built from"
	}
	return "this is not a model that Gantry reads; " + accepted
}

func describeFolder(dir string) string {
	switch {
	case exists(filepath.Join(dir, "data.pkl")):
		return "this is a .pt file that has been unpacked; give the .pt itself"
	case exists(filepath.Join(dir, "pytorch_model.bin")):
		return "the folder has pytorch_model.bin but no model.safetensors; download that file, or save the model again with a current transformers"
	}
	for _, inside := range []string{dir, filepath.Join(dir, "weights")} {
		entries, _ := os.ReadDir(inside) // only for a better hint
		for _, entry := range entries {
			if extension := filepath.Ext(entry.Name()); extension == ".pt" || extension == ".onnx" || extension == ".safetensors" {
				return "this is a folder; name the file in it, such as " + filepath.Join(inside, entry.Name())
			}
		}
	}
	return "the folder has no model.safetensors; " + accepted
}

func readCheckpoint(path string, size int) (*network, error) {
	source, err := yolo.FromCheckpoint(path)
	if err != nil {
		return nil, err
	}
	return fromYOLO(source, size)
}

func fromYOLO(source *yolo.Network, size int) (*network, error) {
	if source.Graph.Metadata[fitKey] == builtin.FitResize {
		return nil, errors.New("this is a DETR as Gantry converted it; give its model.safetensors, or the name detr-resnet-50")
	}
	steps := builtin.Network{
		Format: stepsFormat, Width: source.Width, Height: source.Height, Stride: source.Stride, Fit: builtin.FitLetterbox,
		Suppress: source.Choice == yolo.Suppress, EveryClass: source.Choice == yolo.EveryClass,
	}
	switch {
	case size == 0, source.Stride == 0 && size == max(source.Width, source.Height):
	case source.Stride == 0:
		return nil, fmt.Errorf("this export works only at %dx%d; leave out --size, or add the .pt that it was made from", source.Width, source.Height)
	case size%source.Stride != 0:
		return nil, fmt.Errorf("size %d is not a multiple of this network's stride, %d; try %d", size, source.Stride, size+source.Stride-size%source.Stride)
	default:
		steps.Width, steps.Height = size, size
	}
	return newDetector(source.Graph, source.FreeBatch, source.Labels, steps)
}

func readDETR(path string, size int) (*network, error) {
	source, err := detr.Convert(path)
	if err != nil {
		return nil, err
	}
	steps := builtin.Network{Format: stepsFormat, Width: source.LongestEdge, Height: source.ShortestEdge, Fit: builtin.FitResize}
	if size != 0 { // the limit on the longest edge keeps its proportion
		steps.Height = size
		steps.Width = int(min(2*maxSize, 0.5+float64(size)*float64(source.LongestEdge)/float64(source.ShortestEdge)))
	}
	return newDetector(source.Graph, true, source.Labels, steps)
}

func newDetector(model *graph.Model, freeBatch bool, labels []string, steps builtin.Network) (*network, error) {
	if min(steps.Width, steps.Height) < 1 || max(steps.Width, steps.Height) > 2*maxSize {
		return nil, fmt.Errorf("its input is %dx%d pixels, and the limit is %d a side; choose a smaller one with --size", steps.Width, steps.Height, 2*maxSize)
	}
	converted := &network{kind: Detector, graph: model, input: model.Inputs[0], output: model.Outputs[0], freeBatch: freeBatch, steps: steps}
	for _, label := range labels {
		converted.labels = append(converted.labels, oneLine(label))
	}
	converted.describeIn(model)
	return converted, nil
}

// describeIn writes the labels and size as Ultralytics does, so that the model.onnx can itself be a source.
func (n *network) describeIn(model *graph.Model) {
	metadata := map[string]string{}
	maps.Copy(metadata, model.Metadata)
	metadata["imgsz"] = fmt.Sprintf("[%d, %d]", n.steps.Height, n.steps.Width)
	metadata[fitKey] = n.steps.Fit
	model.Metadata = metadata
	n.nameClassesIn(model)
}

// oneLine keeps a label on its own line of labels.txt, where a line break would shift every later class.
func oneLine(label string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == '\ufeff' {
			return ' '
		}
		return r
	}, label))
}
