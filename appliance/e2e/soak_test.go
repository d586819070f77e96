package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
)

const (
	soakPictureTimeout = 3 * time.Second
	// blindAfter is how long a camera may read as good with no picture. It allows for a busy machine.
	blindAfter   = soakPictureTimeout + 4*time.Second
	faultLength  = blindAfter + time.Second
	mostGrowth   = 1.05
	soakEvidence = "snapshot: true, clip: true, before: 1s, after: 1s"
	// leastJudged is the shortest soak whose memory is judged. A shorter one is all warm-up.
	leastJudged = 3 * time.Minute
)

// soak is a box among cameras, a broker and clients that misbehave in rounds. docs/soak.md has the method.
type soak struct {
	*site
	box      appliance
	broker   *testbroker.Broker
	room     *controlRoom
	links    []*faultyLink
	schedule *rand.Rand
	fps      float64
	short    bool // CI's one round
	seen     *tally
	resident []float64
	sampled  time.Time // when the newest sample was asked for
}

func TestSoak(t *testing.T) {
	t.Parallel()
	number := func(name, usual string) float64 {
		return must(strconv.ParseFloat(cmp.Or(os.Getenv(name), usual), 64))(t)
	}
	length, seed := time.Duration(number("SOAK_MINUTES", "0")*float64(time.Minute)), uint64(number("SOAK_SEED", "1"))
	s := &soak{short: length == 0, schedule: rand.New(rand.NewPCG(seed, 0)), seen: &tally{counts: map[string]int{}}}
	cameras, fps, pause := 32, "5", 50*time.Millisecond
	if s.short {
		cameras, fps, pause = 2*len(cameraFaults), "3", 500*time.Millisecond
	}
	model := os.Getenv("SOAK_MODEL")
	if model == "" {
		model = testmodel.Checkpoint(t, testmodel.Options{Size: 160})
	} else if engine == "cpu" {
		fps, pause = "0.1", 5*time.Second
	}
	s.site, s.broker, s.fps = newSite(t, model), testbroker.Start(t, testbroker.Options{}), number("SOAK_FPS", fps)
	s.room = openControlRoom(t, s.broker, s.seen)
	sources := playFootage(t)
	for i := range cameras {
		source := sources[i%len(sources)]
		s.links = append(s.links, newFaultyLink(t, fmt.Sprint(source.kind, i), source, s.schedule.Uint64()))
	}

	s.writeConfig("")
	s.box = ready(prepare(t, "run", "--config", s.config))
	testbroker.Eventually(t, "the broker", func() bool { return s.box.gauges()["gantry_mqtt_connected"] == 1 })
	idle := s.box.holdings()
	s.reload(s.cameraList(0), "taken")
	s.awaitGood()
	working := s.box.holdings()

	stopLoad := loadAPI(s.box, pause, s.seen)
	for began, round := time.Now(), 1; !t.Failed() && (round == 1 || time.Since(began) < length); round++ {
		s.playRound(round)
		now := s.box.gauges()
		t.Logf("round %d, %v: %.1f MB resident, %.1f MB of Go heap, %v goroutines, %v descriptors, %v buffers",
			round, time.Since(began).Round(time.Second), now[residentBytes]/1e6, now["go_memstats_heap_alloc_bytes"]/1e6,
			now[heldThings[0]], now[heldThings[1]], now[heldThings[2]])
	}
	stopLoad()

	// A running camera holds a few of each, more or fewer as its pictures come. With none the count is exact.
	s.box.expectHoldings("with all cameras", working, float64(cameras/8))
	if s.box.gauges().sum("gantry_evidence_written_total") == 0 {
		t.Error("no evidence was written")
	}
	s.reload("", "taken")
	s.box.expectHoldings("with no camera", idle, 0)
	s.reload(s.cameraList(0), "taken")
	s.awaitGood()
	s.box.stop()
	testbroker.Eventually(t, "the stop to reach the broker", func() bool {
		return !slices.ContainsFunc(s.links, func(l *faultyLink) bool { return s.room.readsGood(l.name) })
	})
	s.expectProof(length)
}

func (s *soak) writeConfig(cameras string) {
	s.configure(`
mqtt: {url: "tcp://%s"}
evidence: {max_size: 64MB}
camera_defaults: {%s, evidence: {events: [quality_changed], %s}}
cameras: [%s]`, s.broker.Address, walkerRules, soakEvidence, cameras)
}

// cameraList differs from the last round's by a camera added under a new name, one removed, and two changed.
func (s *soak) cameraList(round int) string {
	entry := func(name, url, extra string) string {
		return fmt.Sprintf("{name: %s, url: '%s', fps: %g, picture_timeout: %v, max_frame_age: 30s%s}", name, url, s.fps, soakPictureTimeout, extra)
	}
	entries := []string{entry(fmt.Sprint("guest", round), s.links[0].steady.String(), "")}
	for i, link := range s.links {
		extra := ""
		if i == round%len(s.links) {
			extra = ", confidence: 0.3"
		}
		switch {
		case s.short: // a camera with a line is rightly stale for as long as a busy machine sheds its pictures
			extra += ", lines: []"
		case i < 2: // from all cameras, crossings would keep the queue of snapshots full, and that holds buffers
			extra += ", evidence: {events: [line_crossed, quality_changed], " + soakEvidence + "}"
		}
		entries = append(entries, entry(link.name, link.url, extra))
	}
	return strings.Join(entries, ", ")
}

