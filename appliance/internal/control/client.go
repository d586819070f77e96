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
)

// Send has the Gantry that runs in stateDir do the command, and returns once that is stored.
func Send(ctx context.Context, stateDir string, command feed.Command) error {
	server, err := atSocket(stateDir, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no gantry takes commands in state_dir %s; start it with this config, or see its log if it runs", stateDir)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not command the gantry in state_dir %s; use sudo, or the user that it runs as", stateDir)
	case err != nil:
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	answer, err := exchange(server, request{Version: version, Command: command.Name, Camera: command.Camera, Line: command.Line})
	switch {
	case ctx.Err() != nil && err != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("gantry gave no answer (%w); its log says whether the command was done", err)
	case !answer.Done:
		return errors.New(answer.Error)
	}
	return nil
}

func exchange(server net.Conn, r request) (answer reply, err error) {
	if err := server.SetDeadline(time.Now().Add(patience)); err != nil {
		return answer, err
	}
	if err := json.NewEncoder(server).Encode(r); err != nil {
		return answer, err
	}
	err = json.NewDecoder(io.LimitReader(server, 4*maxMessage)).Decode(&answer) // an error may quote the request
	return answer, err
}
