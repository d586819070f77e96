// Package rtpjpeg makes JPEG files of RTP packets (RFC 2435, with ONVIF's header extension).
// The RTSP library's own decoder knows neither restart markers nor sizes over 2040.
package rtpjpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"

	"github.com/pion/rtp"
)

const (
	mainHeader, restartHeader, tableHeader = 8, 4, 4 // bytes

	withRestarts = 64  // added to the type
	firstInBand  = 128 // from this quality up, the camera sends its own tables

	// Profiles of a header extension: JPEG segments, more of them, and the replay times that may come first.
	onvifStart, onvifMore, onvifReplay = 0xFFD8, 0xFFFF, 0xABAC
	replayLength                       = 12
	maxExtension                       = 128 << 10
)

var (
	// ErrUnusable is in the chain of an error that every picture of the stream is likely to meet.
	ErrUnusable = errors.New("the camera's JPEG stream cannot be read")

	errMalformed  = errors.New("an RTP packet is malformed")
	errUnfinished = errors.New("a fragment of a picture is missing")
)

// Joiner collects one stream's packets. A picture has at most 16 MiB, as a fragment's offset has 24 bits.
type Joiner struct {
	// Described is the size in the session description, if that gives one.
	Described image.Point
	// Deliver is given each whole file, which it then owns, and Drop the reason for each that is given up.
	Deliver func(file []byte, stamp uint32)
	Drop    func(error)

	open            bool // a picture is arriving
	stated          layout
	quality         byte
	stamp           uint32
	scan, extension []byte

	tables          map[byte][][]byte // by quality
	checked, proven layout            // the last stated layout that was held against a picture, and what that showed
}

// Lost gives up the picture in hand.
func (j *Joiner) Lost() { j.open = false }

// Add takes the next packet.
func (j *Joiner) Add(packet *rtp.Packet) {
	if err := j.add(packet); err != nil {
		j.open = false
		j.Drop(err)
	}
}

func (j *Joiner) add(packet *rtp.Packet) (err error) {
	payload, size := packet.Payload, mainHeader
	if len(payload) >= mainHeader && payload[4]&withRestarts != 0 {
		size += restartHeader
	}
	if len(payload) < size {
		return errMalformed
	}
	data := payload[size:]
	switch offset := int(binary.BigEndian.Uint32(payload) & 0xFFFFFF); {
	case offset == 0:
		// An unmarked picture ends here. ONVIF's segments may fill a packet, which leaves the next at offset 0 too.
		continued := j.open && len(j.scan) == 0 && packet.Timestamp == j.stamp
		if j.open && !continued {
			j.finish(true)
		}
		if !continued {
			j.extension = j.extension[:0]
		}
		if data, err = j.begin(payload[:size], data); err != nil {
			return err
		}
		j.stamp = packet.Timestamp
	case !j.open:
		return nil // the rest of a picture that was given up, or that began before the connection
	case offset != len(j.scan):
		return errUnfinished
	}
	if j.extension = append(j.extension, segmentsOf(&packet.Header)...); len(j.extension) > maxExtension {
		return errMalformed
	}
	j.scan = append(j.scan, data...)
	if packet.Marker || bytes.HasSuffix(j.scan, []byte(end)) && !bytes.HasPrefix(j.scan, []byte(start)) {
		j.finish(false)
	}
	return nil
}

// begin reads the headers of a picture's first packet, and returns the scan data after them.
func (j *Joiner) begin(header, data []byte) ([]byte, error) {
	kind := header[4] &^ withRestarts
	if kind > 1 {
		return nil, fmt.Errorf("%w: it has RTP type %d, where only 0, 1, 64 and 65 are defined; %s", ErrUnusable, header[4], wayOut)
	}
	j.open, j.scan, j.quality = true, j.scan[:0], header[5]
	j.stated = layout{size: image.Pt(int(header[6]), int(header[7])).Mul(blockSide), lumaRows: int(kind) + 1}
	if len(header) > mainHeader {
		j.stated.interval = int(binary.BigEndian.Uint16(header[mainHeader:]))
	}
	if j.tables == nil {
		j.tables = map[byte][][]byte{}
	}
	if j.quality < firstInBand {
		if j.tables[j.quality] == nil {
			j.tables[j.quality] = standardTables(int(j.quality))
		}
		return data, nil
	}
	if len(data) < tableHeader {
		return nil, errMalformed
	}
	after := tableHeader + int(binary.BigEndian.Uint16(data[2:]))
	if after > len(data) {
		return nil, errMalformed
	}
	if after > tableHeader { // otherwise the last ones still hold
		j.tables[j.quality] = splitTables(data[1], bytes.Clone(data[tableHeader:after]))
	}
	return data[after:], nil
}

func (j *Joiner) finish(doubtful bool) {
	j.open = false
	if file, err := j.file(doubtful); err != nil {
		j.Drop(err)
	} else {
		j.Deliver(file, j.stamp)
	}
}

func (j *Joiner) file(doubtful bool) ([]byte, error) {
	if bytes.HasPrefix(j.scan, []byte(start)) { // some cameras send the whole file in place of its scan
		return bytes.Clone(j.scan), nil
	}
	scan, _, _ := bytes.Cut(j.scan, []byte(end))
	own, tables, shape := splitSegments(j.extension), j.tables[j.quality], j.stated
	if len(tables) == 0 && own[quantisation] == nil {
		return nil, fmt.Errorf("%w: it comes without quantisation tables; %s", ErrUnusable, wayOut)
	}
	// A picture that brings its own frame header or codes is taken at its word.
	if own[baselineFrame] == nil && own[extendedFrame] == nil && own[huffmanTables] == nil {
		if restart := own[restartInterval]; len(restart) >= 6 {
			shape.interval = int(binary.BigEndian.Uint16(restart[4:]))
		}
		if doubtful || shape != j.checked {
			proven, err := prove(shape, j.Described, scan)
			if err != nil {
				return nil, err
			}
			j.checked, j.proven = shape, proven
		}
		shape = j.proven
	}
	return assemble(shape, tables, own, scan), nil
}

// segmentsOf returns the JPEG segments in a packet's header extension.
func segmentsOf(header *rtp.Header) []byte {
	data := header.GetExtension(0)
	switch profile := header.ExtensionProfile; {
	case profile == onvifStart, profile == onvifMore:
		return data
	case profile == onvifReplay && len(data) > replayLength+4 && data[replayLength] == 0xFF:
		return data[replayLength+4:] // after a profile and a length of their own
	}
	return nil
}
