package decode

// Fit is the rectangle that the upright picture will be shrunk into, keeping its shape. A JPEG much larger than that
// is decoded at a half, a quarter or an eighth of its size, which is faster. The zero value asks for the full size.
type Fit struct {
	Width, Height int
}

// reduction is what to divide the sides of an upright picture by.
// Only powers of two are offered, because libjpeg-turbo has no SIMD code for the other factors.
func (f Fit) reduction(width, height int) int {
	if f.Width <= 0 || f.Height <= 0 {
		return 1
	}
	for _, by := range []int{8, 4, 2} {
		if width/by >= f.Width || height/by >= f.Height {
			return by
		}
	}
	return 1
}
