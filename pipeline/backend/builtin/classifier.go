package builtin

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// The values of a Classifier's Filter, Order and Scores.
const (
	FilterBilinear = "bilinear"
	FilterBicubic  = "bicubic"

	OrderNCHW = "NCHW"
	OrderNHWC = "NHWC"

	ScoresLogits        = "logits"
	ScoresProbabilities = "probabilities"
)

const (
	maxClassifierSide = 4096
	// maxResizeAspect bounds the rows that a resize keeps.
	maxResizeAspect = 64
	maxClasses      = 100_000
	minStd          = 1e-6
)

// Classifier is what the steps must know about one version of the classifier between them.
type Classifier struct {
	Format int `json:"format"`
	// The picture is resized so that its shorter side is ShorterSide, or else to ResizeWidth x ResizeHeight.
	ShorterSide  int `json:"shorter_side,omitempty"`
	ResizeWidth  int `json:"resize_width,omitempty"`
	ResizeHeight int `json:"resize_height,omitempty"`
	// Width and Height are the network's input, which is cut from the centre of that.
	Width  int    `json:"width"`
	Height int    `json:"height"`
	Filter string `json:"filter"`
	// Mean and Std are of red, green and blue, which run from 0 to 1.
	Mean  []float64 `json:"mean"`
	Std   []float64 `json:"std"`
	Order string    `json:"order"`
	// Outputs is how many scores the network gives. A single one is the second of two classes'.
	Outputs int    `json:"outputs"`
	Scores  string `json:"scores"`
}

// ReadClassifier reads the step.json in a version folder.
func ReadClassifier(versionDir string) (Classifier, error) {
	var classifier Classifier
	err := readStepFile(versionDir, ClassifierFormat, &classifier)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; `gantry model add` writes that file", err)
	}
	return classifier, err
}

// Classes is how many labels the classifier needs.
func (c Classifier) Classes() int { return max(c.Outputs, 2) }

// Check finds what the steps would refuse.
func (c Classifier) Check() error {
	switch {
	case c.Format != ClassifierFormat:
		return fmt.Errorf("format must be given, as %d", ClassifierFormat)
	case c.Filter != FilterBilinear && c.Filter != FilterBicubic:
		return fmt.Errorf("filter is %q, must be %s or %s", c.Filter, FilterBilinear, FilterBicubic)
	case len(c.Mean) != 3 || !allBetween(c.Mean, 0, 1):
		return fmt.Errorf("mean is %v, must be red, green and blue, each from 0 to 1 (divide levels by 255)", c.Mean)
	case len(c.Std) != 3 || !allBetween(c.Std, minStd, 1):
		return fmt.Errorf("std is %v, must be red, green and blue, each above 0 and at most 1 (divide levels by 255)", c.Std)
	case c.Order != OrderNCHW && c.Order != OrderNHWC:
		return fmt.Errorf("order is %q, must be %s or %s", c.Order, OrderNCHW, OrderNHWC)
	case c.Outputs < 1 || c.Outputs > maxClasses:
		return fmt.Errorf("outputs is %d, must be 1 to %d", c.Outputs, maxClasses)
	case c.Scores != ScoresLogits && c.Scores != ScoresProbabilities:
		return fmt.Errorf("scores is %q, must be %s or %s", c.Scores, ScoresLogits, ScoresProbabilities)
	}
	return c.checkSizes()
}

func allBetween(values []float64, low, high float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool { return !(v >= low && v <= high) })
}

func (c Classifier) checkSizes() error {
	width, height := c.resized(1, 1)
	switch {
	case min(c.Width, c.Height) < 1 || max(c.Width, c.Height) > maxClassifierSide:
		return fmt.Errorf("the crop's width and height are %d and %d, must be 1 to %d", c.Width, c.Height, maxClassifierSide)
	case (c.ShorterSide != 0) == (c.ResizeWidth != 0 || c.ResizeHeight != 0):
		return errors.New("there must be either shorter_side, or resize_width and resize_height")
	case width < c.Width || height < c.Height:
		return fmt.Errorf("a resize to %dx%d is smaller than the crop of %dx%d", width, height, c.Width, c.Height)
	case max(width, height) > min(maxNetworkSide, maxResizeAspect*min(width, height)):
		return fmt.Errorf("a resize to %dx%d is over the limit of %d a side, or of %d times the other side", width, height, maxNetworkSide, maxResizeAspect)
	}
	return nil
}

// resized is a picture's size before the crop. The longer side rounds down, as in torchvision.
func (c Classifier) resized(width, height int) (int, int) {
	if c.ShorterSide == 0 {
		return c.ResizeWidth, c.ResizeHeight
	}
	shorter := min(width, height)
	return c.ShorterSide * width / shorter, c.ShorterSide * height / shorter
}
