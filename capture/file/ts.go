package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asticode/go-astits"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

const (
	tsClock = 90000 // ticks a second
	// tsLongestStep is the longest time between pictures that is not taken for a joint between two recordings.
	tsLongestStep = 60 * tsClock
)

var errTSLoss = errors.New("transport packets are missing or damaged")

// tsReader follows the first H.264 or H.265 stream of an MPEG-TS.
type tsReader struct {
	out     emit
	dropped func(error)
	packer  nal.Packer

	pid     uint16 // 0 until the program's table is found
	counter int    // of the last packet on pid, or -1
	broken  bool   // packets were lost since the last PES

	data     []byte // all since the last timestamp: a picture may span PES packets, and need not have one
	pts, dts int64

	started       bool
	lastDTS, step int64 // on the file's clock
	// On a clock that starts at 0 and never jumps: the last decoding time, and the first and last times of display.
	ticks, zero, lastShown int64
}

func (s *Source) readTS(packets *tsPackets, out emit) error {
	r := &tsReader{out: out, dropped: s.dropped, counter: -1, step: int64(defaultInterval * tsClock / time.Second)}
	// The source ends by itself when the context does: out fails, or FFmpeg is killed.
	demuxer := astits.NewDemuxer(context.Background(), packets, astits.DemuxerOptPacketSize(tsPacketSize), astits.DemuxerOptPacketSkipper(r.skips))
	for {
		data, err := nextData(demuxer)
		switch {
		case errors.Is(err, astits.ErrNoMorePackets):
			return r.finish(packets)
		case err != nil:
			r.broken = true
		case data.PMT != nil && r.pid == 0:
			if err := r.choose(data.PMT); err != nil {
				return err
			}
		case data.PES != nil && data.PID == r.pid:
			if err := r.add(data.PES); err != nil {
				return err
			}
		}
	}
}

// nextData guards against the library, which indexes by lengths from the file unchecked.
func nextData(demuxer *astits.Demuxer) (data *astits.DemuxerData, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errTSLoss, cause)
		}
	}()
	return demuxer.NextData()
}

// skips leaves out other streams, and notices losses, which the library passes over in silence.
func (r *tsReader) skips(packet *astits.Packet) bool {
	header := packet.Header
	if r.pid == 0 || header.PID != r.pid {
		return r.pid != 0
	}
	if header.HasPayload {
		counter := int(header.ContinuityCounter)
		r.broken = r.broken || header.TransportErrorIndicator || r.counter >= 0 && counter != r.counter && counter != (r.counter+1)%16
		r.counter = counter
	}
	return false
}

func (r *tsReader) choose(program *astits.PMTData) error {
	var other error
	for _, stream := range program.ElementaryStreams {
		switch stream.StreamType {
		case astits.StreamTypeH264Video:
			r.pid, r.packer.Codec = stream.ElementaryPID, capture.H264
			return nil
		case astits.StreamTypeH265Video:
			r.pid, r.packer.Codec = stream.ElementaryPID, capture.H265
			return nil
		}
		if stream.StreamType.IsVideo() {
			other = &foreignError{what: fmt.Sprintf("an MPEG-TS file of %v", stream.StreamType)}
		}
	}
	return other
}

func (r *tsReader) add(pes *astits.PESData) error {
	if header := pes.Header.OptionalHeader; header != nil && header.PTS != nil && (header.PTS.Base != r.pts || r.data == nil) {
		dts := cmp.Or(header.DTS, header.PTS).Base
		if err := r.flush(wrapped(dts - r.dts)); err != nil {
			return err
		}
		r.data, r.pts, r.dts = []byte{}, header.PTS.Base, dts
	}
	if r.broken {
		r.broken = false
		r.packer.Lost()
		r.dropped(errTSLoss)
	}
	if r.data != nil {
		r.data = append(r.data, pes.Data...)
	}
	if len(r.data) > nal.MaxPicture {
		return errTooLarge
	}
	return nil
}

// flush emits the pictures in hand, spread over the ticks until the next timestamp.
func (r *tsReader) flush(span int64) error {
	units := nal.Split(r.data)
	// Each picture here begins with a delimiter, and no first unit of one codec reads as the other's delimiter.
	if len(units) > 0 {
		if codec := nal.Sniff(units[0]); codec != "" && codec != r.packer.Codec && nal.RoleOf(codec, units[0]) == nal.Delimiter {
			return fmt.Errorf("the video changes codec after %.1f s; play the recordings one by one", duration(r.ticks, tsClock).Seconds())
		}
	}
	var packets []capture.Packet
	for _, picture := range nal.Pictures(r.packer.Codec, units) {
		if packet, ok := r.packer.Pack(picture); ok {
			packets = append(packets, packet)
		}
	}
	count := int64(len(packets))
	if span <= 0 || span > tsLongestStep {
		span = count * r.step
	}
	for i, packet := range packets {
		if err := r.emit(packet, r.dts+int64(i)*span/count); err != nil {
			return err
		}
	}
	return nil
}

func (r *tsReader) emit(packet capture.Packet, dts int64) error {
	delay := wrapped(r.pts - r.dts)
	switch step := wrapped(dts - r.lastDTS); {
	case !r.started:
		r.started, r.zero = true, delay
	case step > 0 && step <= tsLongestStep:
		r.ticks, r.step = r.ticks+step, step
	default: // a joint: go on after all that has been shown
		r.ticks = max(r.ticks, r.lastShown-delay) + r.step
	}
	r.lastDTS, r.lastShown = dts, max(r.lastShown, r.ticks+delay)
	packet.PTS = duration(r.ticks+delay-r.zero, tsClock)
	return r.out(packet, duration(r.ticks, tsClock))
}

// wrapped gives the sign to a difference of two 33-bit times.
func wrapped(difference int64) int64 { return difference << 31 >> 31 }

func (r *tsReader) finish(packets *tsPackets) error {
	switch {
	case packets.err != nil:
		return packets.err
	case packets.partial:
		return cutOff(fmt.Sprintf("after %.1f s", duration(r.ticks, tsClock).Seconds()))
	case r.pid == 0:
		return &foreignError{what: "an MPEG-TS file that lists no H.264 or H.265 video"}
	}
	return r.flush(0)
}
