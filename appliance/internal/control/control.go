// Package control serves a shell on the box, over a Unix socket in state_dir: commands, the status, reloads and copies
// of the store. Whoever may write to the socket may do all that: the user who runs Gantry, and root.
package control

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	socketFile = "control.sock"
	// longestPath is what fits the 108 bytes of a socket's address, with the zero that ends it.
	longestPath = 107
	// version is that of the exchange: one JSON request, any number of replies with Data, and one without.
	version    = 1
	maxMessage = 16 << 10
	// maxReply holds the status of thousands of cameras.
	maxReply  = 64 << 20
	chunkSize = 192 << 10
	// patience bounds the wait for one message, which includes a write to the store.
	patience = 10 * time.Second
	// snapshotPatience lets a slow disk copy the store before the first chunk.
	snapshotPatience = 5 * time.Minute
)

// The requests, other than the feed's commands.
const (
	statusRequest   = "status"
	reloadRequest   = "reload"
	snapshotRequest = "snapshot"
	canaryCommand   = "canary"
)

type request struct {
	Version int    `json:"version"`
	Command string `json:"command"`
	Camera  string `json:"camera"`
	Line    string `json:"line,omitempty"`

	Canary *canaryRequest `json:"canary,omitempty"`
}

type reply struct {
	Done    bool            `json:"done"`
	Error   string          `json:"error,omitempty"`
	Status  json.RawMessage `json:"status,omitempty"`
	Changes []string        `json:"changes,omitempty"`
	Data    []byte          `json:"data,omitempty"`
}

// atSocket calls use with an address for the socket. One that is too long is reached through its open folder.
func atSocket[T any](stateDir string, use func(address string) (T, error)) (result T, err error) {
	address, err := filepath.Abs(filepath.Join(stateDir, socketFile))
	if err != nil {
		return result, err
	}
	if len(address) > longestPath {
		folder, err := os.Open(stateDir)
		if err != nil {
			return result, err
		}
		defer folder.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketFile)
	}
	return use(address)
}
