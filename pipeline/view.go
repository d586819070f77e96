package pipeline

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"gantry/pipeline/internal/view"
	"gantry/pipeline/vision"
)

// Severity is what a picture fault does to a camera's State.
type Severity string

// The severities. The empty one is Ignore.
const (
	Ignore Severity = "off"
	Warn   Severity = "warn" // listed in State.Warnings; counting goes on
	Fail   Severity = "bad"  // the camera is Bad, with the fault as its Reason
)

// ViewConfig chooses a camera's picture checks. The zero value has none.
type ViewConfig struct {
	Frozen, Covered, Dark, Blurred, Moved Severity
	// File keeps the accepted view across restarts. Without one it is kept in memory.
	File string
}

var viewReasons = map[view.Faults]Reason{
	view.Frozen: ReasonFrozen, view.Covered: ReasonCovered, view.Dark: ReasonDark, view.Blurred: ReasonBlurred, view.Moved: ReasonMoved,
}

// viewWatch runs one camera's picture checks.
type viewWatch struct {
	failing, warning view.Faults
	log              *slog.Logger
	readLog          foldedLog
	file             *viewFile // nil if the view is not kept
	accepting        atomic.Bool

	watch    *view.Watch // nil if every check is off
	sample   view.Sample
	faults   view.Faults
	bad      Reason
	warnings []Reason
}

// newViewWatch starts no goroutine until there is a view to save.
func newViewWatch(config ViewConfig, log *slog.Logger) (*viewWatch, error) {
	if log == nil {
		log = slog.Default()
	}
	w := &viewWatch{log: log, readLog: foldedLog{log: log, message: "cannot check the picture"}}
	severities := map[view.Faults]Severity{
		view.Frozen: config.Frozen, view.Covered: config.Covered, view.Dark: config.Dark, view.Blurred: config.Blurred, view.Moved: config.Moved,
	}
	for _, fault := range view.Precedence {
		switch severity := severities[fault]; severity {
		case Fail:
			w.failing |= fault
		case Warn:
			w.warning |= fault
		case Ignore, "":
		default:
			return nil, fmt.Errorf("the %s check is set to %q: choose %s, %s or %s", viewReasons[fault], severity, Fail, Warn, Ignore)
		}
	}
	if w.failing|w.warning == 0 {
		return w, nil
	}
	w.watch = new(view.Watch)
	if config.File != "" {
		w.file = newViewFile(config.File, log)
		w.watch = w.file.load()
	}
	return w, nil
}

// inspect takes every analysed picture with its confident boxes, from one goroutine at a time. at is media time.
// It samples about once a second. The warnings are in order of code, and shared: do not change them.
func (w *viewWatch) inspect(at time.Duration, picture *vision.Picture, found []vision.Detection) (bad Reason, warnings []Reason) {
	if w.watch == nil || !w.watch.Due(at) && !w.accepting.Load() {
		return w.bad, w.warnings
	}
	if err := w.sample.Read(picture); err != nil {
		w.readLog.note(time.Now(), err)
		return w.bad, w.warnings
	}
	w.sample.Mark(found, picture.SourceWidth, picture.SourceHeight)
	if w.accepting.Swap(false) {
		if refused := w.watch.Accept(&w.sample); refused != 0 {
			w.log.Warn("view not accepted: clear the fault, and accept it again", "fault", viewReasons[refused].String())
		} else {
			w.log.Info("view accepted")
		}
	}
	if faults := w.watch.Update(at, &w.sample); faults != w.faults {
		w.grade(faults)
	}
	w.save(false)
	return w.bad, w.warnings
}

// doubtful says whether the newest sample shows a fault that will make the camera bad if it lasts.
// It is for the goroutine that calls inspect.
func (w *viewWatch) doubtful() bool { return w.watch != nil && w.watch.Suspected()&w.failing != 0 }

func (w *viewWatch) grade(faults view.Faults) {
	w.faults, w.bad, w.warnings = faults, ReasonOK, nil
	for _, fault := range view.Precedence {
		if faults&w.failing&fault != 0 && w.bad == ReasonOK {
			w.bad = viewReasons[fault]
		}
		if faults&w.warning&fault != 0 {
			w.warnings = append(w.warnings, viewReasons[fault])
		}
	}
	slices.Sort(w.warnings)
}

func (w *viewWatch) save(closing bool) {
	if w.file == nil {
		return
	}
	if changes := w.watch.Changes(closing); changes != nil {
		w.file.save(changes)
	}
}

// accept makes the next picture the right view. It is safe from any goroutine.
func (w *viewWatch) accept() { w.accepting.Store(true) }

// close follows the last inspect, and returns once the view is on disk.
func (w *viewWatch) close() {
	if w.file != nil {
		w.save(true)
		w.file.close()
		w.file = nil
	}
}
