package decode

// surplus is how many times larger than its Fit, on a side, a reduced JPEG stays. Reducing averages pixels,
// where the resize that YOLO networks are used with skips them. With less to spare, small objects' boxes move.
const surplus = 3

// Fit is the rectangle that the upright picture will be shrunk into, keeping its shape. A JPEG many times larger is
// decoded at a half, a quarter or an eighth of its size, which is faster. The zero value asks for the full size.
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
		if width/(by*surplus) >= f.Width || height/(by*surplus) >= f.Height {
			return by
		}
	}
	return 1
}
