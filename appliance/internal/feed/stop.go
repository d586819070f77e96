package feed

import (
	"errors"
	"time"
)

// Stop marks every camera that has not ended as stopped and the box as offline, and waits until that is stored.
// Readers and watchers go on until Close.
func (f *Feed) Stop() {
	f.reconfiguring.Lock()
	defer f.reconfiguring.Unlock()
	for _, c := range f.configuredNow() {
		c.telling.Lock()
		f.end(c)
		c.telling.Unlock()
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

// Stopped reports whether Stop has ended the cameras.
func (f *Feed) Stopped() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stopped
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
