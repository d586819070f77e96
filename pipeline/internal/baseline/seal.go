package baseline

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	sealBits = 24
	// MaxSealWidth bounds Sealed.Width.
	MaxSealWidth = sealBits * 2 * blockSide

	// Huffman symbols.
	noDifference, endOfBlock = 0x00, 0x00
)

// Sealed is a JPEG with one more row of units, which spells a number that is new for each picture. If any of the
// picture's own data is missing, the decoder never reaches that row, or reads it out of step.
//
// A bit is a block that slopes from light to dark, or the other way, which needs no knowledge of its brightness.
type Sealed struct {
	Data []byte
	// Height is what Data decodes to. The picture's own rows are unchanged.
	Height int
	// The seal is in the last row of luma, Width samples from Left on. Width is 0 where restart markers do its job.
	Left, Width int

	number    uint32
	bits      int
	unitWidth int
}

// Seal returns nil if the file's tables cannot spell a seal, or the picture is too narrow for one.
func (f *File) Seal(number uint32) *Sealed {
	if f.interval != 0 {
		return &Sealed{Data: f.data[:len(f.data)+2], Height: f.height}
	}
	// The last unit may be cropped, so the seal ends before it.
	s := &Sealed{Height: (f.rows() + 1) * f.unitHeight, number: number, bits: min(sealBits, f.columns()-1), unitWidth: f.unitWidth}
	first := f.columns() - 1 - s.bits
	s.Left, s.Width = first*f.unitWidth, s.bits*f.unitWidth
	words, ok := f.words()
	if !ok || s.bits < sealBits/2 || s.Height > math.MaxUint16 {
		return nil
	}
	w := f.reopen(words.last)
	for column := range f.columns() {
		luma := words.flat[0]
		if bit := column - first; bit >= 0 && bit < s.bits {
			luma = words.slope[number>>bit&1]
		}
		for range f.unitWidth * f.unitHeight / (blockSide * blockSide) {
			w.write(luma)
		}
		w.write(words.flat[1])
		w.write(words.flat[2])
	}
	w.write(code{0x7f, 7}) // pads the last byte
	w.data = append(w.data, 0xff, endOfImage)
	s.Data = w.data
	binary.BigEndian.PutUint16(s.Data[f.heightAt:], uint16(s.Height))
	return s
}

// Intact reports whether those samples of the decoded picture spell the number.
func (s *Sealed) Intact(samples []byte) bool {
	for bit := range s.bits {
		left, right := samples[bit*s.unitWidth], samples[bit*s.unitWidth+blockSide-1]
		if left == right || (left > right) != (s.number>>bit&1 == 1) {
			return false
		}
	}
	return true
}

type code struct {
	bits   uint64
	length int
}

func (c code) then(next code) code {
	return code{c.bits<<next.length | next.bits, c.length + next.length}
}

// find returns a code of no length for a symbol that the table lacks.
func (h huffman) find(symbol byte) code {
	next, symbols := uint64(0), h[16:]
	for i, count := range h[:16] {
		for _, other := range symbols[:count] {
			if other == symbol {
				return code{next, i + 1}
			}
			next++
		}
		next, symbols = next<<1, symbols[count:]
	}
	return code{}
}

// words are whole blocks in a file's codes.
type words struct {
	flat  [3]code // by component
	slope [2]code // of luma, by bit
	last  code    // what the picture most likely ends with
}

func (f *File) words() (w words, ok bool) {
	for i := range w.flat {
		same, end := f.dc(i).find(noDifference), f.ac(i).find(endOfBlock)
		if same.length == 0 || end.length == 0 {
			return w, false
		}
		w.flat[i], w.last = same.then(end), end
	}
	for size := 5; size >= 3; size-- { // of the first horizontal coefficient, in bits
		if symbol := f.ac(0).find(byte(size)); symbol.length > 0 {
			start, end := f.dc(0).find(noDifference).then(symbol), f.ac(0).find(endOfBlock)
			w.slope = [2]code{start.then(code{0, size}).then(end), start.then(code{1<<size - 1, size}).then(end)}
			return w, true
		}
	}
	return w, false
}

// reopen copies the file, and takes back the ones that pad its last byte. A wrong guess at how many there are only
// breaks the seal.
func (f *File) reopen(last code) *writer {
	const unitBytes = 16 // nearly always enough
	end := len(f.data) - 1
	if f.data[end] == 0 && f.data[end-1] == 0xff {
		end--
	}
	padding := min(max(bits.TrailingZeros8(^f.data[end])-bits.TrailingZeros64(^last.bits), 0), 7)
	w := &writer{data: append(make([]byte, 0, end+f.columns()*unitBytes), f.data[:end]...)}
	w.write(code{uint64(f.data[end] >> padding), 8 - padding})
	return w
}

type writer struct {
	data    []byte
	pending code // under a byte
}

func (w *writer) write(c code) {
	for w.pending = w.pending.then(c); w.pending.length >= 8; {
		w.pending.length -= 8
		next := byte(w.pending.bits >> w.pending.length)
		if w.data = append(w.data, next); next == 0xff {
			w.data = append(w.data, 0)
		}
	}
}
