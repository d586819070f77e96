package evidence

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h265"
	"github.com/bluenviron/mediacommon/v2/pkg/formats/pmp4"

	"gantry/capture"
)

const (
	ticksPerSecond = 90_000
	// lastPicture is how long a picture is shown when nothing says otherwise.
	lastPicture = 40 * time.Millisecond
	// longestJump is how far the stream's clock may part from the time of arrival between two packets.
	longestJump = 10 * time.Second
	// longestPause is the most that one picture is held for a gap.
	longestPause = time.Minute

	// The index of an MP4 is no larger than these bytes, with its parameter sets.
	indexBytes, indexBytesPerSample = 1024, 32
	lengthBytes                     = 4
)

// newMovie arranges packets of one format, the first a keyframe, as an MP4 with its index at the front.
// The size is the most bytes that it takes.
func newMovie(packets []capture.Packet) (movie pmp4.Presentation, size int64) {
	packets, shown := timeline(packets)
	// Decoding times are the times of display in rising order. An offset may then be negative, which MP4 allows.
	decoded := slices.Sorted(slices.Values(shown))
	for i := 1; i < len(decoded); i++ {
		decoded[i] = max(decoded[i], decoded[i-1]+1)
	}
	track := &pmp4.Track{ID: 1, TimeScale: ticksPerSecond, Codec: trackCodec(packets[0])}
	duration := ticks(lastPicture)
	for i, packet := range packets {
		if i+1 < len(packets) {
			duration = decoded[i+1] - decoded[i]
		} else {
			duration = min(duration, ticksPerSecond)
		}
		sample := &pmp4.Sample{
			Duration: uint32(duration), PTSOffset: int32(shown[i] - decoded[i]), IsNonSyncSample: !packet.Keyframe,
			PayloadSize: uint32(payloadSize(packet)), GetPayload: func() ([]byte, error) { return payload(packet, i > 0 && packet.AfterGap), nil },
		}
		track.Samples = append(track.Samples, sample)
		size += int64(sample.PayloadSize) + indexBytesPerSample
	}
	size += indexBytes + min(int64(track.Samples[0].PayloadSize), 32<<10)
	return pmp4.Presentation{Tracks: []*pmp4.Track{track}}, size
}

func ticks(d time.Duration) int64 {
	return (d.Microseconds()*ticksPerSecond + 500_000) / 1_000_000
}

// timeline returns the packets that can be shown, and when each is, in ticks from 0. The stream's own clock counts
// within a run. Runs are placed by their arrival, so that a gap keeps its length and shows the picture before it.
func timeline(packets []capture.Packet) (kept []capture.Packet, shown []int64) {
	var base, end time.Duration
	var previous time.Time
	for len(packets) > 0 {
		run := packets[:runLength(packets)]
		packets = packets[len(run):]
		head := run[0]
		if len(kept) > 0 {
			base = end + min(max(head.Received.Sub(previous), time.Millisecond), longestPause)
		}
		// A camera whose clock stands still leaves only the time of arrival.
		stuck := !slices.ContainsFunc(run, func(p capture.Packet) bool { return p.PTS != head.PTS })
		joined := len(kept) == 0 || head.AfterGap
		for _, packet := range run {
			offset := packet.PTS - head.PTS
			if stuck {
				offset = packet.Received.Sub(head.Received)
			}
			// In an open group, pictures shown before the keyframe refer to ones that the clip lacks.
			if offset < 0 && joined {
				continue
			}
			at := base + max(offset, 0)
			kept, shown = append(kept, packet), append(shown, ticks(at))
			end, previous = max(end, at), packet.Received
		}
	}
	return kept, shown
}

// runLength counts the packets up to a gap, or a jump of the stream's clock.
func runLength(packets []capture.Packet) int {
	latest := packets[0].PTS
	for i := 1; i < len(packets); i++ {
		packet, before := packets[i], packets[i-1]
		jump := (packet.PTS - before.PTS).Abs() - packet.Received.Sub(before.Received)
		if packet.AfterGap || jump > longestJump || packet.Keyframe && packet.PTS <= latest {
			return i
		}
		latest = max(latest, packet.PTS)
	}
	return len(packets)
}

func payloadSize(packet capture.Packet) (size int) {
	if packet.Codec == capture.JPEG {
		return len(packet.Data)
	}
	for unit := range units(packet.Data) {
		size += lengthBytes + len(unit)
	}
	return size
}

// payload puts each unit's length in place of its start code. Parameter sets stay, as a camera may have several.
// A splice of H.265 turns from a CRA into a BLA picture, which tells a decoder to forget what came before the gap.
func payload(packet capture.Packet, splice bool) []byte {
	if packet.Codec == capture.JPEG {
		return packet.Data
	}
	sample := make([]byte, 0, len(packet.Data))
	for unit := range units(packet.Data) {
		sample = append(binary.BigEndian.AppendUint32(sample, uint32(len(unit))), unit...)
		if splice && packet.Codec == capture.H265 && h265Type(unit[0]) == h265.NALUType_CRA_NUT {
			sample[len(sample)-len(unit)] = byte(h265.NALUType_BLA_W_RADL) << 1
		}
	}
	return sample
}
