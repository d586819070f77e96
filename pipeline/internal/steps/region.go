package steps

import "fmt"

// Region is the request parameter that makes a classifier take a part of the picture for the whole.
const Region = "region"

// RegionParameter writes x1, y1, x2, y2, in fractions of the upright picture.
func RegionParameter(box [4]float64) string {
	return fmt.Sprintf("%g,%g,%g,%g", box[0], box[1], box[2], box[3])
}
