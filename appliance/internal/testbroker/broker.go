// Package testbroker runs a real Mosquitto on loopback for tests, and listens to it.
package testbroker

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gantry/internal/testenv"
)

// Patience bounds every wait. It is long because it only ends tests that have failed.
const Patience = 90 * time.Second

// Options says what a broker demands of its clients, and what it keeps.
type Options struct {
	Username, Password string
	// Certificates turn on TLS, and ClientCertificate makes the broker ask for one.
	Certificates      *Certificates
	ClientCertificate bool
	// Persistent keeps sessions, queues and retained messages through Stop and Restart.
	Persistent bool
}

// Broker is a Mosquitto with unlimited queues.
type Broker struct {
	// Address applies the Options. Subscribe uses a second, open listener.
	Address string

	t          testing.TB
	open, dir  string
	process    *exec.Cmd
	processEnd chan struct{}
}

// Start runs a broker until the test ends.
func Start(t testing.TB, options Options) *Broker {
	t.Helper()
	b := &Broker{t: t, Address: FreeAddress(t), open: FreeAddress(t), dir: t.TempDir()}
	account, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	// Without "user", a broker started by root changes to an account that cannot read the test's files.
	lines := []string{"user " + account.Username, "per_listener_settings true", "max_queued_messages 0",
		"set_tcp_nodelay true", listener(b.open), "allow_anonymous true", listener(b.Address)}
	if options.Username == "" {
		lines = append(lines, "allow_anonymous true")
	} else {
		passwords := filepath.Join(b.dir, "passwords")
		command := exec.Command(testenv.Program(t, "mosquitto_passwd"), "-b", "-c", passwords, options.Username, options.Password)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("mosquitto_passwd: %v: %s", err, output)
		}
		lines = append(lines, "password_file "+passwords)
	}
	if options.Persistent {
		lines = append(lines, "persistence true", "persistence_location "+b.dir+"/")
	}
	if c := options.Certificates; c != nil {
		lines = append(lines, "cafile "+c.CA, "certfile "+c.Cert, "keyfile "+c.Key,
			fmt.Sprint("require_certificate ", options.ClientCertificate))
	}
	if err := os.WriteFile(filepath.Join(b.dir, "conf"), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Kill)
	b.Restart()
	return b
}

func listener(address string) string {
	host, port, _ := strings.Cut(address, ":")
	return "listener " + port + " " + host
}

// FreeAddress returns a loopback address for a server that cannot pick its own port, or must come back on the same one.
// Outgoing connections start from 127.0.0.1, so another loopback address keeps them from taking the port meanwhile.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for {
		socket, err := net.Listen("tcp", Host()+":0")
		if err != nil {
			t.Fatal(err)
		}
		socket.Close()
		if _, taken := handedOut.LoadOrStore(socket.Addr().String(), true); !taken {
			return socket.Addr().String()
		}
	}
}

// handedOut holds what FreeAddress has returned. The kernel takes a port for free until its server is listening.
var handedOut sync.Map

// Host is this test process's own loopback address.
func Host() string {
	id := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d", 1+id>>16&0x7f, id>>8&0xff, id&0xff)
}

// Restart kills the broker if it runs, and starts it again.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Kill()
	var output strings.Builder
	process := exec.Command(testenv.Program(b.t, "mosquitto"), "-c", filepath.Join(b.dir, "conf"))
	process.Stdout, process.Stderr = &output, &output
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		b.t.Fatal(err)
	}
	ended := make(chan struct{})
	b.process, b.processEnd = process, ended
	go func() {
		_ = process.Wait() // a failure to start is reported below
		close(ended)
	}()
	Eventually(b.t, "Mosquitto to listen", func() bool {
		select {
		case <-ended:
			b.t.Fatalf("Mosquitto ended: %s", output.String())
		default:
		}
		socket, err := net.Dial("tcp", b.Address)
		if err == nil {
			socket.Close()
		}
		return err == nil
	})
}

// Kill ends the broker at once.
func (b *Broker) Kill() {
	if b.process != nil {
		_ = b.process.Process.Kill() // it may have ended already
		<-b.processEnd
		b.process = nil
	}
}

// Stop ends the broker cleanly, which is when a persistent one saves what it holds.
func (b *Broker) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
	select {
	case <-b.processEnd:
		b.process = nil
	case <-time.After(Patience):
		b.t.Fatal("Mosquitto did not stop")
	}
}

// Signal sends a signal, such as SIGSTOP for a broker that stalls with its sockets open.
func (b *Broker) Signal(signal os.Signal) {
	b.t.Helper()
	if err := b.process.Process.Signal(signal); err != nil {
		b.t.Fatal(err)
	}
}

// Eventually polls until the condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
