package modbus

import (
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

func TestTheMapFollowsAReloadOnAnOpenConnection(t *testing.T) {
	camera := func(name string, address int) feed.Camera {
		return feed.Camera{Name: name, Labels: []string{"person"}, ModbusAddress: address}
	}
	f, s := startOnFeed(t, camera("dock", 100), camera("yard", 200))
	reconfigure := func(cameras ...feed.Camera) {
		if err := f.Reconfigure(cameras, feed.Shifts{}, nil, 0); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"dock", "yard"} {
		f.State(pipeline.State{Camera: name, Time: time.Now(), Quality: pipeline.Good, Counts: map[string]int{"person": 4}})
	}
	plc := dialFrom(t, "127.0.0.1", s)
	const readAt107, readAt207, readAt307 = "0001 0000 0006 01 03 006b 0001", "0001 0000 0006 01 03 00cf 0001", "0001 0000 0006 01 03 0133 0001"
	const four, unknownCount, unmapped = "0001 0000 0005 01 03 02 0004", "0001 0000 0005 01 03 02 ffff", "0001 0000 0003 01 83 02"
	ask := func(request, reply string) {
		t.Helper()
		plc.send(request)
		plc.expect(reply)
	}
	ask(readAt207, four)
	reconfigure(camera("dock", 100))
	ask(readAt107, four)
	ask(readAt207, unmapped)
	reconfigure(camera("dock", 300), camera("yard", 200))
	ask(readAt107, unmapped)
	ask(readAt207, unknownCount)
	ask(readAt307, four)
}
