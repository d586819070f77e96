package builtin

// SourceBox undoes the NMS step's box_space "letterbox": it takes a box to the pixels of a picture of the given size.
func (n Network) SourceBox(box [4]float32, width, height int) [4]float32 {
	g := n.place(width, height)
	move := func(at float32, input, covered, source int) float32 {
		fraction := (float64(at) - float64((input-covered)/2)) / float64(covered)
		return float32(fraction * float64(source))
	}
	return [4]float32{
		move(box[0], n.Width, g.Width, width), move(box[1], n.Height, g.Height, height),
		move(box[2], n.Width, g.Width, width), move(box[3], n.Height, g.Height, height),
	}
}
