package canary

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"gantry/appliance/internal/daemon"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

var errBroken = errors.New("broken")

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("want an error with %q, got %v", text, err)
	}
}

func TestAHeldVersionServesOnlyItsShareAndOnlyOnTrial(t *testing.T) {
	r := newRig(t, "version_policy { all {} }")
	outOfService := func() {
		t.Helper()
		_, err := r.repo.Rescan(t.Context(), nil)
		r.check(err)
		if _, err := r.call(t.Context(), 2, 0, infer.Sequence{}); err == nil || r.share(20) != 0 {
			t.Error("version 2 answered")
		}
	}
	outOfService()
	r.check(r.do(Start, `{"share_percent":25,"max_slowdown":0}`))
	_, err := r.repo.Rescan(t.Context(), nil)
	r.check(err)
	if got := r.share(200); got < 48 || got > 52 {
		t.Errorf("the canary got %d of 200 requests", got)
	}
	for _, named := range []int64{1, 1, 1, 1, 2} {
		if got, err := r.call(t.Context(), named, 0, infer.Sequence{}); got != named || err != nil {
			t.Errorf("asked for version %d, and got %d, %v", named, got, err)
		}
	}
	_, err = r.repo.Pin(t.Context(), "net", 2)
	expectError(t, err, "held back")
	expectError(t, r.do(Start, ""), "a canary already")
	late, err := r.repo.Acquire("net", 2)
	r.check(err)
	defer late.Release()
	r.check(r.do(Rollback, ""))
	outOfService()
	r.Close()
	expectError(t, r.Serve(t.Context(), Request{Model: late, Named: true}), "out of service")
	r.restart()
	outOfService()
	r.expect(RolledBack, causeCommand)
	expectError(t, r.do(Promote, ""), "was rolled back")
	r.check(r.do(Promote, `{"version":2}`))
	r.expect(Promoted, "")
	r.restart()
	if r.share(5) != 5 || len(r.FreshStatuses()) != 0 {
		t.Error("the promotion did not last")
	}
}

func TestOnlyFailuresThatTheStableVersionAnswersCount(t *testing.T) {
	r := newRig(t, "")
	failFrom := func(least int32) func(int32) error {
		return func(x int32) error {
			if x >= least {
				return infer.Errorf(infer.ErrInvalid, "too large")
			}
			return nil
		}
	}
	r.acts.Store(1, failFrom(2))
	r.acts.Store(2, failFrom(1))
	r.check(r.do(Start, `{"share_percent":100,"min_samples":5}`))
	for range 30 {
		_, err := r.call(t.Context(), 0, 2, infer.Sequence{})
		expectError(t, err, "too large")
	}
	for i := range 5 {
		if s := r.Statuses()[0]; s.State != Running || s.Trial.Failed != uint64(i) {
			t.Fatalf("after %d failures: %s, %v", i, s.Summary(), s.Details())
		}
		if got, err := r.call(t.Context(), 0, 1, infer.Sequence{}); got != 1 || err != nil {
			t.Fatalf("version %d answered: %v", got, err)
		}
	}
	if r.share(5) != 0 {
		t.Error("the canary answered after its rollback")
	}
	r.expect(RolledBack, causeErrors)
	r.check(r.do(Rollback, ""))
	r.check(os.CopyFS(filepath.Join(r.dir, "net", "3"), fstest.MapFS{repository.HoldFile: {}}))
	expectError(t, r.do(Promote, ""), "version 3, which is another")
}

func TestACanaryThatHangsLosesNoRequestAndTripsNoWatchdog(t *testing.T) {
	r := newRig(t, "")
	stuck := make(chan struct{})
	defer close(stuck)
	r.acts.Store(2, func(int32) error {
		<-stuck
		return nil
	})
	r.check(r.do(Start, `{"share_percent":100,"timeout_ms":20}`))
	named := make(chan error)
	go func() {
		_, err := r.call(t.Context(), 2, 0, infer.Sequence{})
		named <- err
	}()
	if r.share(3) != 0 || <-named == nil {
		t.Error("the canary answered")
	}
	r.expect(RolledBack, causeHang)
	// The watchdog ends after its first look at the hung copy.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.check(daemon.WatchModels(ctx, func() []*repository.Model {
		cancel()
		if models := r.repo.Running(); len(models) == 2 && models[1].RunningFor() > time.Millisecond {
			return models
		}
		t.Error("the hung copy has gone")
		return nil
	}, time.Millisecond))
}

