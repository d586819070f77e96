// Package resample is letterbox's inner loop. It is in C because the compiler vectorises it, which makes it twice as fast.
package resample

/*
#cgo CFLAGS: -O3
#include "resample.h"
*/
import "C"

import "unsafe"

// Taps say, for each place along an axis, which two samples it lies between. Offsets are in bytes.
type Taps struct {
	First, Second []int32
	// Weight is the share of the second.
	Weight []float32
}

// Row fills out from two rows of samples, of which the lower has the given weight. Span is one more than the largest
// offset in taps. With a scratch of that length the rows are blended whole, which pays if the taps are close together.
func Row(out []float32, upper, lower []byte, weight float32, taps Taps, span int, scratch []float32) {
	upper, lower, out = upper[:span], lower[:span], out[:len(taps.First)]
	if scratch != nil {
		scratch = scratch[:span]
	}
	C.gantry_resample_row(floats(out), C.int(len(out)), (*C.uchar)(&upper[0]), (*C.uchar)(&lower[0]), C.float(weight),
		(*C.int32_t)(&taps.First[0]), (*C.int32_t)(&taps.Second[0]), floats(taps.Weight), floats(scratch), C.int(span))
}

// Mix replaces three rows by the matrix times them and 1, clamped from 0 to 1.
func Mix(a, b, c []float32, matrix *[3][4]float32) {
	C.gantry_resample_mix(floats(a), floats(b[:len(a)]), floats(c[:len(a)]), C.int(len(a)), (*C.float)(&matrix[0][0]))
}

func floats(values []float32) *C.float { return (*C.float)(unsafe.SliceData(values)) }
