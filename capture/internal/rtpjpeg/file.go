package rtpjpeg

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"slices"
	"sync"
)

const (
	start, end = "\xff\xd8", "\xff\xd9"
	blockSide  = 8
	tableSize  = blockSide * blockSide
	components = 3
)

// Markers, each of which follows a byte 0xFF.
const (
	baselineFrame   = 0xC0
	extendedFrame   = 0xC1
	huffmanTables   = 0xC4
	firstRestart    = 0xD0
	lastRestart     = 0xD7
	startOfImage    = 0xD8
	startOfScan     = 0xDA
	quantisation    = 0xDB
	restartInterval = 0xDD
)

// segments holds whole segments by their marker, those of one kind end to end.
type segments map[byte][]byte

// splitSegments reads up to the scan, or to the first thing that is not a segment.
func splitSegments(data []byte) segments {
	found := segments{}
	for len(data) >= 4 && data[0] == 0xFF && found[startOfScan] == nil {
		marker, size := data[1], 2+int(binary.BigEndian.Uint16(data[2:]))
		switch {
		case marker == 0xFF:
			size = 1
		case marker == startOfImage:
			size = 2
		case size > len(data):
			return found
		default:
			found[marker] = append(found[marker], data[:size]...)
		}
		data = data[size:]
	}
	return found
}

// standardSegments borrows from Go's encoder, which has the tables of JPEG's Annex K and scales them as RFC 2435 does.
func standardSegments(quality int) segments {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), &jpeg.Options{Quality: quality}) // a buffer takes any write
	return splitSegments(file.Bytes())
}

var standard = sync.OnceValue(func() segments { return standardSegments(jpeg.DefaultQuality) })

func standardTables(quality int) [][]byte {
	both := standardSegments(min(quality, 99))[quantisation][4:] // each table follows a byte with its number
	return [][]byte{both[1 : 1+tableSize], both[2+tableSize:]}
}

// splitTables takes one table for each component, as far as they go. A bit of wide marks a table of 16-bit values.
func splitTables(wide byte, data []byte) (tables [][]byte) {
	for i := range components {
		size := tableSize << (wide >> i & 1)
		if size > len(data) {
			break
		}
		tables, data = append(tables, data[:size]), data[size:]
	}
	return tables
}

func appendSegment(file []byte, marker byte, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xFF, marker), uint16(len(body)+2)), body...)
}

// assemble puts back the headers that RTP leaves out. The camera's own segments replace the implied ones.
func assemble(shape layout, tables [][]byte, own segments, scan []byte) []byte {
	file := append(make([]byte, 0, len(scan)+2<<10), start...)
	frame := byte(baselineFrame)
	for i, table := range tables {
		wide := len(table)/tableSize - 1
		if wide != 0 {
			frame = extendedFrame
		}
		file = appendSegment(file, quantisation, append([]byte{byte(wide<<4 | i)}, table...)...)
	}
	file = append(file, own[quantisation]...)
	if given := slices.Concat(own[baselineFrame], own[extendedFrame]); len(given) > 0 {
		file = append(file, given...)
	} else {
		blue, red := byte(1), byte(1)
		if len(tables) > 0 {
			blue, red = byte(min(1, len(tables)-1)), byte(len(tables)-1)
		}
		width, height := shape.size.X, shape.size.Y
		file = appendSegment(file, frame, 8, byte(height>>8), byte(height), byte(width>>8), byte(width), components,
			1, 0x20|byte(shape.lumaRows), 0, 2, 0x11, blue, 3, 0x11, red)
	}
	file = append(append(file, standard()[huffmanTables]...), own[huffmanTables]...)
	if shape.interval != 0 && own[restartInterval] == nil {
		file = appendSegment(file, restartInterval, byte(shape.interval>>8), byte(shape.interval))
	}
	file = append(file, own[restartInterval]...)
	if own[startOfScan] != nil {
		file = append(file, own[startOfScan]...)
	} else {
		file = appendScanHeader(file, slices.Concat(own[baselineFrame], own[extendedFrame]))
	}
	return append(append(file, scan...), end...)
}

// appendScanHeader names the components as the camera's own frame header does, if there is one.
func appendScanHeader(file, frame []byte) []byte {
	const firstName, perComponent = 10, 3
	names := []byte{1, 2, 3}
	if len(frame) > firstName {
		names = nil
		for at := firstName; at < len(frame) && len(names) < components; at += perComponent {
			names = append(names, frame[at])
		}
	}
	body := []byte{byte(len(names))}
	for i, name := range names {
		body = append(body, name, byte(min(i, 1))*0x11)
	}
	return appendSegment(file, startOfScan, append(body, 0, tableSize-1, 0)...)
}
