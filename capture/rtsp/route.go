package rtsp

import (
	"net"
	"sync"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

// Payload types (RFC 3551 and RFC 5761).
const (
	firstVideoType      = 25 // those below are sound
	jpegType            = 26
	firstRTCP, lastRTCP = 64, 95
	typeBits            = 0x7F
)

const rtpHeader = 12 // bytes, before any sources and extension

// label is how packets of one kind are told from the others. Over UDP the channel is 0.
type label struct{ channel, payloadType byte }

// router gives the video the label that the camera announced for it, as the library drops it under any other.
// Cameras send sound and private data under other labels too, so a stray is taken only if it reads as video,
// and only for as long as nothing has come under the announced label.
type router struct {
	mu        sync.Mutex
	codec     capture.Codec
	announced label
	searching bool
	stray     *label
	sure      bool   // the stray has carried a parameter set
	source    net.IP // where the camera says that its datagrams come from
}

func (r *router) expect(video track, channel int, source net.IP) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.codec, r.announced, r.source = video.codec, label{byte(channel), byte(video.payloadType)}, source
	r.searching = !video.secure // SRTP signs the header
}

// route may change a packet's payload type in place, and returns its channel. It needs only the packet's start.
func (r *router) route(channel byte, packet []byte) byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.searching || len(packet) <= rtpHeader {
		return channel
	}
	given := label{channel, packet[1] & typeBits}
	switch payload := payloadOf(packet); {
	case given == r.announced:
		r.searching = false
	case given.payloadType < firstVideoType, given.payloadType >= firstRTCP && given.payloadType <= lastRTCP:
	case !r.sure && r.codec != capture.JPEG && announcedCodec(payload) != "":
		r.stray, r.sure = &given, true
	case r.stray == nil && beginsPicture(r.codec, given.payloadType, payload):
		r.stray = &given
	}
	if r.stray == nil || given != *r.stray {
		return channel
	}
	packet[1] = packet[1]&^typeBits | r.announced.payloadType
	return r.announced.channel
}

func payloadOf(packet []byte) []byte {
	start := rtpHeader + 4*int(packet[0]&0x0F)
	if extended := packet[0]&0x10 != 0; extended && len(packet) >= start+4 {
		start += 4 + 4*(int(packet[start+2])<<8|int(packet[start+3]))
	}
	return packet[min(start, len(packet)):]
}

// beginsPicture reports whether a payload reads as the first of a picture, or as its sequence parameter set.
func beginsPicture(codec capture.Codec, payloadType byte, payload []byte) bool {
	if len(payload) < 5 {
		return false
	}
	if codec == capture.JPEG {
		return payloadType == jpegType || string(payload[1:4]) == "\x00\x00\x00" && payload[4]&^0x41 == 0
	}
	switch {
	case payload[0]&0x80 != 0:
		return false
	case codec == capture.H264 && payload[0]&0x1F == h264Fragment && payload[1]&firstFragment != 0:
		payload = []byte{payload[1] & 0x1F, payload[2]}
	case codec == capture.H265 && payload[0]>>1 == h265Fragment && payload[2]&firstFragment != 0:
		payload = []byte{payload[2] & 0x3F << 1, payload[1], payload[3]}
	}
	role := nal.RoleOf(codec, payload)
	return role == nal.FirstSlice || role == nal.SequenceSet
}

// routedSocket shows the library each datagram as routed.
type routedSocket struct {
	*net.UDPConn
	router *router
	camera net.IP
}

func (s routedSocket) ReadFrom(into []byte) (int, net.Addr, error) {
	n, sender, err := s.ReadFromUDP(into)
	if err != nil {
		return n, nil, err
	}
	s.router.mu.Lock()
	stated := s.router.source
	s.router.mu.Unlock()
	// The library takes one sender. The stated one is right for a camera with two addresses, and wrong behind NAT.
	if sender.IP.Equal(stated) {
		sender.IP = s.camera
	}
	if sender.IP.Equal(s.camera) {
		s.router.route(0, into[:n])
	}
	return n, sender, nil
}

// listenUDP takes as much buffer as the system allows, where the library's own setting fails short of the full size.
func (s *session) listenUDP(network, address string) (net.PacketConn, error) {
	socket, err := net.ListenPacket(network, address)
	udp, isUDP := socket.(*net.UDPConn)
	camera, isTCP := s.conn.RemoteAddr().(*net.TCPAddr)
	if !isUDP || !isTCP {
		return socket, err
	}
	_ = udp.SetReadBuffer(udpBuffer) // a small buffer still works
	return routedSocket{udp, &s.router, camera.IP}, nil
}
