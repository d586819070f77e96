package dataset

import (
	"fmt"
	"math"
	"slices"
)

// In returns the objects in pixels of the upright picture, given its size and its EXIF orientation.
func (p Picture) In(uprightWidth, uprightHeight, orientation int) ([]Object, error) {
	width, height := float64(uprightWidth), float64(uprightHeight)
	objects := slices.Clone(p.Objects)
	switch {
	case p.width == 0 || p.width == width && p.height == height && !p.fractions:
	case p.fractions || sameShape(p.width, p.height, width, height):
		scale(objects, width/p.width, height/p.height)
	case orientation >= 5 && sameShape(p.height, p.width, width, height): // the labelling tool ignored EXIF
		for i := range objects {
			objects[i].Box = p.turned(objects[i].Box, orientation)
		}
		scale(objects, width/p.height, height/p.width)
	default:
		return nil, fmt.Errorf("%s is %dx%d, but was labelled as %gx%g; use the pictures that the labels were drawn on",
			p.Path, uprightWidth, uprightHeight, p.width, p.height)
	}
	return objects, nil
}

// sameShape allows for the pixel that a resize rounds away.
func sameShape(width, height, otherWidth, otherHeight float64) bool {
	return math.Abs(width*otherHeight-height*otherWidth) <= max(width, height, otherWidth, otherHeight)
}

func scale(objects []Object, across, down float64) {
	for i, o := range objects {
		objects[i].Box = [4]float64{o.Box[0] * across, o.Box[1] * down, o.Box[2] * across, o.Box[3] * down}
		objects[i].Area *= across * down
	}
}

// turned moves a box from the stored picture to the upright one, for the orientations 5 to 8, which swap the axes.
func (p Picture) turned(box [4]float64, orientation int) [4]float64 {
	left, top, width, height := box[1], box[0], box[3], box[2]
	if orientation == 6 || orientation == 7 {
		left = p.height - left - width
	}
	if orientation == 7 || orientation == 8 {
		top = p.width - top - height
	}
	return [4]float64{left, top, width, height}
}
