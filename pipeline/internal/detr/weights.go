package detr

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// anyLength in an expected shape accepts whatever the file has.
const anyLength = -1

// weights hands out tensors, checked. After a fault it hands out nothing, and err says why, so that the code
// that builds the graph reads like the network.
type weights struct {
	stored map[string]storedTensor
	taken  map[string]bool
	err    error
}

func newWeights(stored map[string]storedTensor) *weights {
	w := &weights{stored: map[string]storedTensor{}, taken: map[string]bool{}}
	rename := newRenamer()
	for name, t := range stored {
		if !strings.HasSuffix(name, ".num_batches_tracked") {
			w.stored[rename(name)] = t
		}
	}
	return w
}

// newRenamer maps to one spelling the names that transformers has used: before and since version 5, and with the
// ResNet of timm or its own.
func newRenamer() func(string) string {
	common := strings.NewReplacer(
		"model.backbone.conv_encoder.model.", "backbone.", "model.backbone.model.", "backbone.",
		".o_proj.", ".out_proj.", ".mlp.fc", ".fc",
	)
	ownResNet := strings.NewReplacer(
		"embedder.embedder.convolution", "conv1", "embedder.embedder.normalization", "bn1",
		"shortcut.convolution", "downsample.0", "shortcut.normalization", "downsample.1",
		"layer.0.convolution", "conv1", "layer.0.normalization", "bn1",
		"layer.1.convolution", "conv2", "layer.1.normalization", "bn2",
		"layer.2.convolution", "conv3", "layer.2.normalization", "bn3",
	)
	stage := regexp.MustCompile(`^backbone\.encoder\.stages\.(\d)\.layers\.(.*)`)
	return func(name string) string {
		name = ownResNet.Replace(common.Replace(name))
		if match := stage.FindStringSubmatch(name); match != nil {
			index, _ := strconv.Atoi(match[1]) // one digit
			return fmt.Sprintf("backbone.layer%d.%s", index+1, match[2])
		}
		return name
	}
}

func (w *weights) has(name string) bool {
	_, found := w.stored[name]
	return found && w.err == nil
}

// take returns a tensor's values and shape. After a fault the values are nil and the shape is the expected one.
func (w *weights) take(name string, expected ...int64) ([]float32, []int64) {
	t, found := w.stored[name]
	w.taken[name] = true
	fits := func(got, want int64) bool { return want == anyLength || got == want }
	switch {
	case w.err != nil:
	case !found:
		w.err = fmt.Errorf("it has no tensor %s; %s", name, supported)
	case !slices.EqualFunc(t.Shape, expected, fits):
		w.err = fmt.Errorf("tensor %s has shape %v, where %v was expected; %s", name, t.Shape, expected, supported)
	default:
		values, err := t.float32s()
		if err == nil {
			return values, t.Shape
		}
		w.err = fmt.Errorf("tensor %s %w", name, err)
	}
	return nil, expected
}

// finish refuses tensors that were never taken: the graph would give other answers than the model they are from.
func (w *weights) finish() error {
	if w.err != nil {
		return w.err
	}
	for _, name := range slices.Sorted(maps.Keys(w.stored)) {
		if !w.taken[name] {
			return fmt.Errorf("it has a tensor %q that DETR does not; %s", name, supported)
		}
	}
	return nil
}
