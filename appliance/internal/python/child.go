package python

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// lastWords is how long the pipes of a process that has ended are read, as one of its own children may keep them open.
	lastWords     = 500 * time.Millisecond
	maxStackBytes = 64 << 10
	// keeperScript ends its process group once Gantry's end of its input closes, as it does however Gantry ends.
	// The kernel's parent-death signal would reach the interpreter, but not the processes that a model starts.
	keeperScript = "trap '' HUP INT TERM; read _; kill -s KILL 0"
)

// child is an interpreter in a process group of its own, which the terminal's signals do not reach.
type child struct {
	socket  net.Conn
	process *os.Process
	output  *outputLog

	// exited is closed when the whole group is gone. Only then are state and stacks set.
	exited chan struct{}
	state  *os.ProcessState
	stacks string
}

func startChild(env *environment, log *slog.Logger) (*child, error) {
	c := &child{output: &outputLog{log: log}, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(c.exited)
		// The parent-death signal follows the thread that forked, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := c.run(env, func() { started <- nil }); err != nil {
			started <- err
		}
	}()
	if err := <-started; err != nil {
		<-c.exited
		return nil, err
	}
	return c, nil
}

// run returns an error only if it has not called started.
func (c *child) run(env *environment, started func()) error {
	keeper := exec.Command("/bin/sh", "-c", keeperScript, "gantry-python-keeper")
	keeper.Env, keeper.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := keeper.StdinPipe(); err != nil { // Wait closes it
		return err
	}
	if err := keeper.Start(); err != nil {
		return fmt.Errorf("start the shell that ends a model's processes: %w", err)
	}
	endGroup := sync.OnceFunc(func() {
		_ = syscall.Kill(-keeper.Process.Pid, syscall.SIGKILL) // the id is still ours, as the keeper is not yet reaped
		_ = keeper.Wait()
	})
	defer endGroup()

	stacks, stacksEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stacks.Close()
	command := exec.Command(env.interpreter, "-u", "-c", bootSource)
	command.Env, command.Stdout, command.Stderr, command.WaitDelay = env.variables, c.output, c.output, lastWords
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: keeper.Process.Pid, Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(c.start(command, stacksEnd), stacksEnd.Close()); err != nil {
		return err
	}
	started()

	var reading sync.WaitGroup
	reading.Go(func() {
		text, _ := io.ReadAll(io.LimitReader(stacks, maxStackBytes)) // what came before an error is still of use
		c.stacks = modelStacks(string(text))
		_, _ = io.Copy(io.Discard, stacks)
	})
	_ = command.Wait() // the state has all that matters
	c.state = command.ProcessState
	endGroup()
	c.output.flush()
	_ = stacks.SetReadDeadline(time.Now().Add(lastWords))
	_ = c.socket.SetDeadline(time.Now().Add(lastWords))
	reading.Wait()
	return nil
}

// start gives the child the socket as its file 3, and the pipe for stacks as 4.
func (c *child) start(command *exec.Cmd, stacks *os.File) error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "python"), os.NewFile(uintptr(pair[1]), "gantry")
	defer ours.Close()
	defer theirs.Close()
	if c.socket, err = net.FileConn(ours); err != nil {
		return err
	}
	command.ExtraFiles = []*os.File{theirs, stacks}
	if err := command.Start(); err != nil {
		return errors.Join(fmt.Errorf("start the interpreter: %w", err), c.socket.Close())
	}
	c.process = command.Process
	return nil
}

// end gives the process some time to exit by itself, and returns when it is gone.
func (c *child) end(grace time.Duration) {
	select {
	case <-c.exited:
	case <-time.After(grace):
		_ = c.process.Kill() // it may just have exited
		<-c.exited
	}
}

// endWithStacks has the process say where each thread is, and die.
func (c *child) endWithStacks() {
	_ = c.process.Signal(syscall.SIGUSR2)
	c.end(2 * time.Second)
}
