// Package steps is what the parts of a detection ensemble agree on, whether they run on the CPU or fused on a GPU.
package steps

import (
	"errors"

	"gantry/pipeline/infer"
	"gantry/pipeline/vision"
)

// Names of the tensors inside the ensemble. A camera supplies the first two itself, and so skips the decode step.
const (
	Pixels = "pixels" // UINT8 [-1]
	Layout = "layout" // INT32, a vision.Layout

	Boxes    = "boxes"
	Scores   = "scores"
	ClassIDs = "class_ids"
)

// Names of the request parameters that override the NMS step's thresholds.
const (
	Confidence = "confidence"
	IoU        = "iou"
)

const (
	// PadValue is the grey, of 255, that YOLO networks are trained to see around a picture.
	PadValue = 114
	// MaxBoxes is the most detections in one picture.
	MaxBoxes = 300
	// MaxCandidates is how many of the best-scoring boxes enter suppression.
	MaxCandidates = 4096
)

// ErrNotNumbers takes the place of an empty list of boxes, which would read as an empty room.
var ErrNotNumbers = errors.New("the network's output is not a number: its weights are damaged, or it overflows in FP16 and needs the cpu engine")

// Geometry is where a picture lies in the network's input.
type Geometry struct {
	SourceWidth, SourceHeight int // the upright picture at full size
	InputWidth, InputHeight   int // the network's input
	Left, Top, Width, Height  int // the part of the input that the picture covers
}

// Suppression chooses boxes. Each anchor offers its best class, if that scores above Confidence.
// In order of falling score, then rising anchor, a box is dropped if it overlaps a kept one by more than IoU.
type Suppression struct {
	Confidence, IoU float32
	// Agnostic lets boxes of different classes suppress each other.
	Agnostic bool
	// EveryClass has an anchor offer each of its classes that scores above Confidence, by rising class if equal. Nothing is then dropped.
	EveryClass bool
}

// Letterboxer is the letterbox step, as an engine that fuses it sees it.
type Letterboxer interface {
	// Bilinear reports whether the step samples bilinearly with no antialiasing, which is all that engines fuse.
	Bilinear() bool
	// Place checks a request and returns its layout, which lies inside the Pixels input, and its geometry.
	Place(request *infer.Request) (vision.Layout, Geometry, error)
}

// Suppressor is the NMS step, as an engine that fuses it sees it.
type Suppressor interface {
	// Suppression returns the step's settings with the request's parameters applied.
	Suppression(request *infer.Request) (Suppression, error)
	// Outputs turns the kept boxes, best first and in the input's pixels, into the step's outputs.
	Outputs(kept []vision.Detection, geometry Geometry) (infer.Tensors, error)
}
