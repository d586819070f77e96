package track

// box is a centre, a width and a height, in pixels.
type box struct{ x, y, w, h float64 }

func fromCorners(c [4]float32) box {
	x1, y1, x2, y2 := float64(c[0]), float64(c[1]), float64(c[2]), float64(c[3])
	return box{(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1}
}

func (b box) size() float64 { return max(b.w, b.h) }
func (b box) area() float64 { return b.w * b.h }

func (b box) scaled(x, y float64) box { return box{b.x * x, b.y * y, b.w * x, b.h * y} }

func (b box) clipped(width, height float64) [4]float32 {
	clip := func(value, limit float64) float32 { return float32(min(max(value, 0), limit)) }
	return [4]float32{clip(b.x-b.w/2, width), clip(b.y-b.h/2, height), clip(b.x+b.w/2, width), clip(b.y+b.h/2, height)}
}

// shared is the area that lies in both boxes.
func (b box) shared(o box) float64 {
	if 4*square(b.x-o.x) >= square(b.w+o.w) {
		return 0
	}
	w := min(b.x+b.w/2, o.x+o.w/2) - max(b.x-b.w/2, o.x-o.w/2)
	h := min(b.y+b.h/2, o.y+o.h/2) - max(b.y-b.h/2, o.y-o.h/2)
	return w * max(h, 0)
}

func (b box) iou(o box) float64 {
	shared := b.shared(o)
	return shared / (b.area() + o.area() - shared)
}

func square(x float64) float64 { return x * x }
