package engines

import (
	"image"
	"math/rand/v2"
)

// scene draws the seeded picture: boxes and discs of every size on a gradient, with a little grain.
// It has edges in every direction, so that each layer of a network has something to answer to.
func scene(width, height int) *image.RGBA {
	const shapes, grain = 48, 8
	random := rand.New(rand.NewPCG(2, 5))
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	paint := func(x, y int, color [3]int) {
		pixel := picture.Pix[picture.PixOffset(x, y):]
		for channel, value := range color {
			pixel[channel] = byte(value + random.IntN(grain))
		}
		pixel[3] = 255
	}
	for y := range height {
		for x := range width {
			paint(x, y, [3]int{60 + 120*x/width, 60 + 120*y/height, 150})
		}
	}
	for i := range shapes {
		radius := 1 + min(width, height)/(4+i)
		centre := image.Pt(random.IntN(width), random.IntN(height))
		color := [3]int{random.IntN(256 - grain), random.IntN(256 - grain), random.IntN(256 - grain)}
		area := image.Rect(-radius, -radius, radius, radius).Add(centre).Intersect(picture.Rect)
		for y := area.Min.Y; y < area.Max.Y; y++ {
			for x := area.Min.X; x < area.Max.X; x++ {
				if dx, dy := x-centre.X, y-centre.Y; i%2 == 0 || dx*dx+dy*dy < radius*radius {
					paint(x, y, color)
				}
			}
		}
	}
	return picture
}
