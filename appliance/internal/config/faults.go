package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxShown bounds a value that a message quotes.
	maxShown = 80
	// maxFaults is more than anyone reads.
	maxFaults = 1000
)

// Fault is one thing wrong with a file. It never holds a password.
type Fault struct {
	Line int
	// Key is a path such as cameras[2].fps, or empty for the file as a whole.
	Key, Problem string
}

// Faults is all that is wrong with a file, in the order of its lines.
type Faults struct {
	File string
	List []Fault
	seen map[Fault]bool
}

func (f *Faults) add(line int, key, problem string) {
	// A mistake in camera_defaults is met once for each camera.
	fault := Fault{line, key, problem}
	if f.seen == nil {
		f.seen = map[Fault]bool{}
	}
	if !f.seen[fault] && !f.full() {
		f.seen[fault] = true
		f.List = append(f.List, fault)
	}
}

func (f *Faults) full() bool { return len(f.List) >= maxFaults }

func (f *Faults) sort() {
	slices.SortStableFunc(f.List, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
}

// Lines has a line for each fault, in the FILE:LINE: form that editors follow.
func (f *Faults) Lines() string {
	var text strings.Builder
	for _, fault := range f.List {
		fmt.Fprintf(&text, "%s:%d: ", f.File, fault.Line)
		if fault.Key != "" {
			text.WriteString(fault.Key + ": ")
		}
		text.WriteString(fault.Problem + "\n")
	}
	return text.String()
}

// Summary says how many faults there are.
func (f *Faults) Summary() string {
	if len(f.List) == 1 {
		return f.File + " has 1 fault"
	}
	if f.full() {
		return fmt.Sprintf("%s has %d faults or more", f.File, maxFaults)
	}
	return fmt.Sprintf("%s has %d faults", f.File, len(f.List))
}

func (f *Faults) Error() string { return f.Summary() + ":\n" + strings.TrimSuffix(f.Lines(), "\n") }

// Notes are remarks on a file that are no faults. They never hold a password.
type Notes struct {
	File   string
	list   []Fault
	unread int
}

func (n *Notes) add(v *value, remark string) {
	n.list = append(n.list, Fault{v.line, v.path, "note: " + remark})
}

// skip notes a file that was not read.
func (n *Notes) skip(v *value, remark string) {
	n.add(v, remark)
	n.unread++
}

// Complete reports whether every file that the config names was read.
func (n Notes) Complete() bool { return n.unread == 0 }

// Lines has the form of Faults.Lines.
func (n Notes) Lines() string {
	folded := Faults{File: n.File}
	for _, note := range n.list {
		folded.add(note.Line, note.Key, note.Problem)
	}
	folded.sort()
	return folded.Lines()
}

// shown quotes a value for a message, unless it may be a login that was pasted in the wrong place.
func shown(text string) string {
	if strings.ContainsAny(text, "@=") || strings.Contains(text, "://") || strings.Contains(strings.ToLower(text), "password") {
		return "the value"
	}
	if runes := []rune(text); len(runes) > maxShown {
		text = string(runes[:maxShown]) + "..."
	}
	return strconv.Quote(text)
}
