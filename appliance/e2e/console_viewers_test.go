package e2e

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"gantry/appliance/internal/simulate"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

const (
	viewerRounds               = 12
	viewerWarmUp, viewerWindow = time.Second, 2500 * time.Millisecond
	// viewersMayCost is the share of the detection rate that ten viewers may take beyond the encoding.
	viewersMayCost = 0.05
)

// viewedLoad is rates, for each second. CPU time is thus in cores.
type viewedLoad struct{ results, shed, encoded, sent, boxCores, encodeCores, testCores float64 }

// joinViewers returns what ends them. They drop pictures unparsed, to take little of the box's CPU. A tenth never reads.
func joinViewers(t *testing.T, address string, count int, list map[string]string) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for i := range count {
		conn, _, err := websocket.Dial(ctx, "ws://"+address+"/v1/console/live", nil) //nolint:bodyclose // the library owns it
		check(t, err)
		conn.SetReadLimit(-1)
		check(t, wsjson.Write(ctx, conn, map[string]any{"watch": list}))
		running.Go(func() {
			defer func() { _ = conn.CloseNow() }()
			for received, buffer := 0, make([]byte, 256<<10); i != 9; {
				kind, message, err := conn.Reader(ctx)
				for err == nil {
					_, err = message.Read(buffer)
				}
				if err != io.EOF { //nolint:errorlint // a closed connection wraps it
					if ctx.Err() == nil {
						t.Errorf("viewer %d: %v", i, err)
					}
					return
				}
				if kind == websocket.MessageBinary {
					received++
					_ = conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"ack":%d}`, received)) // the next read fails too
				}
			}
			<-ctx.Done()
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (a appliance) loadWithViewers(count int, list map[string]string) viewedLoad {
	defer joinViewers(a.t, a.address("http"), count, list)()
	ownSeconds := func() float64 {
		var used syscall.Rusage
		check(a.t, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
		return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
	}
	time.Sleep(viewerWarmUp)
	first, began, own := a.gauges(), time.Now(), ownSeconds()
	time.Sleep(viewerWindow)
	last, seconds := a.gauges(), time.Since(began).Seconds()
	if got := last["gantry_preview_viewers"]; got != float64(count) {
		a.t.Fatalf("%v viewers, want %d", got, count)
	}
	rate := func(parts ...string) float64 { return (last.sum(parts...) - first.sum(parts...)) / seconds }
	return viewedLoad{
		results: rate(analysedPicture), shed: rate("gantry_camera_frames_", "shed"),
		encoded: rate("gantry_preview_encoded_total"), sent: rate("gantry_preview_sent_total"),
		boxCores: rate("process_cpu_seconds_total"), encodeCores: rate("gantry_preview_encode_seconds_total"), testCores: (ownSeconds() - own) / seconds,
	}
}

// saturatedBox has more pictures than it can analyse. Its network is small unless PREVIEW_MODEL names another.
// That is the harder case: the more results, the more there is to send. The list has one camera at full size.
func saturatedBox(t *testing.T) (box appliance, list map[string]string) {
	clip := filepath.Join(t.TempDir(), "room.mp4")
	must(exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-t", "2", "-i", testenv.Data(t, "video/one-by-one-person-detection.mp4"),
		"-vf", "fps=25,scale=1280:720", "-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p", clip).Output())(t)
	playing := must(simulate.Start(t.Context(), simulate.Config{Video: clip, RTSP: simulate.Off, FPS: 25}))(t)
	t.Cleanup(playing.Close)
	model := os.Getenv("PREVIEW_MODEL")
	if model == "" {
		model = testmodel.Checkpoint(t, testmodel.Options{Size: 640})
	}
	list = map[string]string{}
	var entries []string
	for i := range max(8, 2*runtime.NumCPU()) {
		list[fmt.Sprint("cam", i)] = "tile"
		entries = append(entries, fmt.Sprintf("{name: cam%d}", i))
	}
	list["cam0"] = "full"
	s := newSite(t, model)
	s.configure("camera_defaults: {url: '%s', fps: 25, checks: off, max_result_age: 1m}\ncameras: [%s]", playing.MJPEGURL, strings.Join(entries, ", "))
	box = ready(prepare(t, "run", "--config", s.config))
	testbroker.Eventually(t, "every camera to be good", func() bool {
		time.Sleep(250 * time.Millisecond)
		return box.gauges().sum("gantry_camera_quality{", `"good"`) == float64(len(list))
	})
	return box, list
}

func TestTenViewersCostLittleMoreThanTheEncoding(t *testing.T) {
	if os.Getenv("GANTRY_TEST_VIEWERS") == "" {
		t.Skip("`make viewers` runs this, as it needs a quiet machine")
	}
	box, list := saturatedBox(t)
	const none, one, ten = 0, 1, 2
	counts := [...]int{none: 0, one: 1, ten: 10}
	var rounds [viewerRounds][len(counts)]viewedLoad
	for round := range rounds {
		for turn := range counts {
			which := (round + turn) % len(counts)
			rounds[round][which] = box.loadWithViewers(counts[which], list)
		}
	}
	box.stop()

	over := func(value func(loads [3]viewedLoad) float64) (mean, standardError float64) {
		var squares float64
		for _, loads := range rounds {
			mean, squares = mean+value(loads)/viewerRounds, squares+value(loads)*value(loads)/viewerRounds
		}
		return mean, math.Sqrt(max(squares-mean*mean, 0) / (viewerRounds - 1))
	}
	var means [len(counts)]viewedLoad
	for i := range means {
		mean := func(field func(viewedLoad) float64) float64 {
			value, _ := over(func(loads [3]viewedLoad) float64 { return field(loads[i]) })
			return value
		}
		m := viewedLoad{
			results: mean(func(l viewedLoad) float64 { return l.results }), shed: mean(func(l viewedLoad) float64 { return l.shed }),
			encoded: mean(func(l viewedLoad) float64 { return l.encoded }), sent: mean(func(l viewedLoad) float64 { return l.sent }),
			boxCores: mean(func(l viewedLoad) float64 { return l.boxCores }), encodeCores: mean(func(l viewedLoad) float64 { return l.encodeCores }),
			testCores: mean(func(l viewedLoad) float64 { return l.testCores }),
		}
		means[i] = m
		t.Logf("%2d viewers: each second %.1f results, %.0f shed, %.1f encoded, %.0f sent; cores: box %.2f, of which encoding %.3f, cameras and viewers %.3f",
			counts[i], m.results, m.shed, m.encoded, m.sent, m.boxCores, m.encodeCores, m.testCores)
	}
	report := func(what string, value func([3]viewedLoad) float64) float64 {
		mean, standardError := over(value)
		t.Logf("%-58s %5.1f%% ± %.1f", what, 100*mean, 100*standardError)
		return mean
	}
	idle := means[none]
	fall := func(l [3]viewedLoad) float64 { return (l[none].results - l[ten].results) / idle.results }
	encoding := func(l [3]viewedLoad) float64 { return l[ten].encodeCores / idle.boxCores }
	// Real viewers run on other machines.
	own := func(l [3]viewedLoad) float64 { return (l[ten].testCores - l[none].testCores) / idle.boxCores }
	report("one viewer lowers the rate by", func(l [3]viewedLoad) float64 { return (l[none].results - l[one].results) / idle.results })
	report("ten, of which one is stalled, lower it by", fall)
	report("  the encoding's share of the box's CPU", encoding)
	report("  the viewers' own CPU, in this test's process", own)
	report("  beyond the encoding", func(l [3]viewedLoad) float64 { return fall(l) - encoding(l) })
	beyond := report("  beyond the encoding and the viewers' own CPU", func(l [3]viewedLoad) float64 { return fall(l) - encoding(l) - own(l) })
	switch {
	case idle.shed < idle.results/10 || idle.boxCores+idle.testCores < 0.85*float64(runtime.NumCPU()):
		t.Error("the box was not saturated, or did not have the machine to itself, so these figures show nothing")
	case idle.encoded != 0 || means[ten].encoded > 1.2*means[one].encoded || means[ten].sent <= 8*means[ten].encoded:
		t.Error("want no encoding without viewers, no more for ten than for one, and each picture sent to nine")
	case beyond >= viewersMayCost:
		t.Errorf("ten viewers cost %.1f%% beyond the encoding, and may cost %v%%", 100*beyond, 100*viewersMayCost)
	}
}
