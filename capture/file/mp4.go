package file

import (
	"errors"
	"fmt"
	"io"

	"github.com/abema/go-mp4"

	"gantry/capture/internal/nal"
)

// maxSamples is the most pictures in an MP4 file: over three days at 60 a second.
const maxSamples = 1 << 24

var errIndex = errors.New("its index does not add up")

// sample is one picture's place in the file and in time, in ticks of the track's clock.
type sample struct {
	offset, dts int64
	size        uint32
	delay       int32  // from decoding to display
	description uint32 // from 1
}

func (s sample) shown() int64 { return s.dts + int64(s.delay) }

func readMP4(f *io.SectionReader, out emit) error {
	movie, fragments, err := topBoxes(f)
	if err != nil {
		return err
	}
	video, err := readIndex(f, movie, fragments)
	if foreign := (*foreignError)(nil); errors.As(err, &foreign) || errors.Is(err, errNoVideo) {
		return err
	} else if err != nil {
		return fmt.Errorf("the MP4 file is damaged: %w; copy it again", err)
	}
	for i, s := range video.samples {
		if s.offset < 0 || s.offset > f.Size()-int64(s.size) {
			return cutOff(fmt.Sprintf("at picture %d of %d", i+1, len(video.samples)))
		}
	}
	return video.play(f, out)
}

// topBoxes finds the movie's index and any fragments.
func topBoxes(f *io.SectionReader) (movie *mp4.BoxInfo, fragments []*mp4.BoxInfo, err error) {
	for at := int64(0); f.Size()-at >= mp4.SmallHeaderSize; {
		if _, err := f.Seek(at, io.SeekStart); err != nil {
			return nil, nil, err
		}
		box, err := mp4.ReadBoxInfo(f)
		if err != nil || box.Size < box.HeaderSize {
			break // cameras append data of their own, and a missing index or picture is found later
		}
		whole := box.Size <= uint64(f.Size()-at)
		switch kind := box.Type.String(); {
		case !whole && (kind == "moov" || kind == "moof"):
			return nil, nil, cutOff("in its index")
		case kind == "moov" && movie == nil:
			movie = box
		case kind == "moof":
			fragments = append(fragments, box)
		}
		if !whole {
			break
		}
		at += int64(box.Size)
	}
	if movie == nil {
		return nil, nil, errors.New("the MP4 file has no index (moov box): it is cut off, or its recording was not finished; copy or export it again")
	}
	return movie, fragments, nil
}

func (t *mp4Track) play(f io.ReaderAt, out emit) error {
	var (
		packer  nal.Packer
		current uint32
		data    []byte
	)
	for i, s := range t.samples {
		if s.description == 0 || int(s.description) > len(t.descriptions) {
			return fmt.Errorf("the MP4 file is damaged at picture %d: %w; copy it again", i+1, errIndex)
		}
		if s.size > nal.MaxPicture {
			return errTooLarge
		}
		description := t.descriptions[s.description-1]
		if s.description != current {
			current = s.description
			if description.codec != packer.Codec {
				packer = nal.Packer{Codec: description.codec}
			}
			for _, unit := range description.parameterSets {
				packer.Remember(unit)
			}
		}
		data = append(data[:0], make([]byte, s.size)...)
		if n, err := f.ReadAt(data, s.offset); n < len(data) {
			return fmt.Errorf("read picture %d: %v", i+1, err) //nolint:errorlint // io.EOF must not pass for the file's proper end
		}
		units, ok := splitByLength(data, description.lengthSize)
		if !ok {
			return fmt.Errorf("the MP4 file is damaged at picture %d of %d; copy it again", i+1, len(t.samples))
		}
		if packet, ok := packer.Pack(units); ok {
			packet.PTS, packet.Hidden = duration(s.shown()-t.zero, t.clock), t.hides(s)
			if err := out(packet, duration(s.dts, t.clock)); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitByLength returns the units of a sample, each of which follows its length.
func splitByLength(data []byte, lengthSize int) (units [][]byte, ok bool) {
	padding := len(data) == 0
	for len(data) > lengthSize {
		length := 0
		for _, b := range data[:lengthSize] {
			length = length<<8 | int(b)
		}
		if data = data[lengthSize:]; length > len(data) {
			return nil, false
		}
		units, data = append(units, nal.Split(data[:length])...), data[length:]
	}
	return units, len(units) > 0 || padding
}
