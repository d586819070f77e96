package simulate

import (
	"context"
	"sync"
	"time"

	"gantry/capture"
)

// frame is a link in the chain of pictures that viewers follow, each at its own pace.
type frame struct {
	jpeg     []byte
	shown    time.Time
	next     *frame
	replaced chan struct{} // closed once next is set
}

// broadcast plays a clip as JPEG pictures. It never waits for a viewer, and rests while there is none.
type broadcast struct {
	started chan struct{} // closed at the first frame
	joined  chan struct{}

	mu      sync.Mutex
	newest  *frame
	viewers int
}

func newBroadcast() *broadcast {
	return &broadcast{started: make(chan struct{}), joined: make(chan struct{}, 1)}
}

// run converts a clip of video as it goes, and only once if the pictures fit in memory.
func (b *broadcast) run(ctx context.Context, video *clip) error {
	var (
		pace pacer
		kept [][]byte
	)
	if video.codec == capture.JPEG {
		for _, picture := range video.pictures {
			kept = append(kept, picture.Data)
		}
	}
	for offset := time.Duration(0); ctx.Err() == nil; offset += video.length {
		shown := 0
		show := func(jpeg []byte) bool {
			due := offset + video.due[min(shown, len(video.due)-1)]
			shown++
			return b.show(ctx, &pace, due, jpeg)
		}
		if kept != nil {
			for i := 0; i < len(kept) && show(kept[i]); {
				i++
			}
			continue
		}
		size := 0
		err := toJPEG(ctx, video, func(jpeg []byte) bool {
			if kept, size = append(kept, jpeg), size+len(jpeg); size > maxClipBytes {
				kept = nil
			}
			return show(jpeg)
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (b *broadcast) show(ctx context.Context, pace *pacer, due time.Duration, jpeg []byte) bool {
	for b.resting() {
		select {
		case <-ctx.Done():
			return false
		case <-b.joined:
			*pace = pacer{}
		}
	}
	if !pace.wait(ctx, due) {
		return false
	}
	next := &frame{jpeg: jpeg, shown: time.Now(), replaced: make(chan struct{})}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.newest == nil {
		close(b.started)
	} else {
		b.newest.next = next
		close(b.newest.replaced)
	}
	b.newest = next
	return true
}

func (b *broadcast) resting() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.newest != nil && b.viewers == 0
}

// watch calls send with each picture until it fails or ctx ends. A viewer that falls behind skips to the newest.
// It gets each picture late by the phase, so that cameras are out of step, as real ones are.
func (b *broadcast) watch(ctx context.Context, phase time.Duration, send func(jpeg []byte) error) {
	current := b.addViewers(1)
	defer b.addViewers(-1)
	for send(current.jpeg) == nil {
		select {
		case <-ctx.Done():
			return
		case <-current.replaced:
		}
		if current = current.next; time.Since(current.shown) > phase+maxLag {
			current = b.addViewers(0)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(current.shown.Add(phase))):
		}
	}
}

func (b *broadcast) addViewers(n int) (newest *frame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.viewers += n
	select {
	case b.joined <- struct{}{}:
	default:
	}
	return b.newest
}
