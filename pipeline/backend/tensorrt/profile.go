package tensorrt

import (
	"fmt"
	"slices"

	"gantry/pipeline/infer"
)

// profile is the shapes of its one input that an engine is built for: batch, channels, height and width.
// TensorRT chooses kernels for the usual one.
type profile struct {
	input              string
	least, usual, most [4]int64
	// stride is what height and width must be multiples of.
	stride int64
}

// withBatches returns the profile for batches of 1 to most.
func (p profile) withBatches(most int64) *profile {
	p.least[0], p.usual[0], p.most[0] = 1, (most+1)/2, most
	return &p
}

// shape is the input's, with -1 for what varies.
func (p *profile) shape() []int64 {
	shape := slices.Clone(p.most[:])
	for axis := range shape {
		if p.least[axis] != p.most[axis] {
			shape[axis] = -1
		}
	}
	return shape
}

// addOptions writes the profile as both providers spell it. A nil profile, or one of a single shape, needs none.
func (p *profile) addOptions(options map[string]string, prefix string) {
	if p == nil || p.least == p.most {
		return
	}
	for name, s := range map[string][4]int64{"min": p.least, "opt": p.usual, "max": p.most} {
		options[prefix+"profile_"+name+"_shapes"] = fmt.Sprintf("%s:%dx%dx%dx%d", p.input, s[0], s[1], s[2], s[3])
	}
}

// checkSize refuses what TensorRT would, but with the way out.
func (p *profile) checkSize(height, width int64) error {
	switch {
	case height > p.most[2] || width > p.most[3]:
		return infer.Errorf(infer.ErrInvalid, "the input is %dx%d, and the TensorRT engine takes at most %dx%d; "+
			"send a smaller one, or raise the model's parameter %s", width, height, p.most[3], p.most[2], maxSideParameter)
	case height < p.least[2] || width < p.least[3]:
		return infer.Errorf(infer.ErrInvalid, "the input is %dx%d, and the TensorRT engine takes at least %dx%d; pad it",
			width, height, p.least[3], p.least[2])
	case height%p.stride != 0 || width%p.stride != 0:
		return infer.Errorf(infer.ErrInvalid, "the input is %dx%d; pad both sides to multiples of %d", width, height, p.stride)
	}
	return nil
}
