package builtin

import (
	"fmt"
	"image"
	"math"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// regionOf is the pixels of an upright picture that a request names: all, unless it has a region. It is never empty.
func regionOf(request *infer.Request, width, height int) (image.Rectangle, error) {
	given, ok := request.Parameters[steps.Region]
	if !ok {
		return image.Rect(0, 0, width, height), nil
	}
	text, _ := given.(string)
	box, ok := parseRegion(text)
	if !ok {
		return image.Rectangle{}, infer.Errorf(infer.ErrInvalid,
			`parameter %s is %.60q, must be "x1,y1,x2,y2" in fractions of the picture from 0 to 1, with x1 below x2 and y1 below y2`,
			steps.Region, fmt.Sprint(given))
	}
	span := func(from, to float64, size int) (int, int) {
		first := min(int(math.Round(from*float64(size))), size-1)
		return first, max(int(math.Round(to*float64(size))), first+1)
	}
	left, right := span(box[0], box[2], width)
	top, bottom := span(box[1], box[3], height)
	return image.Rect(left, top, right, bottom), nil
}

func parseRegion(text string) (box [4]float64, ok bool) {
	fields := strings.SplitN(text, ",", len(box))
	for i, field := range fields {
		var err error
		if box[i], err = strconv.ParseFloat(strings.TrimSpace(field), 64); err != nil {
			return box, false
		}
	}
	return box, len(fields) == len(box) && allBetween(box[:], 0, 1) && box[0] < box[2] && box[1] < box[3]
}

// partOf returns a picture that borrows the pixels of an upright rectangle, and where the rectangle starts in that.
// It has a margin, so that chroma is interpolated as it is in the whole picture.
func partOf(picture *vision.Picture, wanted image.Rectangle) (*vision.Picture, image.Point) {
	const block = 12 // pixels: whole samples at any subsampling
	o := picture.Orientation
	transposed, flipX, flipY := o >= 5, o == 3 || o == 2 || o == 7 || o == 8, o == 3 || o == 4 || o == 6 || o == 7
	// cut works along a stored axis, which may run against the upright one.
	cut := func(from, to, size int, flipped bool) (first, count, at int) {
		if flipped {
			from, to = size-to, size-from
		}
		first = max(from/block-1, 0) * block
		end := min((to/block+2)*block, size)
		if flipped {
			return first, end - first, end - to
		}
		return first, end - first, from - first
	}
	if transposed {
		wanted = image.Rect(wanted.Min.Y, wanted.Min.X, wanted.Max.Y, wanted.Max.X)
	}
	part := *picture
	var first, at image.Point
	first.X, part.Width, at.X = cut(wanted.Min.X, wanted.Max.X, picture.Width, flipX)
	first.Y, part.Height, at.Y = cut(wanted.Min.Y, wanted.Max.Y, picture.Height, flipY)
	for i, plane := range part.Planes {
		part.Planes[i].Offset += first.Y/plane.SubY*plane.Pitch + first.X/plane.SubX*plane.Step
	}
	if transposed {
		at.X, at.Y = at.Y, at.X
	}
	return &part, at
}
