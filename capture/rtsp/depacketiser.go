package rtsp

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bluenviron/gortsplib/v5/pkg/format/rtph264"
	"github.com/bluenviron/gortsplib/v5/pkg/liberrors"
	"github.com/pion/rtp"

	"gantry/capture"
	"gantry/capture/internal/avc"
)

// unitOverhead is counted for each unit, so that the limit on a picture's size also bounds their number.
const unitOverhead = 64

var (
	errLost     = errors.New("packets were lost between the camera and here")
	errHeadless = errors.New("a picture came without its first slice")
	errTooLarge = fmt.Errorf("a picture is over the limit of %d MiB", avc.MaxPicture>>20)
)

// depacketiser turns RTP packets into pictures. The library joins fragments into NAL units. Pictures are put
// together here, since the library trusts the marker bit and does not say which timestamp a picture had.
type depacketiser struct {
	deliver func(capture.Packet)
	dropped func(error)

	mu      sync.Mutex // over UDP, RTP and RTCP are read on two goroutines
	joiner  rtph264.Decoder
	packer  avc.Packer
	clock   int
	foreign uint64 // packets of other payload types since the last of ours; they use up sequence numbers

	units       [][]byte
	size        int
	sliced      bool
	received    time.Time
	started     bool
	stamp       uint32
	ticks       int64
	endedByMark bool // the last picture was closed by a marker, and nothing has been lost since
	falseMarks  bool // this camera marks slices that are not a picture's last
}

func newDepacketiser(deliver func(capture.Packet), dropped func(error)) *depacketiser {
	return &depacketiser{deliver: deliver, dropped: dropped, joiner: rtph264.Decoder{PacketizationMode: 1}}
}

func (d *depacketiser) describe(video track) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clock = cmp.Or(video.clock, videoClock)
	for _, unit := range video.parameterSets {
		d.packer.Remember(unit)
	}
}

func (d *depacketiser) lost(packets uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if packets > d.foreign {
		d.drop(errLost)
	}
}

// unreadable needs no action for RTCP, and a bad RTP packet shows as a loss when the next one comes.
func (d *depacketiser) unreadable(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.As(err, &liberrors.ErrClientRTPPacketUnknownPayloadType{}) {
		d.foreign++
		if !d.started {
			d.dropped(err)
		}
	}
}

func (d *depacketiser) receive(packet *rtp.Packet) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.foreign = 0
	if len(packet.Payload) > 0 { // an empty one is padding, or keeps a firewall open
		marked := *packet
		marked.Marker = true // makes the library hand over each unit as soon as it is whole
		joined, err := d.joiner.Decode(&marked)
		switch {
		case errors.Is(err, rtph264.ErrMorePacketsNeeded), errors.Is(err, rtph264.ErrNonStartingPacketAndNoPrevious):
			return
		case err != nil:
			d.drop(err)
			return
		}
		for _, data := range joined {
			for _, unit := range avc.Split(data) {
				d.add(unit, packet.Timestamp)
			}
		}
	}
	if packet.Marker && d.sliced && !d.falseMarks {
		d.flush()
		d.endedByMark = true
	}
}

func (d *depacketiser) add(unit []byte, stamp uint32) {
	if d.sliced && avc.StartsPicture(unit) {
		d.flush()
	}
	switch {
	case avc.IsFirstSlice(unit):
		if d.started {
			d.ticks += int64(int32(stamp - d.stamp)) // signed, for B-frames and for the clock's wrap
		}
		d.stamp, d.started, d.sliced, d.endedByMark = stamp, true, true, false
	case avc.IsSlice(unit) && !d.sliced:
		d.falseMarks = d.falseMarks || d.endedByMark && stamp == d.stamp
		d.drop(errHeadless)
		return
	}
	d.units, d.size, d.received = append(d.units, unit), d.size+len(unit)+unitOverhead, time.Now()
	if d.size > avc.MaxPicture {
		d.drop(errTooLarge)
	}
}

func (d *depacketiser) flush() {
	if packet, ok := d.packer.Pack(d.units); ok {
		clock := int64(d.clock)
		packet.PTS = time.Duration(d.ticks/clock)*time.Second + time.Duration(d.ticks%clock)*time.Second/time.Duration(clock)
		packet.Received = d.received
		d.deliver(packet)
	}
	d.units, d.size, d.sliced = nil, 0, false
}

// drop gives up the picture in hand, but for its parameter sets, which may not come again.
func (d *depacketiser) drop(cause error) {
	for _, unit := range d.units {
		d.packer.Remember(unit)
	}
	d.units, d.size, d.sliced, d.endedByMark = nil, 0, false, false
	d.packer.Lost()
	if d.started {
		d.dropped(cause)
	}
}