func TestImpatientClientsDoNotHideASlowCanary(t *testing.T) {
	r := newRig(t, "")
	stuck := make(chan struct{})
	defer close(stuck)
	r.acts.Store(2, func(int32) error {
		<-stuck
		return nil
	})
	r.check(r.do(Start, `{"share_percent":100,"max_latency_ms":1,"min_samples":2}`))
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, _ = r.call(ctx, 0, 0, infer.Sequence{})
		cancel()
	}
	r.expect(RolledBack, causeLatency)
}

func TestASequenceStaysOnItsVersionThroughTheEndOfATrial(t *testing.T) {
	for _, act := range []string{Rollback, Promote} {
		r := newRig(t, "sequence_batching { max_sequence_idle_microseconds: 60000000 oldest { max_candidate_sequences: 16 } }")
		homes := map[uint64]int64{}
		begin := func(id uint64) {
			var err error
			homes[id], err = r.call(t.Context(), 0, 0, infer.Sequence{Number: id, Start: true})
			r.check(err)
		}
		goOn := func(end bool) (onCanary int) {
			for id, home := range homes {
				if got, err := r.call(t.Context(), 0, 0, infer.Sequence{Number: id, End: end}); err != nil || act == Rollback && got != home {
					t.Errorf("%s: sequence %d began on version %d, and went on with %d, %v", act, id, home, got, err)
				}
				onCanary += int(home) - 1
			}
			return onCanary
		}
		begin(1)
		r.check(r.do(Start, `{"share_percent":50,"max_slowdown":0}`))
		for id := range uint64(8) {
			begin(id + 2)
		}
		if got := goOn(false); got != 4 {
			t.Errorf("the canary has %d of 8 sequences", got)
		}
		r.check(r.do(act, ""))
		goOn(true)
	}
}

func TestAStreamThatHasBegunIsNotAskedAgain(t *testing.T) {
	r := newRig(t, "")
	r.check(r.do(Start, `{"share_percent":100,"min_samples":1}`))
	stable, _ := r.repo.Model("net", 0)
	attempts := 0
	err := r.Serve(t.Context(), Request{Model: stable, Attempt: func(_ context.Context, _ *repository.Model, commit func()) error {
		attempts++
		commit()
		return errBroken
	}})
	if attempts != 1 || !errors.Is(err, errBroken) {
		t.Errorf("%d attempts, %v", attempts, err)
	}
	r.expect(RolledBack, causeErrors)
}

func TestACanaryThatCannotStandInIsRolledBackAtItsLoad(t *testing.T) {
	for text, load := range map[string]func(*testexecutor.Executor) error{
		"broken": func(*testexecutor.Executor) error { return errBroken },
		"lacks the output 'y'": func(e *testexecutor.Executor) error { //nolint:unparam // the table's type
			e.Outputs[0].Name = "z"
			return nil
		},
	} {
		r := newRig(t, "")
		r.loads.Store(2, load)
		expectError(t, r.do(Start, ""), text)
		r.expect(RolledBack, causeLoad)
		expectError(t, r.do(Promote, `{"version":2}`), text)
		if r.repo.Err() != nil || r.share(20) != 0 || len(r.repo.Models()) != 1 {
			t.Errorf("%s: the stable version was disturbed: %v", text, r.repo.Err())
		}
	}
}

func TestALoadThatHangsCanBeRolledBack(t *testing.T) {
	r := newRig(t, "")
	loading, stuck, started := make(chan struct{}), make(chan struct{}), make(chan error)
	defer close(stuck)
	r.loads.Store(2, func(*testexecutor.Executor) error {
		close(loading)
		<-stuck
		return nil
	})
	go func() { started <- r.do(Start, "") }()
	<-loading
	r.check(r.do(Rollback, ""))
	expectError(t, <-started, "rolled back")
}

func TestARefusedPromotionChangesNothing(t *testing.T) {
	r := newRig(t, "version_policy { specific { versions: 1 } }")
	r.check(r.do(Start, `{"share_percent":100}`))
	expectError(t, r.do(Promote, ""), "version_policy")
	if s := r.FreshStatuses()[0]; s.State != Running || s.Serving != 1 || len(r.repo.Held()) != 1 || r.share(1) != 1 {
		t.Error(s.Summary())
	}
	r.restart()
	r.expect(Held, "")
}

func TestATrialEndsWhenAnotherVersionComesIntoService(t *testing.T) {
	r := newRig(t, "")
	r.check(r.do(Start, ""))
	r.check(os.Mkdir(filepath.Join(r.dir, "net", "3"), 0o755))
	_, err := r.repo.Rescan(t.Context(), nil)
	r.check(err)
	r.expect(Held, "")
	expectError(t, r.do(Start, ""), "must be later")
}

