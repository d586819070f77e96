//go:build peers

package peers

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

const patience = 3 * time.Minute

// Triton waits for open connections when it stops.
var httpClient = http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}

// server is a running Gantry or Triton, which does not outlive its test.
type server struct {
	name                string
	http, grpc, metrics string // host:port
}

func cached(parts ...string) string {
	return filepath.Join(testenv.Root(), ".cache", filepath.Join(parts...))
}

func gantryProgram(t *testing.T) string {
	return testenv.Program(t, cmp.Or(os.Getenv("GANTRY_TEST_BINARY"), filepath.Join(testenv.Root(), "bin", "gantry")))
}

func startGantry(t *testing.T, models []model, flags ...string) *server {
	return start(t, "Gantry", exec.Command(gantryProgram(t), "serve", "--allow-client-shm=true"), onnxRepository(t, models), flags)
}

func startTriton(t *testing.T, models []model, flags ...string) *server {
	return start(t, "Triton", tritonCommand(t), pythonRepository(t, models), flags)
}

func tritonCommand(t *testing.T) *exec.Cmd {
	home := cached("triton", "lib", "python3.11", "site-packages", "pytriton", "tritonserver")
	command := exec.Command(testenv.Program(t, filepath.Join(home, "bin", "tritonserver")),
		"--backend-directory", filepath.Join(home, "backends"), "--allow-gpu-metrics=false", "--exit-timeout-secs=2",
		// Each model's default is 64 MiB, which is all of a container's /dev/shm.
		"--backend-config=python,shm-default-byte-size=1048576")
	// The models find numpy only if its environment leads PATH.
	command.Env = append(os.Environ(), "PATH="+cached("triton", "bin")+":"+os.Getenv("PATH"))
	return command
}

func start(t *testing.T, name string, command *exec.Cmd, repository string, flags []string) *server {
	t.Helper()
	ports := freePorts(t, 3)
	s := &server{name, "127.0.0.1:" + ports[0], "127.0.0.1:" + ports[1], "127.0.0.1:" + ports[2]}
	command.Args = append(command.Args, "--model-repository", repository)
	for i, listener := range []string{"http", "grpc", "metrics"} {
		command.Args = append(command.Args, "--"+listener+"-address=127.0.0.1", "--"+listener+"-port", ports[i])
	}
	command.Args = append(command.Args, flags...)
	var log testbroker.Log
	command.Stdout, command.Stderr = &log, &log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.WaitDelay = 5 * time.Second
	check(t, command.Start())
	ended := make(chan struct{})
	go func() {
		_ = command.Wait() // the tests notice an early end
		close(ended)
	}()
	t.Cleanup(func() {
		// A killed Triton would leave its models' shared memory behind.
		_ = command.Process.Signal(syscall.SIGTERM)
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Errorf("%s did not stop", name)
			_ = command.Process.Kill()
			<-ended
		}
		if t.Failed() {
			text := log.String()
			t.Logf("%s's log ends:\n%s", name, text[max(0, len(text)-3000):])
		}
	})
	for deadline := time.After(patience); !s.ready(); {
		select {
		case <-ended:
			t.Fatalf("%s ended early", name)
		case <-deadline:
			t.Fatalf("%s did not become ready", name)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return s
}

func (s *server) ready() bool {
	response, err := httpClient.Get("http://" + s.http + "/v2/health/ready")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func freePorts(t *testing.T, count int) []string {
	ports := make([]string, count)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		ports[i] = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// run runs a client to its end, with more variables in its environment, and returns what it printed.
func run(t *testing.T, environment []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, testenv.Program(t, program), args...)
	command.Env = append(append(os.Environ(), "no_proxy=127.0.0.1"), environment...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", filepath.Base(program), args, err, output)
	}
	return string(output)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
