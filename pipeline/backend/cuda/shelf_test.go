package cuda

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/internal/layers"
)

const planning = time.Minute // of synctest's clock

func batchOf(pictures int) layers.Shape {
	return layers.Shape{Batch: pictures, Height: 384, Width: 640}
}

// withShelf tests a shelf whose programs take a while to plan, and cannot be planned for batches above fits.
func withShelf(t *testing.T, fits int, test func(t *testing.T, s *shelf, open map[*program]bool)) {
	synctest.Test(t, func(t *testing.T) {
		open := map[*program]bool{}
		var s *shelf
		s = newShelf(32, func(_ context.Context, o order) (*program, error) {
			time.Sleep(planning)
			if o.Batch > fits {
				return nil, errors.New("too large")
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			p := &program{Layout: &layers.Layout{Shape: o.Shape}, draft: !o.tune}
			open[p] = true
			return p, nil
		}, func(p *program) { delete(open, p) })
		if err := s.await(t.Context(), order{Shape: batchOf(1)}); err != nil {
			t.Fatal(err)
		}
		test(t, s, open)
		if s.close(); len(open) != 0 {
			t.Errorf("%d programs were never closed", len(open))
		}
	})
}

func TestLargerBatchRunsInPartsUntilItIsPlanned(t *testing.T) {
	withShelf(t, 32, func(t *testing.T, s *shelf, _ map[*program]bool) {
		if got := s.choose(batchOf(5)).Batch; got != 1 {
			t.Errorf("at first: batch %d", got)
		}
		time.Sleep(2 * planning)
		if got := s.choose(batchOf(5)).Batch; got != 8 {
			t.Errorf("later: batch %d", got)
		}
	})
}

func TestOnlyADraftInSteadyUseIsTuned(t *testing.T) {
	withShelf(t, 32, func(t *testing.T, s *shelf, open map[*program]bool) {
		for range usesBeforeTuning {
			if s.tuning != 0 {
				t.Fatal("tuning too early")
			}
			s.choose(batchOf(1))
		}
		time.Sleep(2 * planning)
		if synctest.Wait(); s.choose(batchOf(1)).draft || len(open) != 1 {
			t.Errorf("still a draft, or %d programs are open", len(open))
		}
	})
}

func TestBatchThatFailsIsLeftAloneForAWhile(t *testing.T) {
	withShelf(t, 8, func(t *testing.T, s *shelf, _ map[*program]bool) {
		for range 3 {
			s.choose(batchOf(32))
			time.Sleep(2 * planning)
		}
		if got := s.choose(batchOf(32)).Batch; got != 8 || len(s.pending) != 0 {
			t.Errorf("batch %d, with %d being planned", got, len(s.pending))
		}
		time.Sleep(narrowingLasts)
		if s.choose(batchOf(32)); len(s.pending) != 1 {
			t.Error("the full batch was never tried again")
		}
	})
}

func TestCancelledCallerLeavesPlanningToFinish(t *testing.T) {
	withShelf(t, 32, func(t *testing.T, s *shelf, _ map[*program]bool) {
		square := layers.Shape{Batch: 1, Height: 640, Width: 640}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.await(ctx, order{Shape: square}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		time.Sleep(planning)
		if s.choose(square) == nil {
			t.Error("the program was not kept")
		}
	})
}

func TestOddSizesDoNotDisplaceACamerasProgram(t *testing.T) {
	withShelf(t, 32, func(t *testing.T, s *shelf, open map[*program]bool) {
		cameras := s.choose(batchOf(1))
		cameras.draft = false
		for i := range 2 * maxPrograms {
			if err := s.await(t.Context(), order{Shape: layers.Shape{Batch: 1, Height: 32, Width: 32 * (i + 1)}}); err != nil {
				t.Fatal(err)
			}
			if s.choose(batchOf(1)) != cameras {
				t.Fatalf("displaced by size %d", i)
			}
		}
		if len(open) != maxPrograms {
			t.Errorf("%d programs are open", len(open))
		}
	})
}
