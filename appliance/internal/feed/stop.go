package feed

import (
	"errors"
	"time"

	"gantry/pipeline"
)

// Stop marks every camera that has not ended as stopped and the box as offline, and waits until that is stored.
// Readers and watchers go on until Close.
func (f *Feed) Stop() {
	for _, c := range f.configured {
		f.mu.Lock()
		running := !ended(c.state.Reason)
		f.mu.Unlock()
		if running {
			f.State(pipeline.State{Camera: c.name, Time: f.clock.wall(), Quality: pipeline.Bad, Reason: pipeline.ReasonStopped})
		}
	}
	f.mu.Lock()
	f.stopped = true
	f.mu.Unlock()
	f.tellUntold()
	f.mu.Lock()
	f.head.Running = false
	f.mu.Unlock()
	_ = f.flush() // the alarm tells of a failure, and so does Close
	f.SetStatus(nil)
}

// Close stores the last acknowledgements and unlocks the folder. Its error says that something could not be stored.
func (f *Feed) Close() error {
	f.closeOnce.Do(func() {
		f.closeErr = f.flush()
		close(f.closing)
		f.ticking.Wait()
		if errors.Is(f.closeErr, errHung) {
			return
		}
		select {
		case <-f.writerEnded:
		case <-time.After(diskPatience):
			f.closeErr = errHung
		}
	})
	return f.closeErr
}
