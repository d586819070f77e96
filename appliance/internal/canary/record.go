package canary

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gantry/appliance/internal/spool"
	"gantry/internal/textfile"
)

// The states of a version. A hold file has any but Promoted, for a promotion removes it.
const (
	Held       = "held"
	Loading    = "loading"
	Running    = "running"
	RolledBack = "rolled_back"
	Promoted   = "promoted"
)

// The causes of a rollback.
const (
	causeCommand     = "command"
	causeErrors      = "errors"
	causeLatency     = "latency"
	causeHang        = "hang"
	causeLoad        = "load"
	causeInterrupted = "interrupted"
)

const (
	recordFormat   = 1
	maxRecordBytes = 64 << 10
	longestReason  = 2000
)

// Outcome is a version's state, since when it has had it, and why.
type Outcome struct {
	State  string    `json:"state"`
	Time   time.Time `json:"time,omitzero"`
	Cause  string    `json:"cause,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

func outcome(state, cause, format string, args ...any) Outcome {
	return Outcome{state, time.Now().UTC().Truncate(time.Second), cause, fmt.Sprintf("%.*s", longestReason, fmt.Sprintf(format, args...))}
}

// record is what a hold file says.
type record struct {
	Format int `json:"format"`
	Outcome
}

// readRecord is for a version that has no trial in this process. Whatever the file says, the version is held back.
func readRecord(file string) Outcome {
	if info, err := os.Stat(file); err == nil && info.Size() == 0 { // made by hand
		return Outcome{State: Held}
	}
	var r record
	text, err := textfile.ReadLoosely(file, maxRecordBytes)
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	switch {
	case err != nil:
	case r.Format != recordFormat:
		err = fmt.Errorf("its format is %d, not %d", r.Format, recordFormat)
	case r.State == Loading || r.State == Running:
		return Outcome{RolledBack, r.Time, causeInterrupted, "the trial has no recorded end: Gantry failed or was killed, or this is a copy"}
	case r.State == Held || r.State == RolledBack:
		return r.Outcome
	default:
		err = fmt.Errorf("it has the unknown state %.40q", r.State)
	}
	return Outcome{State: RolledBack, Cause: causeInterrupted, Reason: fmt.Sprintf("%s cannot be read: %v", file, err)}
}

// writeRecord replaces a hold file in one step, so that a crash leaves the old one or the new one. It never makes one,
// which would take a version that has since been freed out of service.
func writeRecord(file string, o Outcome) error {
	if _, err := os.Lstat(file); err != nil {
		return err
	}
	text, err := json.Marshal(record{recordFormat, o})
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(file), ".canary-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(append(text, '\n'))
	_ = draft.Chmod(0o644) // some shares take their permissions from the mount
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), file); err != nil {
		return err
	}
	spool.SyncFolder(filepath.Dir(file))
	return nil
}
