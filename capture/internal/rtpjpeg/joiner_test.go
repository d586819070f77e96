package rtpjpeg

import (
	"bytes"
	"image/jpeg"
	"math/rand/v2"
	"testing"

	"github.com/pion/rtp"
)

func TestJunkDoesNotSpoilTheNextPicture(t *testing.T) {
	// One grey 4:2:2 unit: each block is no difference and an end of block.
	grey := &rtp.Packet{Header: rtp.Header{Marker: true, Timestamp: 1}, Payload: []byte{0, 0, 0, 0, 0, 50, 2, 1, 0x28, 0xA0, 0x0F}}
	random := rand.New(rand.NewPCG(1, 2))
	junk := func(size int) []byte {
		data := make([]byte, size)
		for i := range data {
			data[i] = []byte{0, 0, 1, 4, 65, 0xC0, 0xD0, 0xDA, 0xDD, 0xFF, 0xFF, byte(random.Uint32())}[random.IntN(12)]
		}
		return data
	}
	var last []byte
	joiner := Joiner{Deliver: func(file []byte, _ uint32) { last = file }, Drop: func(error) {}}
	for round := range 3000 {
		packet := &rtp.Packet{Header: rtp.Header{Marker: round%2 == 0, Extension: true, ExtensionProfile: onvifStart}}
		packet.Payload = append(make([]byte, 4), junk(random.IntN(90))...)
		_ = packet.SetExtension(0, junk(4*random.IntN(8)))
		joiner.Add(packet)
		last = nil
		joiner.Add(grey)
		if picture, err := jpeg.Decode(bytes.NewReader(last)); err != nil || picture.Bounds().Dx() != 16 || picture.Bounds().Dy() != 8 {
			t.Fatalf("after %x: %v", packet.Payload, err)
		}
	}
}
