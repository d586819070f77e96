package file

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/abema/go-mp4"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

// visualEntrySize is the bytes of a video sample description before its child boxes.
const visualEntrySize = 86

// Where the size of a unit's length is, in the configuration of each codec. The parameter sets follow it.
const (
	avcLengthAt  = 4
	hevcLengthAt = 21
)

type sampleDescription struct {
	codec         capture.Codec
	lengthSize    int
	parameterSets [][]byte
}

// parseDescription takes what it can of the configuration: the parameter sets may be in the samples too.
func parseDescription(kind string, entry []byte) (sampleDescription, error) {
	d := sampleDescription{lengthSize: 4}
	switch kind {
	case "avc1", "avc3":
		d.codec = capture.H264
	case "hvc1", "hev1":
		d.codec = capture.H265
	default:
		return d, &foreignError{what: "an MP4 file of " + codecName(kind)}
	}
	for kind, box := range children(entry, visualEntrySize) {
		switch config := box[mp4.SmallHeaderSize:]; {
		case kind == "avcC" && len(config) > avcLengthAt:
			d.readAVC(config[avcLengthAt:])
		case kind == "hvcC" && len(config) > hevcLengthAt+1:
			d.readHEVC(config[hevcLengthAt:])
		}
	}
	return d, nil
}

func (d *sampleDescription) readAVC(config []byte) {
	d.lengthSize = int(config[0]&3) + 1
	rest := bytes.NewBuffer(config[1:])
	for _, mask := range []byte{0x1F, 0xFF} { // sequence sets, then picture sets
		count, _ := rest.ReadByte()
		d.readSets(rest, int(count&mask))
	}
}

func (d *sampleDescription) readHEVC(config []byte) {
	d.lengthSize = int(config[0]&3) + 1
	rest := bytes.NewBuffer(config[2:])
	for range config[1] { // a list for each type of unit
		if head := rest.Next(3); len(head) == 3 {
			d.readSets(rest, int(binary.BigEndian.Uint16(head[1:])))
		}
	}
}

func (d *sampleDescription) readSets(rest *bytes.Buffer, count int) {
	for ; count > 0 && rest.Len() >= 2; count-- {
		length := int(binary.BigEndian.Uint16(rest.Next(2)))
		d.parameterSets = append(d.parameterSets, nal.Split(rest.Next(length))...)
	}
}

// children yields the whole boxes in data after a fixed part. The library knows only some codecs' descriptions.
func children(data []byte, fixed int) func(func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		for rest := data[min(fixed, len(data)):]; len(rest) >= mp4.SmallHeaderSize; {
			size := int(binary.BigEndian.Uint32(rest))
			if size < mp4.SmallHeaderSize || size > len(rest) || !yield(string(rest[4:8]), rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func codecName(kind string) string {
	switch kind {
	case "av01":
		return "AV1"
	case "vp09":
		return "VP9"
	case "mp4v":
		return "MPEG-4 Part 2"
	}
	return fmt.Sprintf("the codec %q", kind)
}
