package steps

import (
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// GeometryName names the tensor that carries a Geometry from letterbox to NMS.
const GeometryName = "geometry"

// fields gives the order of the geometry tensor.
func (g *Geometry) fields() []*int {
	return []*int{&g.SourceWidth, &g.SourceHeight, &g.InputWidth, &g.InputHeight, &g.Left, &g.Top, &g.Width, &g.Height}
}

// Tensor returns the geometry as INT32 [8], which the caller owns.
func (g Geometry) Tensor() (*tensor.Tensor, error) { return encodeFields(g.fields()) }

// ReadGeometry reads and checks the geometry input. An error is infer.ErrInvalid.
func ReadGeometry(inputs infer.Tensors) (Geometry, error) {
	var g Geometry
	if err := decodeFields(inputs, GeometryName, g.fields()); err != nil {
		return Geometry{}, err
	}
	if err := CheckSize(g.SourceWidth, g.SourceHeight); err != nil {
		return Geometry{}, infer.Errorf(infer.ErrInvalid, "input %s: source size: %w", GeometryName, err)
	}
	if min(g.Width, g.Height) < 1 || min(g.Left, g.Top) < 0 || g.Left+g.Width > g.InputWidth || g.Top+g.Height > g.InputHeight {
		return Geometry{}, infer.Errorf(infer.ErrInvalid,
			"input %s: a picture of %dx%d at (%d, %d) does not lie in an input of %dx%d; pass on the letterbox step's output",
			GeometryName, g.Width, g.Height, g.Left, g.Top, g.InputWidth, g.InputHeight)
	}
	return g, nil
}
