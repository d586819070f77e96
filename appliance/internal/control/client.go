package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/overview"
)

// ErrNotRunning means that nothing listens on the socket.
var ErrNotRunning = errors.New("no gantry takes commands")

// ErrForbidden means that the socket is out of this user's reach.
var ErrForbidden = errors.New("this user may not command the gantry")

// Send has the Gantry that runs in stateDir do the command, and returns once that is stored.
func Send(ctx context.Context, stateDir string, command feed.Command) error {
	_, err := ask(ctx, stateDir, request{Command: command.Name, Camera: command.Camera, Line: command.Line}, patience, io.Discard)
	return err
}

// Status describes the Gantry that runs in stateDir.
func Status(ctx context.Context, stateDir string) (report overview.Report, err error) {
	answer, err := ask(ctx, stateDir, request{Command: statusRequest}, patience, io.Discard)
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(answer.Status, &report); err != nil {
		return report, fmt.Errorf("cannot read the status (%w); restart gantry if it has been upgraded", err)
	}
	return report, nil
}

// Reload returns what changed. It waits for as long as models take to load, and if ctx ends first the reload goes on.
func Reload(ctx context.Context, stateDir string) (changes []string, err error) {
	answer, err := ask(ctx, stateDir, request{Command: reloadRequest}, 0, io.Discard)
	return answer.Changes, err
}

// Snapshot writes a consistent copy of the store. After an error, what was written is of no use.
func Snapshot(ctx context.Context, stateDir string, to io.Writer) error {
	_, err := ask(ctx, stateDir, request{Command: snapshotRequest}, snapshotPatience, to)
	return err
}

func connect(ctx context.Context, stateDir string) (net.Conn, error) {
	server, err := atSocket(stateDir, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w in state_dir %s; start it with this config, or see its log if it runs", ErrNotRunning, stateDir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w in state_dir %s; use sudo, or the user that it runs as", ErrForbidden, stateDir)
	}
	return server, err
}

// ask returns the last reply. It waits that long for each, or for ever if wait is 0.
func ask(ctx context.Context, stateDir string, r request, wait time.Duration, data io.Writer) (reply, error) {
	server, err := connect(ctx, stateDir)
	if err != nil {
		return reply{}, err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	r.Version = version
	err = json.NewEncoder(server).Encode(r)
	limited := &io.LimitedReader{R: server}
	for replies := json.NewDecoder(limited); err == nil; {
		if limited.N = maxReply; wait > 0 {
			_ = server.SetDeadline(time.Now().Add(wait)) // fails only if closed, which the read reports
		}
		var answer reply
		switch err = replies.Decode(&answer); {
		case err != nil:
		case answer.Done:
			return answer, nil
		case answer.Data == nil:
			return answer, errors.New(answer.Error)
		default:
			if _, err := data.Write(answer.Data); err != nil {
				return reply{}, err
			}
		}
	}
	if ctx.Err() != nil {
		return reply{}, ctx.Err()
	}
	return reply{}, fmt.Errorf("gantry gave no answer (%w); its log says what happened", err)
}
