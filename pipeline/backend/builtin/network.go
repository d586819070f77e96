package builtin

import (
	"errors"
	"fmt"
	"io/fs"

	"gantry/pipeline/decode"
)

// The ways to bring a picture to a network's size.
const (
	// FitLetterbox scales the picture into Width x Height and pads it with grey, as Ultralytics does.
	FitLetterbox = "letterbox"
	// FitResize scales the shortest edge to Height, or the longest to Width if that is smaller, with antialiasing
	// and no padding, as DETR's image processor does.
	FitResize = "resize"
)

const maxNetworkSide = 8192

// Network is what the steps must know about one version of the detector between them.
type Network struct {
	Format int `json:"format"`
	Width  int `json:"width"`
	Height int `json:"height"`
	// Stride is the multiple that FitLetterbox pads to. With 0 it pads to exactly Width x Height.
	Stride int    `json:"stride"`
	Fit    string `json:"fit"`
	// Suppress is false for a network that gives one box for each object.
	Suppress bool `json:"suppress"`
	// EveryClass, without Suppress, gives a box once for each class that scores well enough, as YOLO26 does.
	EveryClass bool `json:"every_class,omitempty"`
}

// ReadNetwork reads the step.json in a version folder. What it leaves out, or all if there is none, is as for YOLOv8.
func ReadNetwork(versionDir string) (Network, error) {
	network := Network{Format: networkFormat, Width: 640, Height: 640, Stride: 32, Fit: FitLetterbox, Suppress: true}
	if err := readStepFile(versionDir, networkFormat, &network); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Network{}, err
	}
	return network, nil
}

// Check finds what the steps would refuse.
func (n Network) Check() error {
	switch {
	case min(n.Width, n.Height) < 1 || max(n.Width, n.Height) > maxNetworkSide:
		return fmt.Errorf("width and height are %d and %d, must be 1 to %d", n.Width, n.Height, maxNetworkSide)
	case n.Fit != FitLetterbox && n.Fit != FitResize:
		return fmt.Errorf("fit is %q, must be %q or %q", n.Fit, FitLetterbox, FitResize)
	case n.EveryClass && n.Suppress:
		return errors.New("every_class is true, so suppress must be false")
	case n.Stride < 0:
		return fmt.Errorf("stride is %d, must be 0 or more", n.Stride)
	case n.Fit == FitLetterbox && n.Stride > 0 && (n.Width%n.Stride != 0 || n.Height%n.Stride != 0):
		return fmt.Errorf("stride %d must divide the width %d and the height %d", n.Stride, n.Width, n.Height)
	}
	return nil
}

// DecodeFit says how small a JPEG may be decoded for this network.
func (n Network) DecodeFit() decode.Fit {
	if n.Fit == FitResize {
		return decode.Fit{}
	}
	return decode.Fit{Width: n.Width, Height: n.Height}
}
