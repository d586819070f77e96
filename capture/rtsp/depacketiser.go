package rtsp

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bluenviron/gortsplib/v5/pkg/liberrors"
	"github.com/pion/rtp"

	"gantry/capture"
	"gantry/capture/internal/nal"
	"gantry/capture/internal/rtpjpeg"
)

// unitOverhead is counted for each unit, so that the limit on a picture's size also bounds their number.
const unitOverhead = 64

var (
	errLost     = errors.New("packets were lost between the camera and here")
	errHeadless = errors.New("a picture came without its first slice")
	errNoSets   = errors.New("keyframes come without their parameter sets; switch on SPS and PPS in the stream in the camera's settings")
	errDatagram = errors.New("the camera sends UDP packets of over 1,472 bytes; lower its MTU to 1,500, or use the transport tcp")
	errTooLarge = fmt.Errorf("a picture is over the limit of %d MiB", nal.MaxPicture>>20)
)

// depacketiser turns RTP packets into pictures. Unlike the library, it does not trust the marker bit.
type depacketiser struct {
	deliver func(capture.Packet)
	dropped func(error)
	fail    func(error) // ends the connection

	mu      sync.Mutex // over UDP, RTP and RTCP are read on two goroutines
	joiner  joiner
	packer  nal.Packer
	clock   int
	foreign uint64 // packets of other payload types since the last of ours; they use up sequence numbers
	excused uint64 // missing numbers that those account for

	arrived     bool
	sequence    uint16
	marked      bool // the last packet had the marker
	markedStamp uint32

	jpeg         *rtpjpeg.Joiner // nil for the other codecs
	jpegUnbroken bool
	unusable     int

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

func newDepacketiser(deliver func(capture.Packet), dropped, fail func(error)) *depacketiser {
	return &depacketiser{deliver: deliver, dropped: dropped, fail: fail}
}

func (d *depacketiser) describe(video track) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clock, d.packer.Codec = cmp.Or(video.clock, videoClock), video.codec
	if video.codec == capture.JPEG {
		d.jpeg = &rtpjpeg.Joiner{Described: video.size, Deliver: d.deliverJPEG, Drop: d.dropJPEG}
	}
	for _, unit := range video.parameterSets {
		d.packer.Remember(unit)
	}
}

// heard reports whether any video has arrived.
func (d *depacketiser) heard() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.arrived
}

// lost is told the sum of the gaps in a batch of packets, before the batch. Only receive can see where they are.
func (d *depacketiser) lost(packets uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.excused = 0; packets <= d.foreign {
		d.excused = packets
	}
}

// checkSequence gives up the picture in hand if packets are missing before this one.
func (d *depacketiser) checkSequence(number uint16) {
	switch missing := uint64(number - d.sequence - 1); {
	case !d.arrived, number == d.sequence: // some cameras do not count over TCP
	case missing <= d.excused:
		d.excused -= missing
	case d.jpeg != nil:
		d.dropJPEG(errLost)
	default:
		d.joiner = joiner{}
		d.drop(errLost)
	}
	d.arrived, d.sequence, d.foreign = true, number, 0
}

// unreadable needs no action for RTCP, and a bad RTP packet shows as a loss when the next one comes.
func (d *depacketiser) unreadable(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.As(err, &liberrors.ErrClientRTPPacketTooBigUDP{}) {
		d.dropped(errDatagram)
	}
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
	d.checkSequence(packet.SequenceNumber)
	switch {
	case len(packet.Payload) == 0: // padding, or keeps a firewall open
	case d.jpeg != nil:
		d.jpeg.Add(packet)
	default:
		if d.marked { // some cameras end a picture's last fragment with the marker alone
			for _, unit := range d.joiner.finish(d.packer.Codec, packet.Payload) {
				d.add(unit, d.markedStamp)
			}
		}
		d.marked, d.markedStamp = packet.Marker, packet.Timestamp
		d.follow(announcedCodec(packet.Payload))
		units, err := d.joiner.units(d.packer.Codec, packet.Payload)
		if err != nil {
			d.drop(err)
		}
		for _, unit := range units {
			d.add(unit, packet.Timestamp)
		}
	}
	if packet.Marker && d.sliced && !d.falseMarks {
		d.flush()
		d.endedByMark = true
	}
}

// follow starts afresh when the stream announces another codec than the one in use.
func (d *depacketiser) follow(codec capture.Codec) {
	if codec != "" && codec != d.packer.Codec {
		d.joiner, d.packer, d.falseMarks = joiner{}, nal.Packer{Codec: codec}, false
		d.units, d.size, d.sliced = nil, 0, false
	}
}

func (d *depacketiser) add(unit []byte, stamp uint32) {
	role := nal.RoleOf(d.packer.Codec, unit)
	if d.sliced && role.StartsPicture() {
		d.flush()
	}
	switch {
	case role == nal.FirstSlice:
		d.advance(stamp)
		d.sliced, d.endedByMark = true, false
	case role == nal.LaterSlice && !d.sliced:
		d.falseMarks = d.falseMarks || d.endedByMark && stamp == d.stamp
		d.drop(errHeadless)
		return
	}
	d.units, d.size, d.received = append(d.units, unit), d.size+len(unit)+unitOverhead, time.Now()
	if d.size > nal.MaxPicture {
		d.drop(errTooLarge)
	}
}

// advance moves the stream's clock to a new picture.
func (d *depacketiser) advance(stamp uint32) {
	if d.started {
		d.ticks += int64(int32(stamp - d.stamp)) // signed, for B-frames and for the clock's wrap
	}
	d.stamp, d.started = stamp, true
}

func (d *depacketiser) pts() time.Duration {
	clock := int64(d.clock)
	return time.Duration(d.ticks/clock)*time.Second + time.Duration(d.ticks%clock)*time.Second/time.Duration(clock)
}

func (d *depacketiser) flush() {
	if packet, ok := d.packer.Pack(d.units); ok {
		packet.PTS, packet.Received = d.pts(), d.received
		d.deliver(packet)
		if d.packer.LacksSets() {
			d.dropped(errNoSets)
		}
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
	// A connection may begin in the middle of a picture.
	if d.started || errors.Is(cause, errInterleaved) {
		d.dropped(cause)
	}
}
