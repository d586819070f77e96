package decode

import (
	"bytes"
	"encoding/binary"
)

const (
	exifPrefix     = "Exif\x00\x00"
	orientationTag = 0x0112
	upright        = 1
)

// jpegEXIF returns the first EXIF block in a JPEG's header, or nil.
func jpegEXIF(data []byte) []byte {
	const app1, startOfScan, firstBareMarker, lastBareMarker = 0xe1, 0xda, 0xd0, 0xd9
	for len(data) >= 4 {
		marker := data[1]
		// Stray bytes, fill bytes and markers that have no length.
		if data[0] != 0xff || marker == 0xff || marker <= 1 || marker >= firstBareMarker && marker <= lastBareMarker {
			data = data[1:]
			continue
		}
		end := 2 + max(2, int(binary.BigEndian.Uint16(data[2:])))
		if marker == startOfScan || end > len(data) {
			break
		}
		if marker == app1 && bytes.HasPrefix(data[4:end], []byte(exifPrefix)) {
			return data[4:end]
		}
		data = data[end:]
	}
	return nil
}

// pngEXIF returns a PNG's eXIf chunk, or nil.
func pngEXIF(data []byte) []byte {
	const framing = 12 // length, type and checksum
	for data = data[len(pngSignature):]; len(data) >= framing; {
		length := int(binary.BigEndian.Uint32(data))
		if length > len(data)-framing {
			break
		}
		if string(data[4:8]) == "eXIf" {
			return data[8 : 8+length]
		}
		data = data[framing+length:]
	}
	return nil
}

// exifOrientation reads the orientation from the first directory. Broken EXIF is common and harms no pixel,
// so whatever cannot be read means upright.
func exifOrientation(exif []byte) int {
	const headerSize, entrySize, typeLong = 8, 12, 4
	tiff := bytes.TrimPrefix(exif, []byte(exifPrefix))
	if len(tiff) < headerSize {
		return upright
	}
	var order binary.ByteOrder
	switch string(tiff[:2]) {
	case "II":
		order = binary.LittleEndian
	case "MM":
		order = binary.BigEndian
	default:
		return upright
	}
	directory := int(order.Uint32(tiff[4:]))
	if directory > len(tiff)-2 {
		return upright
	}
	entries := tiff[directory+2:]
	for left := order.Uint16(tiff[directory:]); left > 0 && len(entries) >= entrySize; left, entries = left-1, entries[entrySize:] {
		if order.Uint16(entries) != orientationTag {
			continue
		}
		value := int(order.Uint16(entries[8:]))
		if order.Uint16(entries[2:]) == typeLong { // the standard says SHORT, but not every writer does
			value = int(order.Uint32(entries[8:]))
		}
		if value >= 1 && value <= 8 {
			return value
		}
	}
	return upright
}
