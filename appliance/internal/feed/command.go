package feed

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The commands.
const (
	ResetTotals = "reset_totals"
	AcceptView  = "accept_view"
)

// ErrBadCommand marks a command that names nothing known, and has changed nothing.
var ErrBadCommand = errors.New("bad command")

// Command is an order that has been authorised.
type Command struct {
	Name string
	// Line is "" for all of the camera's.
	Camera, Line string
	// By is "mqtt", "sparkplug", "local" or "shift".
	By string
	// Who is for the log: all that is known of the sender.
	Who string
}

// Do carries out a command, and returns once it is stored. After any error but ErrBadCommand, it holds in memory only.
func (f *Feed) Do(command Command) error {
	if err := f.accept(command); err != nil {
		return err
	}
	f.log.Info("command", "name", command.Name, "camera", command.Camera, "line", command.Line, "by", command.By,
		"who", cmp.Or(command.Who, command.By))
	if command.Name == AcceptView {
		if f.config.AcceptView != nil {
			f.config.AcceptView(command.Camera)
		}
		return nil
	}
	if err := f.flush(); err != nil {
		return fmt.Errorf("reset, but not yet stored: %w", err)
	}
	return nil
}

// accept checks a command, and does a reset before the config can change.
func (f *Feed) accept(command Command) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.inConfig(command.Camera)
	switch {
	case command.Name != ResetTotals && command.Name != AcceptView:
		return fmt.Errorf("%w: %.64q is neither %s nor %s", ErrBadCommand, command.Name, ResetTotals, AcceptView)
	case c == nil:
		return fmt.Errorf("%w: no camera %.64q in the config", ErrBadCommand, command.Camera)
	case command.Line != "" && !slices.ContainsFunc(c.config.Lines, func(line Part) bool { return line.Name == command.Line }):
		return fmt.Errorf("%w: camera %s has no line %.64q", ErrBadCommand, c.name, command.Line)
	case command.Name == ResetTotals:
		f.reset(c, command.Line, command.By)
	}
	return nil
}

func (f *Feed) reset(c *camera, only, by string) {
	now := f.clock.wall()
	for _, line := range c.config.Lines {
		if only == "" || only == line.Name {
			f.add(c, c.reset(now, line.Name, by))
		}
	}
}

// RefusedCommand counts a malformed or unauthorised command.
func (f *Feed) RefusedCommand() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.box.BadCommands++
	f.announceBox()
}

// Number returns a small durable value, or 0 if it was never set.
func (f *Feed) Number(name string) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.head.Numbers[name]
}

// SetNumber returns once the value is stored. After an error it holds in memory, and is stored when the disk recovers.
func (f *Feed) SetNumber(name string, n uint64) error {
	f.mu.Lock()
	f.head.Numbers[name] = n
	f.mu.Unlock()
	return f.flush()
}
