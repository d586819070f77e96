// Package detr turns a DETR detector saved by the transformers library into an ONNX graph with the same input and
// output as a YOLOv8's, so that the same ensemble serves both.
package detr

import (
	"errors"
	"fmt"
	"path/filepath"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// WeightsFile is the name of the weights in a model's folder.
const WeightsFile = "model.safetensors"

const (
	supported        = "of safetensors models, Gantry takes DetrForObjectDetection with a ResNet backbone, such as facebook/detr-resnet-50"
	classifierLayer  = "class_labels_classifier"
	classifierWeight = classifierLayer + ".weight"
)

// Network is a converted DETR.
type Network struct {
	// Graph takes images, [batch, 3, height, width] of RGB from 0 to 1, and gives output0, [batch, 4+classes, queries]:
	// each box's centre and size in input pixels, then each class's probability.
	Graph *graph.Model
	// Labels has a name for each class id, which is empty for an id that stands for nothing and always scores 0.
	Labels []string
	// The network was trained on pictures scaled to ShortestEdge, or less if the other would pass LongestEdge.
	ShortestEdge, LongestEdge int
}

// Convert reads a safetensors file, and the config.json and preprocessor_config.json beside it.
// The second is optional, and so is the first for the published detr-resnet-50.
func Convert(path string) (*Network, error) {
	settings, hasConfig, err := readConfig(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	input, err := readPreprocessing(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	stored, err := readSafetensors(path)
	if err != nil {
		return nil, err
	}
	return build(stored, settings, hasConfig, input)
}

func build(stored map[string]storedTensor, settings config, hasConfig bool, input preprocessing) (*Network, error) {
	n := network{Builder: graph.NewBuilder(), weights: newWeights(stored), config: settings}
	images := n.Input(graph.Value{
		Name: "images", Type: tensor.FP32, Shape: []int64{-1, 3, -1, -1}, FreeNames: []string{"batch", "", "height", "width"},
	})
	objects, queries := n.transformer(n.backbone(n.normalize(images, input)))
	boxes := n.boxes(objects, images)
	logits := n.linear(classifierLayer, objects, anyLength)
	if err := n.weights.finish(); err != nil {
		return nil, err
	}
	published := isPublished(stored[classifierWeight])
	if !hasConfig && !published {
		return nil, errors.New("there is no config.json beside it to name its classes; copy the whole folder that the model was saved to")
	}
	classes := logits.channels - 1 // the last is "no object"
	if classes < 1 {
		return nil, fmt.Errorf("it has no classes; %s", supported)
	}
	labels, err := labelsFor(int(classes), settings.Labels, published)
	if err != nil {
		return nil, err
	}

	rows := n.Op("Concat", graph.Attributes{"axis": 2}, boxes, n.scores(logits, labels))
	n.Output(graph.Value{
		Name: "output0", Type: tensor.FP32, Shape: []int64{-1, 4 + classes, queries}, FreeNames: []string{"batch", "", ""},
	}, n.transpose(rows, 0, 2, 1))
	return &Network{Graph: n.Model(), Labels: labels, ShortestEdge: input.shortestEdge, LongestEdge: input.longestEdge}, nil
}

// network builds the graph. Its depth and widths follow the tensors in the file.
type network struct {
	*graph.Builder
	weights *weights
	config  config
}

// features is a value in the graph, with the length of its channel axis.
type features struct {
	name     string
	channels int64
}

// normalize cannot be folded into the first convolution, whose padding is zero after it.
func (n network) normalize(images string, input preprocessing) features {
	n.Scope = "normalize"
	perChannel := []int64{1, 3, 1, 1}
	centred := n.Op("Sub", nil, images, n.Floats(perChannel, input.Mean[:]))
	return features{n.Op("Div", nil, centred, n.Floats(perChannel, input.Deviation[:])), 3}
}

// boxes gives [batch, queries, 4] in input pixels.
func (n network) boxes(objects features, images string) string {
	hidden := n.relu(n.linear("bbox_predictor.layers.0", objects, anyLength))
	hidden = n.relu(n.linear("bbox_predictor.layers.1", hidden, anyLength))
	fractions := n.Op("Sigmoid", nil, n.linear("bbox_predictor.layers.2", hidden, 4).name)
	widthHeightTwice := n.Op("Gather", nil, n.Op("Shape", nil, images), n.Ints(3, 2, 3, 2))
	return n.Op("Mul", nil, fractions, n.toFloat(widthHeightTwice))
}

// scores gives [batch, queries, classes]. "No object" takes its share of the softmax before it is dropped.
func (n network) scores(logits features, labels []string) string {
	n.Scope = "scores"
	classes := int64(len(labels))
	all := n.Op("Softmax", graph.Attributes{"axis": -1}, logits.name)
	objects := n.Op("Slice", nil, all, n.Ints(0), n.Ints(classes), n.Ints(2))
	named := make([]float32, classes)
	for id, label := range labels {
		if label != "" {
			named[id] = 1
		}
	}
	return n.Op("Mul", nil, objects, n.Floats([]int64{classes}, named))
}

func (n network) relu(x features) features { return features{n.Op("Relu", nil, x.name), x.channels} }

func (n network) add(x features, y string) features {
	return features{n.Op("Add", nil, x.name, y), x.channels}
}

func (n network) transpose(x string, order ...int) string {
	return n.Op("Transpose", graph.Attributes{"perm": order}, x)
}

// reshape keeps the length of an axis given as 0.
func (n network) reshape(x string, shape ...int64) string {
	return n.Op("Reshape", nil, x, n.Ints(shape...))
}

func (n network) toFloat(x string) string {
	const onnxFloat = 1
	return n.Op("Cast", graph.Attributes{"to": onnxFloat}, x)
}
