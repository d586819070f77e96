// Package baseline readies JPEGs for a hardware decoder.
//
// Such a decoder reports no error where a picture's data runs out early: the rest is whatever it decoded before, perhaps
// for another camera. So only regular files are let through, and each is given a seal that shows it was decoded to its end.
package baseline

import (
	"bytes"
	"encoding/binary"
)

// Markers, from ITU-T T.81.
const (
	startOfFrame    = 0xc0
	huffmanTables   = 0xc4
	firstRestart    = 0xd0
	startOfImage    = 0xd8
	endOfImage      = 0xd9
	startOfScan     = 0xda
	quantTables     = 0xdb
	restartInterval = 0xdd
	firstApp        = 0xe0
)

const blockSide = 8

// File is what nearly every camera sends: one baseline scan of three components in 4:2:0, 4:2:2 or 4:4:4,
// with its own Huffman tables. A unit is T.81's minimum coded unit.
type File struct {
	data                  []byte // up to the end marker, without it
	heightAt              int
	width, height         int
	unitWidth, unitHeight int
	interval              int              // units between restarts, or 0
	tables                map[byte]huffman // by class and number, as DHT gives them
	selectors             [3]byte          // each component's tables, as SOS gives them
}

// huffman is a table as it is stored: 16 counts of codes by length, then the symbols.
type huffman []byte

// Parse returns nil for any other JPEG, and for one that is cut off or irregular.
func Parse(data []byte) *File {
	if !bytes.HasPrefix(data, []byte{0xff, startOfImage}) {
		return nil
	}
	f := &File{tables: map[byte]huffman{}}
	for at := 2; at+4 <= len(data) && data[at] == 0xff; {
		marker, end := data[at+1], at+2+int(binary.BigEndian.Uint16(data[at+2:]))
		if end > len(data) || end < at+4 {
			return nil
		}
		body := data[at+4 : end]
		if marker == startOfScan {
			if !f.readScan(body, data, end) {
				return nil
			}
			return f
		}
		if !f.readSegment(marker, body, at+4) {
			return nil
		}
		at = end
	}
	return nil
}

func (f *File) readSegment(marker byte, body []byte, at int) bool {
	switch marker {
	case startOfFrame:
		if f.width != 0 || len(body) != 15 || bytes.IndexByte([]byte{0x11, 0x21, 0x22}, body[7]) < 0 || body[10] != 0x11 || body[13] != 0x11 {
			return false
		}
		f.heightAt, f.height, f.width = at+1, int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
		f.unitWidth, f.unitHeight = blockSide*int(body[7]>>4), blockSide*int(body[7]&15)
		return true
	case restartInterval:
		if len(body) == 2 {
			f.interval = int(binary.BigEndian.Uint16(body))
		}
		return len(body) == 2
	case huffmanTables:
		return f.readTables(body)
	}
	return marker == quantTables || marker >= firstApp && marker != 0xff
}

func (f *File) readTables(body []byte) bool {
	for len(body) > 16 {
		end := 17
		for _, count := range body[1:17] {
			end += int(count)
		}
		if end > len(body) {
			return false
		}
		f.tables[body[0]], body = body[1:end], body[end:]
	}
	return len(body) == 0
}

func (f *File) readScan(header, data []byte, start int) bool {
	if f.width == 0 || f.height == 0 || len(header) != 10 {
		return false
	}
	for i := range f.selectors {
		f.selectors[i] = header[2+2*i]
		if f.dc(i) == nil || f.ac(i) == nil {
			return false
		}
	}
	length, restarts := measureScan(data[start:])
	f.data = data[:start+length]
	if f.interval == 0 {
		return length > 0 && restarts == 0
	}
	// Restarts stand in for the seal, if they are close enough to leave only a strip unproved.
	return length > 0 && f.interval <= 2*f.columns() && restarts == (f.columns()*f.rows()-1)/f.interval
}

func (f *File) dc(component int) huffman { return f.tables[f.selectors[component]>>4] }
func (f *File) ac(component int) huffman { return f.tables[0x10|f.selectors[component]&15] }
func (f *File) columns() int             { return (f.width + f.unitWidth - 1) / f.unitWidth }
func (f *File) rows() int                { return (f.height + f.unitHeight - 1) / f.unitHeight }

// measureScan counts the bytes before the end marker. That is 0 if the data ends first, or has a marker out of turn.
func measureScan(scan []byte) (length, restarts int) {
	for at := 0; ; at += 2 {
		skipped := bytes.IndexByte(scan[at:], 0xff)
		if at += skipped; skipped < 0 || at+1 == len(scan) {
			return 0, 0
		}
		switch scan[at+1] {
		case 0:
		case byte(firstRestart + restarts%8):
			restarts++
		case endOfImage:
			return at, restarts
		default:
			return 0, 0
		}
	}
}
