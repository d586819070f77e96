package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// answerDescriptor is the child's pipe for its findings. Native libraries print to stdout.
	answerDescriptor = 3
	// grace is how long a child gets to die. One that is stuck in the kernel's driver never does.
	grace      = 2 * time.Second
	stderrKept = 8 << 10 // bytes
)

var errHung = errors.New("no answer")

// askChild runs one probe in a process of its own, which a driver may hang or crash.
func askChild(ctx context.Context, command []string, q question, limit time.Duration) (findings, error) {
	argument, err := json.Marshal(q)
	if err != nil {
		return findings{}, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return findings{}, err
	}
	defer reader.Close()
	var stderr head
	cmd := exec.Command(command[0], append(slices.Clone(command[1:]), string(argument))...)
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{writer}, &stderr, grace/2
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err = cmd.Start()
	_ = writer.Close() // the child has its own
	if err != nil {
		return findings{}, fmt.Errorf("start a check: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	_ = reader.SetReadDeadline(time.Now().Add(limit)) // a pipe always takes one
	defer context.AfterFunc(ctx, func() { _ = reader.SetReadDeadline(time.Now()) })()
	var found findings
	err = json.NewDecoder(reader).Decode(&found)
	_ = cmd.Process.Kill() // even after an answer, as a library may hang on its way out
	var exit error
	select {
	case exit = <-ended:
	case <-time.After(grace):
	}
	switch {
	case err == nil:
		return found, nil
	case ctx.Err() != nil:
		return findings{}, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return findings{}, fmt.Errorf("%w within %v", errHung, limit)
	}
	return findings{}, fmt.Errorf("the check crashed (%s)", stderr.cause(exit))
}

// head keeps the start of a child's stderr.
type head struct {
	mu   sync.Mutex
	text []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), stderrKept-len(h.text))]...)
	return len(p), nil
}

// cause is the first line, which is the last word of a library that exits, or the start of Go's account of a crash.
func (h *head) cause(exit error) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if line, _, _ := strings.Cut(strings.TrimSpace(string(h.text)), "\n"); line != "" {
		return line
	}
	if exit == nil {
		return "it ended with no answer"
	}
	return exit.Error()
}

// Answer is the child's side: it runs the probe that the argument names.
func Answer(ctx context.Context, argument string) error {
	var q question
	if err := json.Unmarshal([]byte(argument), &q); err != nil {
		return fmt.Errorf("--probe is for gantry's own use: %w", err)
	}
	syscall.CloseOnExec(answerDescriptor) // or a helper that the driver starts would hold the pipe open
	found, err := probe(ctx, q)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.NewFile(answerDescriptor, "answer")).Encode(found)
}
