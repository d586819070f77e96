package decode

import "gantry/pipeline/vision"

// Values of matrix_coefficients in ITU-T H.273.
const (
	matrixBT709          = 1
	matrixSMPTE240       = 7
	matrixBT2020         = 9
	matrixBT2020Constant = 10
)

// videoColor takes a stream's matrix_coefficients and range flag.
// It gives BT.601 where the stream names no matrix, as FFmpeg does, and BT.709 for those nearest to it.
func videoColor(matrix int, full bool, override Range) vision.Color {
	if override != "" {
		full = override == FullRange
	}
	switch matrix {
	case matrixBT709, matrixSMPTE240, matrixBT2020, matrixBT2020Constant:
		if full {
			return vision.BT709Full
		}
		return vision.BT709Limited
	}
	if full {
		return vision.BT601Full
	}
	return vision.BT601Limited
}
