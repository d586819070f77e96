package file

import (
	"encoding/binary"
	"fmt"

	"github.com/abema/go-mp4"
)

// Flags of a trun box, which the library does not name.
const (
	runHasOffset    = 0x001
	runHasDurations = 0x100
	runHasSizes     = 0x200
)

var errTooLong = fmt.Errorf("it lists more than %d pictures, or more than it has bytes", maxSamples)

// readTables reads the samples that the movie's own index lists. In a fragmented file there may be none.
func (t *mp4Track) readTables(b *boxes, trak *mp4.BoxInfo) error {
	const table = "mdia/minf/stbl/"
	var (
		sizes  mp4.Stsz
		times  mp4.Stts
		delays mp4.Ctts
		chunks mp4.Stsc
		narrow mp4.Stco
		wide   mp4.Co64
	)
	if !b.first(trak, table+"stsz", &sizes) && len(b.all(trak, table+"stz2")) > 0 {
		return &foreignError{what: "an MP4 file with a compact index", mayCopy: true}
	}
	b.first(trak, table+"stts", &times)
	b.first(trak, table+"ctts", &delays)
	b.first(trak, table+"stsc", &chunks)
	b.first(trak, table+"stco", &narrow)
	b.first(trak, table+"co64", &wide)
	if int64(sizes.SampleCount) > min(maxSamples, b.file.Size()) {
		return errTooLong
	}
	t.samples = make([]sample, sizes.SampleCount)
	for i := range t.samples {
		if t.samples[i].size = sizes.SampleSize; i < len(sizes.EntrySize) {
			t.samples[i].size = sizes.EntrySize[i]
		}
	}
	t.setTimes(&times, &delays)
	offsets := wide.ChunkOffset
	for _, offset := range narrow.ChunkOffset {
		offsets = append(offsets, uint64(offset))
	}
	return t.setOffsets(chunks.Entries, offsets)
}

func (t *mp4Track) setTimes(times *mp4.Stts, delays *mp4.Ctts) {
	var left, step uint32
	for i, runs := 0, times.Entries; i < len(t.samples); i++ {
		for ; left == 0 && len(runs) > 0; runs = runs[1:] {
			left, step = runs[0].SampleCount, runs[0].SampleDelta
		}
		left-- // a table that ends early leaves its last step in force
		t.samples[i].dts = t.end
		t.end += int64(max(0, int32(step)))
	}
	rest := t.samples
	for i, run := range delays.Entries {
		for n := run.SampleCount; n > 0 && len(rest) > 0; n, rest = n-1, rest[1:] {
			rest[0].delay = int32(delays.GetSampleOffset(i)) // writers put negative ones in the unsigned version too
		}
	}
}

func (t *mp4Track) setOffsets(runs []mp4.StscEntry, chunks []uint64) error {
	rest := t.samples
	for i := 0; i < len(chunks) && len(runs) > 0; i++ {
		for len(runs) > 1 && int(runs[1].FirstChunk) <= i+1 {
			runs = runs[1:]
		}
		offset := int64(chunks[i])
		for n := runs[0].SamplesPerChunk; n > 0 && len(rest) > 0; n, rest = n-1, rest[1:] {
			rest[0].offset, rest[0].description = offset, runs[0].SampleDescriptionIndex
			offset += int64(rest[0].size)
		}
	}
	if len(rest) > 0 {
		return errIndex
	}
	return nil
}

func (t *mp4Track) readFragments(b *boxes, movie *mp4.BoxInfo, fragments []*mp4.BoxInfo) error {
	defaults := map[uint32]mp4.Trex{}
	for _, box := range b.all(movie, "mvex/trex") {
		var trex mp4.Trex
		b.parse(box, &trex)
		defaults[trex.TrackID] = trex
	}
	for _, fragment := range fragments {
		// Other tracks are walked too: without a stated base, a track's data follows that of the one before.
		next := int64(fragment.Offset)
		for _, traf := range b.all(fragment, "traf") {
			var header mp4.Tfhd
			if !b.first(traf, "tfhd", &header) {
				return errIndex
			}
			if header.CheckFlag(mp4.TfhdBaseDataOffsetPresent) {
				next = int64(header.BaseDataOffset)
			} else if header.CheckFlag(mp4.TfhdDefaultBaseIsMoof) {
				next = int64(fragment.Offset)
			}
			var err error
			if next, err = t.readRuns(b, traf, overridden(defaults[header.TrackID], &header), next); err != nil {
				return err
			}
		}
	}
	return nil
}

func overridden(defaults mp4.Trex, header *mp4.Tfhd) mp4.Trex {
	defaults.TrackID = header.TrackID
	if header.CheckFlag(mp4.TfhdSampleDescriptionIndexPresent) {
		defaults.DefaultSampleDescriptionIndex = header.SampleDescriptionIndex
	}
	if header.CheckFlag(mp4.TfhdDefaultSampleDurationPresent) {
		defaults.DefaultSampleDuration = header.DefaultSampleDuration
	}
	if header.CheckFlag(mp4.TfhdDefaultSampleSizePresent) {
		defaults.DefaultSampleSize = header.DefaultSampleSize
	}
	return defaults
}

// readRuns adds a track fragment's samples if they are this track's, and returns where their data ends.
func (t *mp4Track) readRuns(b *boxes, traf *mp4.BoxInfo, defaults mp4.Trex, base int64) (int64, error) {
	ours := defaults.TrackID == t.id
	if start := new(mp4.Tfdt); ours && b.first(traf, "tfdt", start) {
		t.end = max(t.end, int64(start.GetBaseMediaDecodeTime()))
	}
	next := base
	for _, box := range b.all(traf, "trun") {
		// A run's entries can take no bytes at all, so its count is checked before the library allocates them.
		if head := b.payload(box, 8); len(head) < 8 || int64(binary.BigEndian.Uint32(head[4:]))+int64(len(t.samples)) > min(maxSamples, b.file.Size()) {
			return 0, errTooLong
		}
		var run mp4.Trun
		if b.parse(box, &run) && run.CheckFlag(runHasOffset) {
			next = base + int64(run.DataOffset)
		}
		for i, entry := range run.Entries {
			if !run.CheckFlag(runHasSizes) {
				entry.SampleSize = defaults.DefaultSampleSize
			}
			if !run.CheckFlag(runHasDurations) {
				entry.SampleDuration = defaults.DefaultSampleDuration
			}
			if ours {
				t.samples = append(t.samples, sample{offset: next, dts: t.end, size: entry.SampleSize,
					delay: int32(run.GetSampleCompositionTimeOffset(i)), description: max(1, defaults.DefaultSampleDescriptionIndex)})
				t.end += int64(entry.SampleDuration)
			}
			next += int64(entry.SampleSize)
		}
	}
	return next, nil
}
