package e2e

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"gantry/appliance/internal/simulate"
	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

type cameraFault string

const (
	noFault     cameraFault = ""
	faultStall  cameraFault = "stall"  // connections stay open and silent
	faultDrop   cameraFault = "drop"   // connections are closed, new ones too
	faultJunk   cameraFault = "junk"   // every byte is noise
	faultDamage cameraFault = "damage" // a byte here and there is noise
	faultResize cameraFault = "resize" // the size changes twice a second, within one connection

	// handshakeBytes are spared from damage, which might otherwise alter an address in them.
	handshakeBytes = 4096
	walkerWidth    = 320
)

var cameraFaults = []cameraFault{faultStall, faultDrop, faultJunk, faultDamage, faultResize}

func (f cameraFault) blinds() bool { return f == faultStall || f == faultDrop || f == faultJunk }

// footage is where one kind of camera is simulated: at one size, and at changing ones.
type footage struct {
	kind             string
	steady, resizing *url.URL
}

func playFootage(t *testing.T) []footage {
	clip := walker(t, 2)
	play := func(video, rtsp, http string) *url.URL {
		playing := must(simulate.Start(t.Context(), simulate.Config{Video: video, RTSP: rtsp, HTTP: http, FPS: 10}))(t)
		t.Cleanup(playing.Close)
		return must(url.Parse(playing.RTSPURL + playing.MJPEGURL))(t)
	}
	resizing := func(format string, codec ...string) string {
		var film []byte
		for _, size := range []string{"480x272", "256x144"} {
			args := append([]string{"-nostdin", "-i", clip, "-frames:v", "5", "-s", size}, codec...)
			film = append(film, must(exec.Command(testenv.Program(t, "ffmpeg"), append(args, "-f", format, "-")...).Output())(t)...)
		}
		path := filepath.Join(t.TempDir(), "sizes."+format)
		check(t, os.WriteFile(path, film, 0o600))
		return path
	}
	return []footage{
		{"rtsp", play(clip, "", simulate.Off), play(resizing("h264", "-c:v", "libx264", "-bf", "0"), "", simulate.Off)},
		{"mjpeg", play(clip, simulate.Off, ""), play(resizing("mjpeg", "-pix_fmt", "yuvj420p"), simulate.Off, "")},
	}
}

// faultyLink is one camera: a relay in front of a simulator, which spoils what that sends.
type faultyLink struct {
	footage
	name, url string

	mu     sync.Mutex
	fault  cameraFault
	since  time.Time
	spoilt int // bytes, under this fault
	noise  *rand.Rand
	// connected ends with cut, and closes the connections made so far.
	connected context.Context
	cut       context.CancelFunc
}

func newFaultyLink(t *testing.T, name string, source footage, seed uint64) *faultyLink {
	listener := must(net.Listen("tcp", testbroker.Host()+":0"))(t)
	address := *source.steady
	address.Host = listener.Addr().String()
	l := &faultyLink{footage: source, name: name, url: address.String(), noise: rand.New(rand.NewPCG(seed, 0))}
	l.connected, l.cut = context.WithCancel(context.Background())
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			carrying.Go(func() { l.carry(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		l.set(faultDrop)
		carrying.Wait()
	})
	return l
}

// set returns the number of bytes that the fault before it spoilt.
func (l *faultyLink) set(fault cameraFault) (spoilt int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if fault == faultDrop || fault == faultResize || l.fault == faultResize {
		l.cut()
		l.connected, l.cut = context.WithCancel(context.Background())
	}
	spoilt, l.spoilt, l.fault, l.since = l.spoilt, 0, fault, time.Now()
	return spoilt
}

func (l *faultyLink) present() (cameraFault, time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fault, l.since
}

func (l *faultyLink) carry(client net.Conn) {
	defer client.Close()
	l.mu.Lock()
	fault, connected, source := l.fault, l.connected, l.steady
	l.mu.Unlock()
	switch fault {
	case faultDrop:
		return
	case faultResize:
		source = l.resizing
	}
	server, err := net.Dial("tcp", source.Host)
	if err != nil {
		return
	}
	hangUp := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(connected, hangUp)()
	var requests sync.WaitGroup
	defer requests.Wait()
	defer hangUp()
	requests.Go(func() {
		_, _ = io.Copy(server, client) // either side may hang up
		hangUp()
	})
	buffer := make([]byte, 32<<10)
	for carried := 0; ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if _, err := client.Write(l.spoil(buffer[:n], carried)); err != nil {
			return
		}
		carried += n
	}
}

func (l *faultyLink) spoil(data []byte, carried int) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.fault == faultStall:
		l.spoilt += len(data)
		return nil
	case l.fault == faultJunk:
		for i := range data {
			data[i] = byte(l.noise.Uint32())
		}
		l.spoilt += len(data)
	case l.fault == faultDamage && carried > handshakeBytes && len(data) > 0:
		data[l.noise.IntN(len(data))] ^= byte(1 + l.noise.IntN(255))
		l.spoilt++
	}
	return data
}