func TestBadOrdersNameTheirFault(t *testing.T) {
	r := newRig(t, "")
	for order, text := range map[string]string{
		`{"share_percent":101}`: "share is 101", `{"share_percent":0}`: "no work", `{"share":5}`: `unknown field "share"`,
		`{"shadow":["dock"]}`: `no camera "dock"`, `{"min_samples":0}`: "samples is 0", `{"max_slowdown":0.5}`: "slowdown is 0.5",
		`{"timeout_ms":0}`: "timeout is 0", `{"version":1}`: "no version 1", `{} {}`: "more follows",
	} {
		expectError(t, r.do(Start, order), text)
	}
	r.options.Mirrors = []string{r.dir}
	expectError(t, r.do(Start, ""), "S3")
	r.expect(Held, "")
}

func TestLatencyIsJudgedWithinALaneAndWithEnoughSamples(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		stable, canary time.Duration
		stables        int
		limitMS        float64
		want           string
	}{
		{10 * ms, 21 * ms, 20, 0, "median"}, {10 * ms, 19 * ms, 20, 0, ""}, {10 * ms, 90 * ms, 19, 0, ""},
		{ms / 100, ms, 20, 0, ""}, {10 * ms, 19 * ms, 0, 15, "p95"},
	} {
		plan := DefaultOrder().Plan
		plan.MaxLatencyMS = c.limitMS
		s := newScore(plan)
		for range c.stables {
			s.time("a", false, c.stable)
			s.time("b", false, 0)
		}
		for range plan.MinSamples {
			if reason := s.tooSlow(); reason != "" {
				t.Errorf("%+v was judged early: %s", c, reason)
			}
			s.time("a", true, c.canary)
		}
		if got := s.tooSlow(); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: %q", c, got)
		}
	}
}

func TestGoodHoursDoNotExcuseNewErrors(t *testing.T) {
	s := newScore(DefaultOrder().Plan)
	for range 10_000 {
		s.count(nil)
	}
	for i := 1; i <= 11; i++ {
		if reason := s.count(errBroken); (reason != "") != (i == 11) {
			t.Errorf("failure %d: %q", i, reason)
		}
	}
}

func TestRecordFormat1(t *testing.T) {
	sample, _ := os.ReadFile("testdata/format1.json")
	want := Outcome{RolledBack, time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC), causeLatency, "its p95 in net is 91.0 ms, and the limit is 80 ms"}
	if got := readRecord("testdata/format1.json"); got != want {
		t.Errorf("read %+v", got)
	}
	file := filepath.Join(t.TempDir(), "canary.json")
	if writeRecord(file, want) == nil {
		t.Error("a version that was free has been held back")
	}
	for text, state := range map[string]string{
		"\ufeff{\"format\":1,\"state\":\"held\"}\r\n": Held, `{"format":1,"state":"running"}`: RolledBack,
		`{"format":2,"state":"held"}`: RolledBack, `{"format":1,"state":"promoted"}`: RolledBack, `{"form`: RolledBack,
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil || readRecord(file).State != state {
			t.Errorf("%s reads as %+v, %v", text, readRecord(file), err)
		}
	}
	err := writeRecord(file, want)
	if written, _ := os.ReadFile(file); err != nil || string(written) != string(sample) {
		t.Errorf("wrote %s, %v", written, err)
	}
}

func TestARollbackUndoesAPromotionOnce(t *testing.T) {
	r := newRig(t, "")
	expectError(t, r.do(Rollback, `{"version":1}`), "no earlier version")
	r.check(r.do(Promote, ""))
	r.loads.Store(1, func(*testexecutor.Executor) error { return errBroken })
	expectError(t, r.do(Rollback, ""), "broken")
	r.loads.Delete(1)
	r.options.Pinning = func(string, int64) []string { return []string{"dock"} }
	expectError(t, r.do(Rollback, ""), "pin it: dock")
	r.options.Pinning = nil
	if r.share(1) != 1 || len(r.repo.Held()) != 0 {
		t.Error("a refused rollback changed something")
	}
	for _, next := range []func(){func() {}, r.restart} {
		r.check(r.do(Rollback, ""))
		next()
		if r.expect(RolledBack, causeCommand); r.share(5) != 0 {
			t.Error("version 2 still answers")
		}
	}
	r.check(r.do(Promote, `{"version":2}`))
	r.restart()
	expectError(t, r.do(Rollback, ""), "name its version")
	r.check(r.do(Rollback, `{"version":2}`))
	if r.expect(RolledBack, causeCommand); r.share(5) != 0 {
		t.Error("version 2 still answers")
	}
}
