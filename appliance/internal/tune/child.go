package tune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// request is one message to a worker. With no Point it asks for the model's facts.
type request struct {
	Job   Job
	Point *Point
	// Network is the model that Config, in JSON, is for.
	Network, Config string
}

type answer struct {
	Facts   facts
	Outcome Outcome
	// Error means that no trial can succeed.
	Error string
}

// child is a worker process. Trials run there so that one which exhausts the memory, or loses the card, ends only that.
type child struct {
	command  *exec.Cmd
	requests io.WriteCloser
	answers  *os.File
	said     firstWords
}

// firstWords keeps the start of a process's output, where a crash names its cause.
type firstWords []byte

func (w *firstWords) Write(text []byte) (int, error) {
	const most = 400
	*w = append(*w, text[:min(len(text), most-len(*w))]...)
	return len(text), nil
}

// startChild sends the worker's output to debug too.
func startChild(words []string, debug io.Writer) (*child, error) {
	c := &child{command: exec.Command(words[0], words[1:]...)}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c.answers, c.command.ExtraFiles = answers, []*os.File{theirs}
	c.command.Stderr, c.command.WaitDelay = io.MultiWriter(&c.said, debug), time.Second
	c.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the parent to act on
	if c.requests, err = c.command.StdinPipe(); err == nil {
		err = c.command.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a process for the trials: %w", err), answers.Close())
	}
	return c, nil
}

// ask stops a worker that gives no answer, and makes that the Outcome.
func (c *child) ask(ctx context.Context, r request) (a answer, err error) {
	defer context.AfterFunc(ctx, func() { _ = c.answers.SetReadDeadline(time.Now()) })()
	if err = json.NewEncoder(c.requests).Encode(r); err == nil {
		err = json.NewDecoder(c.answers).Decode(&a)
	}
	switch {
	case ctx.Err() != nil:
		return a, ctx.Err()
	case a.Error != "":
		return a, errors.New(a.Error)
	case err == nil:
		return a, nil
	}
	c.stop()
	state := c.command.ProcessState
	a.Outcome = failure(failed, fmt.Errorf("the trial's process ended (%v): %s", state, firstLine(string(c.said))))
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
		a.Outcome = Outcome{Failure: outOfMemory, Error: "the trial's process was killed, as the kernel does when memory runs out"}
	}
	return a, nil
}

// stop may be called again. The worker ends when its input does, as it also does if this process is killed.
func (c *child) stop() {
	if c == nil || c.command.ProcessState != nil {
		return
	}
	_ = c.requests.Close()
	hung := time.AfterFunc(2*closingLimit, func() { _ = c.command.Process.Kill() })
	defer hung.Stop()
	_ = c.command.Wait() // ask reads how it ended
	_ = c.answers.Close()
}

// lab runs each trial in a worker whose memory holds nothing of an earlier one that would count.
type lab struct {
	job    Job
	words  []string
	debug  io.Writer
	facts  facts
	config string // the network's, as the user wrote it

	child *child
	last  Point
}

func (l *lab) ask(ctx context.Context, r request) (a answer, err error) {
	if l.child == nil {
		if l.child, err = startChild(l.words, l.debug); err != nil {
			return a, err
		}
	}
	r.Job = l.job
	return l.child.ask(ctx, r)
}

func (l *lab) close() {
	l.child.stop()
	l.child = nil
}

func (l *lab) measure(ctx context.Context, p Point) (Outcome, error) {
	config, err := l.configJSON(p.Setting)
	if err != nil {
		return Outcome{}, err
	}
	reloads := p.Batch != l.last.Batch || p.Instances != l.last.Instances
	if l.last = p; l.facts.Memory == residentMemory || l.facts.Memory == cardMemory && reloads {
		l.close()
	}
	for {
		alone := l.child == nil
		a, err := l.ask(ctx, request{Point: &p, Network: l.facts.Network, Config: config})
		if err != nil || a.Outcome.Failure == "" {
			return a.Outcome, err
		}
		if l.close(); alone || a.Outcome.Failure == failed { // else it may have lacked what earlier trials held
			return a.Outcome, nil
		}
	}
}