func (s *soak) reload(cameras, outcome string) {
	series := fmt.Sprintf("gantry_config_reloads_total{outcome=%q}", outcome)
	before := s.box.gauges()[series]
	s.writeConfig(cameras)
	s.box.signal(syscall.SIGHUP)
	s.await("a reload to be "+outcome, func(now gauges) bool { return now[series] > before })
	s.seen.add("reloads " + outcome)
}

// await samples the box until the condition holds, and fails if any sample shows a blind camera as good.
func (s *soak) await(what string, condition func(gauges) bool) {
	s.t.Helper()
	testbroker.Eventually(s.t, what, func() bool {
		time.Sleep(250 * time.Millisecond)
		s.sampled = time.Now()
		now := s.box.gauges()
		s.resident = append(s.resident, now[residentBytes])
		for _, link := range s.links {
			if fault, since := link.present(); fault.blinds() && s.sampled.Sub(since) > blindAfter {
				if metrics, broker := now.good(link.name), s.room.readsGood(link.name); metrics || broker {
					s.t.Errorf("after %v of %s, %s reads as good: in the metrics %v, on the broker %v", s.sampled.Sub(since), fault, link.name, metrics, broker)
				}
				s.seen.add("checks of blind cameras")
			}
		}
		return condition(now)
	})
}

func (s *soak) awaitGood() {
	waiting := slices.Clone(s.links)
	s.await("every camera to be good, on the broker too; an overloaded machine keeps them stale", func(now gauges) bool {
		waiting = slices.DeleteFunc(waiting, func(l *faultyLink) bool { return now.good(l.name) && s.room.readsGood(l.name) })
		return len(waiting) == 0
	})
}

// playRound begins and ends with every camera good. It gives each fault to one or two cameras of each kind.
func (s *soak) playRound(round int) {
	s.room.resized.Clear()
	struck := map[string]int{}
	for _, i := range s.schedule.Perm(len(s.links)) {
		if link := s.links[i]; struck[link.kind] < 2*len(cameraFaults) {
			link.set(cameraFaults[struck[link.kind]%len(cameraFaults)])
			struck[link.kind]++
		}
	}
	began, connections := time.Now(), s.box.gauges()["gantry_mqtt_connections_total"]
	bad := []string{"{name: typo, urll: x}", "{name: unclosed", strings.ReplaceAll(s.cameraList(round), "fps:", "classes: [unicorn], fps:")}
	upsets := []func(){
		s.broker.Restart,
		func() { s.reload(s.cameraList(round), "taken") },
		func() { s.reload(bad[s.schedule.IntN(len(bad))], "refused") },
	}
	for _, i := range s.schedule.Perm(len(upsets)) {
		upsets[i]()
	}
	s.await("the box to connect to the new broker, and the faults to show", func(now gauges) bool {
		return s.sampled.Sub(began) > faultLength && now["gantry_mqtt_connections_total"] > connections &&
			!slices.ContainsFunc(s.links, s.awaitsResize)
	})
	s.seen.add("broker restarts")
	s.await("one guest to replace the other", func(now gauges) bool {
		return now.good(fmt.Sprint("guest", round)) && now.sum("gantry_camera_quality{", `"guest`) == 1
	})
	for _, link := range s.links {
		fault, _ := link.present()
		// A drop has shown as a blind camera, and a resize as a result.
		if spoilt := link.set(noFault); spoilt > 0 || fault == faultDrop || fault == faultResize {
			s.seen.add(link.kind + " " + string(fault))
		}
	}
	s.awaitGood()
}

func (s *soak) awaitsResize(link *faultyLink) bool {
	fault, _ := link.present()
	_, shown := s.room.resized.Load(link.name)
	return fault == faultResize && !shown
}

func (s *soak) expectProof(length time.Duration) {
	wanted := []string{"results", "HTTP pairs of calls", "gRPC pairs of calls", "checks of blind cameras", "broker restarts",
		"reloads taken", "reloads refused", "event quality_changed"}
	if !s.short && os.Getenv("SOAK_MODEL") == "" { // real weights see nobody in the clip
		wanted = append(wanted, "event line_crossed", "event zone_entered")
	}
	for _, fault := range cameraFaults {
		wanted = append(wanted, "rtsp "+string(fault), "mjpeg "+string(fault))
	}
	for _, what := range wanted {
		s.t.Logf("%8d %s", s.seen.of(what), what)
		if s.seen.of(what) == 0 {
			s.t.Errorf("the soak had no %s", what)
		}
	}
	early, late := memoryGrowth(s.resident)
	s.t.Logf("resident memory went from %.1f to %.1f MB (%+.1f%%); judged: %v", early/1e6, late/1e6, 100*(late/early-1), length >= leastJudged)
	if length >= leastJudged && late >= early*mostGrowth {
		s.t.Error("resident memory grew by 5% or more after warm-up")
	}
}
