// Package control takes commands from a shell on the box, over a Unix socket in state_dir.
// Whoever may write to the socket may command: that is the user who runs Gantry, and root.
package control

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	socketFile = "control.sock"
	// longestPath is what fits the 108 bytes of a socket's address, with the zero that ends it.
	longestPath = 107
	// version is that of the exchange: one JSON request, and one JSON reply.
	version    = 1
	maxMessage = 16 << 10
	// patience bounds an exchange, which includes a write to the store.
	patience = 10 * time.Second
)

type request struct {
	Version int    `json:"version"`
	Command string `json:"command"`
	Camera  string `json:"camera"`
	Line    string `json:"line,omitempty"`
}

type reply struct {
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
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
