package pipeline

import (
	"math/rand/v2"
	"testing"
	"time"

	"gantry/capture"
)

func TestBacklogIsBoundedAndDropsOnlyUpToKeyframes(t *testing.T) {
	data := make([]byte, 1<<20)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		group, size, speed := 1+random.IntN(2500), 1<<random.IntN(21), 0.6*random.Float64()
		var b backlog
		const total = 6000
		dropped, taken, last := 0, 0, time.Duration(-1)
		for i := range total {
			dropped += b.push(capture.Packet{Data: data[:size], Keyframe: i%group == 0, PTS: time.Duration(i), Received: time.UnixMilli(int64(40 * i))})
			if len(b.packets) > maxBacklogPackets || b.bytes > maxBacklogBytes || b.bytes != size*len(b.packets) {
				t.Fatalf("seed %d: %d packets of %d bytes wait", seed, len(b.packets), b.bytes)
			}
			if random.Float64() > speed {
				continue
			}
			if packet, ok := b.pop(); ok {
				if packet.PTS != last+1 && (!packet.Keyframe || !packet.AfterGap) {
					t.Fatalf("seed %d: packet %d follows %d", seed, packet.PTS, last)
				}
				taken, last = taken+1, packet.PTS
			}
		}
		if dropped == 0 || dropped+taken+len(b.packets) != total {
			t.Errorf("seed %d: %d dropped, %d taken and %d waiting, of %d", seed, dropped, taken, len(b.packets), total)
		}
	}
}
