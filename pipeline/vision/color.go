package vision

// Matrix takes the three planes' values and a 1 to red, green and blue. Both sides run from 0 to 255,
// but the result needs clamping.
func (c Color) Matrix() [3][4]float32 {
	if c == RGB {
		return [3][4]float32{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}
	}
	red, blue := 0.299, 0.114 // shares of luma
	if c == BT709Full || c == BT709Limited {
		red, blue = 0.2126, 0.0722
	}
	black, lumaGain, chromaGain := 0.0, 1.0, 1.0
	if c == BT601Limited || c == BT709Limited {
		black, lumaGain, chromaGain = 16, 255.0/219, 255.0/224
	}
	row := func(cb, cr float64) [4]float32 {
		cb, cr = cb*chromaGain, cr*chromaGain
		return [4]float32{float32(lumaGain), float32(cb), float32(cr), float32(-black*lumaGain - 128*(cb+cr))}
	}
	green, cbToBlue, crToRed := 1-red-blue, 2*(1-blue), 2*(1-red)
	return [3][4]float32{row(0, crToRed), row(-cbToBlue*blue/green, -crToRed*red/green), row(cbToBlue, 0)}
}
