// Package yolo turns Ultralytics' YOLO detectors, as checkpoints or ONNX exports, into the graph that engines run.
package yolo

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

const (
	inputName  = "images"
	outputName = "output0"

	defaultSize = 640
	maxSize     = 8192
	// Ultralytics pads pictures to a multiple of 32 even for a network of a smaller stride.
	minStride, maxStride = 32, 256

	maxClasses    = 100_000
	maxLabelBytes = 1024
)

// grayWeights are the shares of red, green and blue in the grey pictures that one-channel networks are trained on.
var grayWeights = []float32{0.299, 0.587, 0.114}

// Network is a detector. Its graph takes "images", FP32 [batch, 3, height, width] in RGB from 0 to 1,
// and gives "output0", FP32 [batch, 4+classes, anchors].
type Network struct {
	Graph *graph.Model
	// Labels has a name of one line for each class.
	Labels []string
	// Width and Height are the input size that the network was trained or exported for.
	Width, Height int
	// Stride is what the input's sides must be multiples of. At 0 the input is always Width x Height.
	Stride int
	// FreeBatch is false if the graph takes only a batch of one.
	FreeBatch bool
	Choice    Choice
}

func freeInput() graph.Value {
	return graph.Value{Name: inputName, Type: tensor.FP32, Shape: []int64{-1, 3, -1, -1}, FreeNames: []string{"batch", "", "height", "width"}}
}

// finish gives a trunk its head. size is the height and width it was made for, which are rounded up to the stride.
func finish(b *graph.Builder, head *graph.Head, stride int, size [2]int, labels []string) *Network {
	b.Output(graph.Value{
		Name: outputName, Type: tensor.FP32, Shape: []int64{-1, int64(4 + head.Classes), -1}, FreeNames: []string{"batch", "", "anchors"},
	}, b.Head(head))
	stride = max(stride, minStride)
	return &Network{
		Graph: b.Model(), Labels: labels, Stride: stride, FreeBatch: true,
		Height: roundUp(size[0], stride), Width: roundUp(size[1], stride),
	}
}

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// heightAndWidth reads Ultralytics' imgsz: one side, or height and width.
func heightAndWidth(imgsz []int64) ([2]int, error) {
	if len(imgsz) == 0 {
		return [2]int{defaultSize, defaultSize}, nil
	}
	height, width := imgsz[0], imgsz[len(imgsz)-1]
	if len(imgsz) > 2 || min(height, width) < 1 || max(height, width) > maxSize {
		return [2]int{}, fmt.Errorf("its picture size %v is not one or two sides from 1 to %d; train or export it with another imgsz", imgsz, maxSize)
	}
	return [2]int{int(height), int(width)}, nil
}

// labelsOf names every class, by its number where name gives nothing.
func labelsOf(classes int, name func(class int) string) []string {
	labels := make([]string, classes)
	for class := range labels {
		label := name(class)
		label = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, strings.ToValidUTF8(label[:min(len(label), maxLabelBytes)], ""))
		labels[class] = cmp.Or(strings.TrimSpace(label), "class"+strconv.Itoa(class))
	}
	return labels
}

// wrongTask refuses a model of one of Ultralytics' other tasks.
func wrongTask(task string) error {
	if task == "classify" {
		return errors.New("a classification model; export it with `yolo export format=onnx`, and give that file to `gantry model add`")
	}
	names := map[string]string{"segment": "a segmentation", "pose": "a pose", "obb": "an oriented-box (OBB)"}
	return fmt.Errorf("%s model, and Gantry needs a detection model; train one from yolov8s.pt with `yolo detect train`",
		cmp.Or(names[task], fmt.Sprintf("a %.40q", task)))
}
