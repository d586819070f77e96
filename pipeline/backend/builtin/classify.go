package builtin

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/textfile/labelfile"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

const (
	labelOutput      = "label"
	confidenceOutput = "confidence"
	classIDOutput    = "class_id"

	labelsFile = "labels.txt"
	// probabilitySlack is what FP16 or quantisation may add to a probability.
	probabilitySlack = 0.01
)

// classify is the step that turns a network's scores into its best class.
type classify struct {
	pool       *tensor.Pool
	classifier Classifier
	labels     []string
}

func newClassify(pool *tensor.Pool, spec infer.Spec) (infer.Executor, error) {
	if err := checkParameters(spec.Parameters); err != nil {
		return nil, err
	}
	classifier, err := ReadClassifier(spec.Dir)
	if err != nil {
		return nil, err
	}
	path, err := findLabels(spec.Dir)
	if err != nil {
		return nil, err
	}
	labels, err := readLabels(path, classifier.Classes())
	if err != nil {
		return nil, err
	}
	return &classify{pool: pool, classifier: classifier, labels: labels}, nil
}

// findLabels prefers the network's file, NAME beside NAME_classify, which is the one that cameras read.
func findLabels(versionDir string) (string, error) {
	own, version := filepath.Dir(versionDir), filepath.Base(versionDir)
	network := strings.TrimSuffix(own, "_classify")
	for _, dir := range []string{filepath.Join(network, version), network, versionDir, own} {
		if info, err := os.Stat(filepath.Join(dir, labelsFile)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, labelsFile), nil
		}
	}
	return "", fmt.Errorf("%s is missing; write it with a line for each class, or add the model again", filepath.Join(network, version, labelsFile))
}

// readLabels names the class of an empty line by its number, since a label is never empty.
func readLabels(path string, classes int) ([]string, error) {
	labels, err := labelfile.Read(path)
	if err != nil {
		return nil, err
	}
	for len(labels) > classes && labels[len(labels)-1] == "" {
		labels = labels[:len(labels)-1]
	}
	for class, label := range labels {
		if label == "" {
			labels[class] = "class" + strconv.Itoa(class)
		}
	}
	if len(labels) != classes {
		return nil, fmt.Errorf("%s has %d labels, but the network has %d classes; give it a line for each", path, len(labels), classes)
	}
	return labels, nil
}

func (c *classify) Describe() infer.Description {
	return describe([]infer.TensorInfo{{Name: predictionsInput, Type: tensor.FP32, Shape: []int64{1, -1}}}, []infer.TensorInfo{
		{Name: labelOutput, Type: tensor.Bytes, Shape: []int64{1}},
		{Name: confidenceOutput, Type: tensor.FP32, Shape: []int64{1}},
		{Name: classIDOutput, Type: tensor.Int32, Shape: []int64{1}},
	})
}

func (c *classify) Execute(batch []*infer.Request) []infer.Result {
	return executeEach(batch, c.execute)
}

func (c *classify) Close() error { return nil }

func (c *classify) execute(request *infer.Request) (infer.Tensors, error) {
	if err := request.Inputs[predictionsInput].Fetch(); err != nil {
		return nil, err
	}
	class, probability, err := c.best(tensor.Values[float32](request.Inputs[predictionsInput]))
	if err != nil {
		return nil, err
	}
	confidence, err := tensor.New(c.pool, tensor.FP32, 1)
	if err != nil {
		return nil, err
	}
	classID, err := tensor.New(c.pool, tensor.Int32, 1)
	if err != nil {
		confidence.Release()
		return nil, err
	}
	tensor.Values[float32](confidence)[0], tensor.Values[int32](classID)[0] = float32(probability), int32(class)
	return infer.Tensors{labelOutput: tensor.FromElements([]byte(c.labels[class])), confidenceOutput: confidence, classIDOutput: classID}, nil
}

// best takes the first of equal classes.
func (c *classify) best(scores []float32) (class int, probability float64, err error) {
	if len(scores) != c.classifier.Outputs {
		return 0, 0, infer.Errorf(infer.ErrInvalid, "input %s has %d scores, but %s says %d", predictionsInput, len(scores), NetworkFile, c.classifier.Outputs)
	}
	top := slices.Max(scores) // NaN if any is
	if math.IsNaN(float64(top)) || math.IsInf(float64(top), 0) {
		return 0, 0, steps.ErrNotNumbers
	}
	logits := c.classifier.Scores == ScoresLogits
	if !logits && (top > 1+probabilitySlack || slices.Min(scores) < -probabilitySlack) {
		return 0, 0, errors.New(`the network's scores are not from 0 to 1; set "scores" to "logits" in ` + NetworkFile)
	}
	if len(scores) == 1 {
		scores = []float32{1 - top, top}
		if logits {
			scores[0] = 0 // a softmax against 0 is the sigmoid
		}
		top = slices.Max(scores)
	}
	class = slices.Index(scores, top)
	if !logits {
		return class, min(max(float64(top), 0), 1), nil
	}
	sum := 0.0
	for _, score := range scores {
		sum += math.Exp(float64(score) - float64(top))
	}
	return class, 1 / sum, nil
}
