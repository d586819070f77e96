package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
	"gantry/internal/testenv"
)

var (
	binary = os.Getenv("GANTRY_TEST_BINARY")
	engine = cmp.Or(os.Getenv("GANTRY_TEST_ENGINE"), "cpu")
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	defer testbrowser.Close()
	if binary == "" {
		dir, err := os.MkdirTemp("", "gantry-e2e-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "gantry")
		build(binary)
	}
	m.Run()
}

// build gives the program the race detector if the tests have it.
func build(path string) {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	command := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, "gantry/appliance/cmd/gantry")
	if output, err := command.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("go build: %v\n%s", err, output))
	}
}

// process is one run of the program, which does not outlive its test.
type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr testbroker.Log
	ended          chan struct{}
}

func prepare(t *testing.T, args ...string) *process {
	p := &process{t: t, command: exec.Command(binary, args...), ended: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	p.command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.command.Start(); err != nil {
		p.t.Fatal(err)
	}
	go func() {
		_ = p.command.Wait() // wait gives the exit code
		close(p.ended)
	}()
	p.t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.stderr.String(), "DATA RACE") {
			p.t.Error("the program has a data race")
		}
		if p.t.Failed() {
			p.t.Logf("%v wrote:\n%s", p.command.Args[1:], &p.stderr)
		}
	})
	return p
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have ended already
	<-p.ended
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * testbroker.Patience):
		p.t.Fatalf("%v did not end", p.command.Args)
	}
	return p.command.ProcessState.ExitCode()
}

// await waits for text in one of the process's outputs, and fails as soon as the process ends without it.
func (p *process) await(output *testbroker.Log, text string) {
	p.t.Helper()
	testbroker.Eventually(p.t, text, func() bool {
		select {
		case <-p.ended:
			p.t.Fatalf("%v ended early", p.command.Args)
		default:
		}
		return strings.Contains(output.String(), text)
	})
}

// succeed runs a command to its end and returns its results.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	p := prepare(t, args...).start()
	if code := p.wait(); code != 0 {
		t.Fatalf("%v: exit code %d", args, code)
	}
	return p.stdout.String()
}

func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return result
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
