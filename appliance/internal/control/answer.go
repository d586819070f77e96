package control

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"gantry/appliance/internal/feed"
)

func (s *Server) serve(ctx context.Context, client *net.UnixConn) {
	defer client.Close()
	if client.SetDeadline(time.Now().Add(patience)) != nil {
		return
	}
	// A stop ends the wait for a request, and lets a command that has begun be answered.
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	var answer reply
	r, err := readRequest(client)
	if err == nil {
		answer, err = s.obey(ctx, client, r)
	} else {
		s.feed.RefusedCommand()
	}
	if answer.Done = err == nil; err != nil {
		answer.Error = err.Error()
	}
	_ = send(client, answer) // a client that has left needs none
}

func send(client net.Conn, answer reply) error {
	if err := client.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	return json.NewEncoder(client).Encode(answer)
}

func readRequest(client io.Reader) (r request, err error) {
	if err := json.NewDecoder(io.LimitReader(client, maxMessage)).Decode(&r); err != nil {
		return r, fmt.Errorf("the request is not a JSON object of at most %d bytes", maxMessage)
	}
	if r.Version != version {
		return r, errors.New("the running gantry is of another version than this one; restart it")
	}
	return r, nil
}

func (s *Server) obey(ctx context.Context, client *net.UnixConn, r request) (answer reply, err error) {
	if r.Command == statusRequest {
		answer.Status, err = json.Marshal(s.service.Overview())
		return answer, err
	}
	by := "uid " + peerUID(client)
	switch r.Command {
	case reloadRequest:
		answer.Changes, err = s.service.Reload(ctx, by)
		return answer, err // the service logs each reload, whoever asks
	case canaryCommand:
		answer.Status, err = s.obeyCanary(ctx, r.Canary, by)
		return answer, err
	case snapshotRequest:
		err = s.snapshot(ctx, client)
	default:
		err = s.feed.Do(feed.Command{Name: r.Command, Camera: r.Camera, Line: r.Line, By: "local", Who: by})
		if errors.Is(err, feed.ErrBadCommand) {
			s.feed.RefusedCommand()
		}
	}
	s.logAct(r, by, err)
	return answer, err
}

func (s *Server) logAct(r request, by string, err error) {
	log, outcome := s.log.With("by", by, "act", fmt.Sprintf("%.64s", r.Command)), "done"
	if r.Camera != "" {
		log = log.With("camera", fmt.Sprintf("%.128s", r.Camera))
	}
	if err != nil {
		outcome = "failed"
	}
	log.Info("administrative act", "outcome", outcome)
}

// peerUID is the kernel's word for who connected.
func peerUID(client *net.UnixConn) string {
	uid := "unknown"
	if socket, err := client.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) {
			if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
				uid = strconv.FormatUint(uint64(peer.Uid), 10)
			}
		})
	}
	return uid
}

func (s *Server) snapshot(ctx context.Context, client net.Conn) error {
	// A client that has stopped reading must not hold up a stop.
	defer context.AfterFunc(ctx, func() { client.Close() })()
	chunks := bufio.NewWriterSize(chunkWriter{client}, chunkSize)
	if err := s.feed.Snapshot(chunks); err != nil {
		return err
	}
	return chunks.Flush()
}

// chunkWriter sends bytes as replies, so that the client can tell a whole copy from one cut short.
type chunkWriter struct{ client net.Conn }

func (w chunkWriter) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := send(w.client, reply{Data: chunk}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
