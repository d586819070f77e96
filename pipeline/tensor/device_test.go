package tensor

import (
	"errors"
	"sync"
	"testing"
)

type fakeDevice struct {
	err                 error
	downloads, releases int
}

func (d *fakeDevice) Location() (int, uintptr) { return 0, 0 }
func (d *fakeDevice) Release()                 { d.releases++ }

func (d *fakeDevice) Download(to []byte) error {
	d.downloads++
	copy(to, "card")
	return d.err
}

func TestDeviceMemoryIsDownloadedAndReleasedOnce(t *testing.T) {
	memory := &fakeDevice{}
	pixels := OnDevice(memory, 4)
	square := must(pixels.Reshape(2, 2))
	_, err := square.Rows(0, 1)
	expectError(t, err, "on a GPU")
	if square.Size() != 4 || square.Device() != memory || memory.downloads != 0 {
		t.Errorf("size %d on %v, after %d downloads", square.Size(), square.Device(), memory.downloads)
	}
	var readers sync.WaitGroup
	for _, holder := range []*Tensor{square, pixels.Share(), pixels.Share()} {
		readers.Go(func() {
			defer holder.Release()
			if err := holder.Fetch(); err != nil || string(Values[uint8](holder)) != "card" {
				t.Errorf("fetched %q, %v", holder.Bytes(), err)
			}
		})
	}
	readers.Wait()
	if memory.downloads != 1 || memory.releases != 0 {
		t.Errorf("while it is held: %+v", memory)
	}
	if pixels.Release(); memory.releases != 1 {
		t.Errorf("after the last release: %+v", memory)
	}
}

func TestAFailedDownloadNeverReadsAsBlankPixels(t *testing.T) {
	lost := errors.New("the card is gone")
	pixels := OnDevice(&fakeDevice{err: lost}, 4)
	defer pixels.Release()
	for range 2 {
		if err := pixels.Fetch(); !errors.Is(err, lost) {
			t.Errorf("Fetch returned %v", err)
		}
	}
	expectPanic(t, "the card is gone", func() { pixels.Bytes() })
}

func TestHostMemoryNeedsNoFetch(t *testing.T) {
	host := must(View(Wrap([]byte("host")), Uint8, 4))
	if err := host.Fetch(); err != nil || host.Device() != nil || host.Size() != 4 {
		t.Errorf("%v, device %v, size %d", err, host.Device(), host.Size())
	}
}
