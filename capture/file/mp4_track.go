package file

import (
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/abema/go-mp4"
)

const (
	maxDescriptionBytes = 1 << 20
	maxEdits            = 256 // a longer edit list is ignored
)

var errNoVideo = errors.New("the file holds no video")

// mp4Track is the index of a file's first video track.
type mp4Track struct {
	id           uint32
	clock        int64  // ticks a second
	zero         int64  // the time of the first picture shown
	end          int64  // of decoding the last sample so far
	edits        []edit // the parts that are shown; none means all
	descriptions []sampleDescription
	samples      []sample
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
		description, err := parseDescription(kind, entry)
		if err != nil {
			return err
		}
		t.descriptions = append(t.descriptions, description)
	}
	if m := header.Matrix; m[0] < 0 || m[4] < 0 || m[1] != 0 || m[3] != 0 {
		return &foreignError{what: "a video that is stored turned or mirrored, as phones do,"}
	}
	return nil
}

// edit is a span of the track's own clock, from start up to but not including end.
type edit struct{ start, end int64 }

func (t *mp4Track) hides(s sample) bool {
	return len(t.edits) > 0 && !slices.ContainsFunc(t.edits, func(e edit) bool { return s.shown() >= e.start && s.shown() < e.end })
}

// applyEdits notes which pictures the edit list shows. They keep their order and the time between them.
func (t *mp4Track) applyEdits(b *boxes, movie, trak *mp4.BoxInfo, fragmented bool) {
	var (
		list   mp4.Elst
		header mp4.Mvhd
	)
	if b.first(trak, "edts/elst", &list) && b.first(movie, "mvhd", &header) && header.Timescale != 0 && len(list.Entries) <= maxEdits {
		for i := range list.Entries {
			e := edit{list.GetMediaTime(i), math.MaxInt64}
			// A fragmented file's list was written before its length was known.
			if length := float64(list.GetSegmentDuration(i)) * float64(t.clock) / float64(header.Timescale); length > 0 && length < 1<<53 && !fragmented {
				e.end = e.start + int64(math.Ceil(length))
			}
			if e.start >= 0 { // an empty edit only delays the picture against the sound
				t.edits = append(t.edits, e)
			}
		}
	}
	if !slices.ContainsFunc(t.samples, func(s sample) bool { return !t.hides(s) }) {
		t.edits = nil // a list that shows nothing is wrong
	}
	last := -1
	for i, s := range t.samples {
		if !t.hides(s) {
			if last < 0 || s.shown() < t.zero {
				t.zero = s.shown()
			}
			last = i
		}
	}
	t.samples = t.samples[:last+1]
}
