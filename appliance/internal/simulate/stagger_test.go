package simulate

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gantry/capture"
)

func TestCamerasThatConnectTogetherAreOutOfStep(t *testing.T) {
	const group, interval = 8, 64 * time.Millisecond
	video := &clip{pictures: make([]capture.Packet, 3*group)}
	for i := range video.pictures {
		video.pictures[i] = capture.Packet{Keyframe: i%group == 0, PTS: time.Duration(i) * interval}
	}
	video.retime(0)
	for _, cameras := range []int{2, group, 4 * group} {
		synctest.Test(t, func(t *testing.T) {
			server := &rtspServer{video: video, began: time.Now(), leads: map[string]time.Duration{}}
			for i := range cameras {
				server.leads[strconv.Itoa(i)] = video.lead(i, cameras)
			}
			time.Sleep(time.Hour + time.Millisecond)
			keyframes := make([]time.Duration, cameras)
			var players sync.WaitGroup
			for i := range cameras {
				players.Go(func() {
					position, pace := server.join(server.leads[strconv.Itoa(i)])
					time.Sleep(3 * maxLag) // a stall, which must not bring them into step
					for caughtUp := position + group; pace.wait(t.Context(), video.dueAt(position)); position++ {
						if position >= caughtUp && video.picture(position).Keyframe {
							break
						}
					}
					keyframes[i] = time.Since(server.began)
				})
			}
			players.Wait()
			phases, slots := make([]time.Duration, cameras), map[time.Duration]int{}
			for i, at := range keyframes {
				phases[i] = at % interval
				slots[(at+interval-1)/interval%group]++
			}
			slices.Sort(phases)
			for i, phase := range phases {
				if phase != interval*time.Duration(i)/time.Duration(cameras) {
					t.Errorf("%d cameras: pictures come at %v", cameras, phases)
					break
				}
			}
			if len(slots) != min(cameras, group) {
				t.Errorf("%d cameras: keyframes by interval are %v", cameras, slots)
			}
		})
	}
}
