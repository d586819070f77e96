package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/abema/go-mp4"

	"gantry/capture/internal/avc"
)

const (
	maxDescriptionBytes = 1 << 20
	visualEntrySize     = 86 // bytes of a video sample description before its child boxes
)

var errNoVideo = errors.New("the file holds no video")

// mp4Track is the index of a file's first video track.
type mp4Track struct {
	id           uint32
	clock        int64 // ticks a second
	zero         int64 // the time of the first picture shown
	end          int64 // of decoding the last sample so far
	descriptions []sampleDescription
	samples      []sample
}

type sampleDescription struct {
	lengthSize    int
	parameterSets [][]byte
}

// boxes looks boxes up by path, and keeps the first error.
type boxes struct {
	file *io.SectionReader
	err  error
}

func (b *boxes) all(parent *mp4.BoxInfo, path string) (found []*mp4.BoxInfo) {
	if b.err != nil {
		return nil
	}
	var types mp4.BoxPath
	for name := range strings.SplitSeq(path, "/") {
		types = append(types, mp4.StrToBoxType(name))
	}
	found, b.err = mp4.ExtractBox(b.file, parent, types)
	return found
}

func (b *boxes) parse(box *mp4.BoxInfo, into mp4.IBox) bool {
	if b.err == nil {
		_, b.err = box.SeekToPayload(b.file)
	}
	if b.err == nil {
		_, b.err = mp4.Unmarshal(b.file, box.Size-box.HeaderSize, into, box.Context)
	}
	return b.err == nil
}

// first parses the first box on a path, and reports whether there was one.
func (b *boxes) first(parent *mp4.BoxInfo, path string, into mp4.IBox) bool {
	found := b.all(parent, path)
	return len(found) > 0 && b.parse(found[0], into)
}

// payload returns the beginning of a box's content.
func (b *boxes) payload(box *mp4.BoxInfo, most uint64) []byte {
	data := make([]byte, min(box.Size-box.HeaderSize, most))
	if n, _ := b.file.ReadAt(data, int64(box.Offset+box.HeaderSize)); n < len(data) {
		b.err = errIndex
	}
	return data
}

func readIndex(f *io.SectionReader, movie *mp4.BoxInfo, fragments []*mp4.BoxInfo) (*mp4Track, error) {
	b := &boxes{file: f}
	for _, trak := range b.all(movie, "trak") {
		var handler mp4.Hdlr
		if !b.first(trak, "mdia/hdlr", &handler) || string(handler.HandlerType[:]) != "vide" {
			continue
		}
		t := &mp4Track{}
		err := t.readHeader(b, trak)
		if err == nil {
			err = t.readTables(b, trak)
		}
		if err == nil {
			err = t.readFragments(b, movie, fragments)
		}
		if err == nil {
			t.applyEdits(b, movie, trak, len(fragments) > 0)
		}
		if b.err != nil {
			break
		}
		return t, err
	}
	if b.err != nil {
		return nil, errors.New(b.err.Error()) // io.EOF must not pass for the file's proper end
	}
	return nil, errNoVideo
}

func (t *mp4Track) readHeader(b *boxes, trak *mp4.BoxInfo) error {
	var (
		header mp4.Tkhd
		media  mp4.Mdhd
	)
	stsd := b.all(trak, "mdia/minf/stbl/stsd")
	if !b.first(trak, "tkhd", &header) || !b.first(trak, "mdia/mdhd", &media) || media.Timescale == 0 || len(stsd) == 0 {
		return errIndex
	}
	t.id, t.clock = header.TrackID, int64(media.Timescale)
	entries := b.payload(stsd[0], maxDescriptionBytes)
	for kind, entry := range children(entries, 8) {
		if kind != "avc1" && kind != "avc3" {
			return &foreignError{what: "an MP4 file of " + codecName(kind)}
		}
		description := sampleDescription{lengthSize: 4}
		for kind, config := range children(entry, visualEntrySize) {
			if kind == "avcC" {
				description = parseAVCConfig(config[mp4.SmallHeaderSize:])
			}
		}
		t.descriptions = append(t.descriptions, description)
	}
	if m := header.Matrix; m[0] < 0 || m[4] < 0 || m[1] != 0 || m[3] != 0 {
		return &foreignError{what: "a video that is stored turned or mirrored, as phones do,"}
	}
	return nil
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

// parseAVCConfig takes what it can: the parameter sets may be in the samples too.
func parseAVCConfig(config []byte) sampleDescription {
	if len(config) < 5 {
		return sampleDescription{lengthSize: 4}
	}
	description := sampleDescription{lengthSize: int(config[4]&3) + 1}
	rest := bytes.NewBuffer(config[5:])
	for _, mask := range []byte{0x1F, 0xFF} { // sequence sets, then picture sets
		count, _ := rest.ReadByte()
		for range count & mask {
			if length := rest.Next(2); len(length) == 2 {
				description.parameterSets = append(description.parameterSets, avc.Split(rest.Next(int(binary.BigEndian.Uint16(length))))...)
			}
		}
	}
	return description
}

func codecName(kind string) string {
	switch kind {
	case "hvc1", "hev1":
		return "H.265 (HEVC)"
	case "av01":
		return "AV1"
	case "vp09":
		return "VP9"
	case "mp4v":
		return "MPEG-4 Part 2"
	}
	return fmt.Sprintf("the codec %q", kind)
}

// applyEdits sets the start and the end from the edit list. Cuts between them are played through.
func (t *mp4Track) applyEdits(b *boxes, movie, trak *mp4.BoxInfo, fragmented bool) {
	if len(t.samples) == 0 {
		return
	}
	shown := func(s sample) int64 { return s.dts + int64(s.delay) }
	t.zero = shown(t.samples[0])
	for _, s := range t.samples {
		t.zero = min(t.zero, shown(s))
	}
	var (
		list   mp4.Elst
		header mp4.Mvhd
	)
	if !b.first(trak, "edts/elst", &list) || !b.first(movie, "mvhd", &header) || header.Timescale == 0 {
		return
	}
	for i := range list.Entries {
		start := list.GetMediaTime(i)
		if start < 0 || start >= t.end {
			continue // an empty edit only delays the picture against the sound
		}
		t.zero = max(t.zero, start)
		if length := list.GetSegmentDuration(i); length > 0 && i == len(list.Entries)-1 && !fragmented {
			end := float64(start) + float64(length)*float64(t.clock)/float64(header.Timescale)
			for len(t.samples) > 1 && float64(shown(t.samples[len(t.samples)-1])) >= end {
				t.samples = t.samples[:len(t.samples)-1]
			}
		}
		return
	}
}
