package repository_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func explicit(names ...string) repository.Options {
	return repository.Options{Control: repository.Explicit, Load: names}
}

const plainJSON = `{"backend": "test"}`

func TestTritonsCases(t *testing.T) {
	inBubble(t, "case 20: folders that are no versions", func(t *testing.T) {
		s := newSite(t, explicit(), model("m", plain, "01", "new"), model("n", plain, "02", "1"))
		expectError(t, s.reload("m"), infer.ErrInvalid, "at least one version must be available")
		s.ok(s.reload("n"))
		s.expect("n", 1)
	})
	inBubble(t, "case 21: an absent model", func(t *testing.T) {
		s := newSite(t, explicit())
		expectError(t, s.reload("m"), infer.ErrInvalid, "failed to poll from model repository")
		s.ok(errors.Join(s.Unload("m", false), s.Err()))
		s.expectIndex("")
		expectError(t, newSite(t, repository.Options{}).reload("m"), infer.ErrUnavailable, "not allowed")
	})
	inBubble(t, "case 22: unknown, failed and unloaded", func(t *testing.T) {
		s := newSite(t, explicit("a", "b"), append(pair(), files{"b/1/broken": ""})...)
		s.ok(s.Unload("a", false))
		for name, kind := range map[string]error{"a": infer.ErrUnavailable, "b": infer.ErrUnavailable, "c": infer.ErrNotFound} {
			_, err := s.Model(name, 0)
			expectError(t, err, infer.ErrNotFound, "Request for unknown model")
			_, err = s.Model(name, 1)
			expectError(t, err, kind, "")
		}
		s.expectIndex("a 1 UNAVAILABLE unloaded, ab 0, b 1 UNAVAILABLE cut off")
	})
	inBubble(t, "case 23: a broken reload", func(t *testing.T) {
		s := newSite(t, explicit("m"), model("m", plain, "1"))
		s.onLoad = func() { s.expect("m", 1) }
		s.write("m/2/broken", "")
		expectError(t, s.reload("m"), infer.ErrInvalid, "cut off")
		s.expect("m", 1)
		s.expectIndex("m 1 READY, m 2 UNAVAILABLE cut off")
		s.ok(s.Err())
	})
	inBubble(t, "case 24: bad uploads", func(t *testing.T) {
		options := explicit("m")
		options.AllowUpload, options.UploadDir = true, t.TempDir()
		s := newSite(t, options, model("m", plain, "1"))
		upload := func(name, config, path string) error {
			return s.Load(t.Context(), name, repository.Override{Config: config, Files: map[string][]byte{"2/model": nil, path: nil}})
		}
		expectKept := func(want int) {
			t.Helper()
			synctest.Wait()
			if kept, _ := os.ReadDir(options.UploadDir); len(kept) != want {
				t.Errorf("%v are kept, want %d", kept, want)
			}
		}
		expectError(t, upload("m", "", "2/x"), infer.ErrInvalid, "needs a 'config'")
		for _, path := range []string{"../x", "2/../../x", options.UploadDir + "/x", "", "2", "2/model/x", "2/broken"} {
			expectError(t, upload("m", plainJSON, path), infer.ErrInvalid, "")
		}
		for _, name := range []string{"", "..", "../m", "m/1"} {
			expectError(t, upload(name, plainJSON, "2/x"), infer.ErrInvalid, "name")
		}
		expectError(t, upload("new", plainJSON, "2/broken"), infer.ErrInvalid, "cut off")
		expectKept(0)
		s.expectIndex("m 1 READY")
		s.ok(errors.Join(upload("m", plainJSON, "2/x"), upload("new", plainJSON, "2/x")))
		s.expect("m", 2)
		expectKept(2)
		s.ok(errors.Join(s.reload("m"), s.Unload("new", false)))
		s.expect("m", 1)
		expectKept(0)
		s = newSite(t, explicit())
		expectError(t, upload("m", plainJSON, "2/x"), infer.ErrInvalid, "switched off")
	})
	inBubble(t, "case 25: one broken model", func(t *testing.T) {
		s := newSite(t, repository.Options{LoadRetries: 2}, model("a", plain, "1"), model("b", plain, "1"), files{"b/1/broken": ""})
		expectError(t, s.Err(), nil, "cut off")
		s.expect("a", 1)
		if tries := s.tries.Load(); tries != 4 {
			t.Errorf("%d loads, want one of a and three of b", tries)
		}
	})
	inBubble(t, "case 26: strict readiness", func(t *testing.T) {
		s := newSite(t, explicit(), model("m", plain, "1"))
		s.onLoad = func() {
			expectError(t, s.Err(), nil, "is loading")
			s.expectIndex("m 1 LOADING")
		}
		s.ok(s.reload("m"))
		held, err := s.Acquire("m", 0)
		s.ok(errors.Join(err, s.Unload("m", false), s.Err()))
		s.expectIndex("m 1 UNLOADING")
		held.Release()
		s.expectIndex("m 1 UNAVAILABLE unloaded")
	})
}

func TestExplicitControl(t *testing.T) {
	inBubble(t, "members", func(t *testing.T) {
		s := newSite(t, explicit("ab"), pair()...)
		s.ok(errors.Join(s.Unload("a", false), s.Err()))
		s.expectIndex("a 1 UNAVAILABLE unloaded, ab 1 UNAVAILABLE it was unloaded; load it again, b 1 READY")
		s.ok(s.reload("a"))
		s.expect("ab", 1001)
		s.ok(s.Unload("ab", true))
		s.expectIndex("a 1 READY, ab 1 UNAVAILABLE unloaded, b 1 UNAVAILABLE unloaded")
		s.expectCopies(1)
	})
	inBubble(t, "what reloads", func(t *testing.T) {
		s := newSite(t, explicit("m"), model("m", plain, "1", "2"))
		for _, step := range []struct {
			path, text string
			loads      int32
		}{
			{"m/.swap", "", 0}, {"m/config.pbtxt", plain + " version_policy { all {} }", 1},
			{"m/1/weights", "", 1}, {"m/labels.txt", "cat", 2}, {"m/config.pbtxt", plain, 0},
		} {
			s.tries.Store(0)
			s.write(step.path, step.text)
			if s.ok(s.reload("m")); s.tries.Load() != step.loads {
				t.Errorf("%s caused %d loads, want %d", step.path, s.tries.Load(), step.loads)
			}
		}
	})
	inBubble(t, "a config override lasts until a file changes", func(t *testing.T) {
		s := newSite(t, explicit(), model("m", "not a config", "1", "2"))
		s.ok(s.Load(t.Context(), "m", repository.Override{Config: `{"backend": "test", "version_policy": {"specific": {"versions": [1]}}}`}))
		s.ok(s.reload("m"))
		s.expect("m", 1)
		s.write("m/config.pbtxt", plain)
		s.ok(s.reload("m"))
		s.expect("m", 2)
		if m, _ := s.Model("m", 0); m.Config().(*configpb.ModelConfig).GetVersionPolicy().GetLatest().GetNumVersions() != 1 {
			t.Errorf("the config is %v", m.Config())
		}
	})
	inBubble(t, "Admit refuses", func(t *testing.T) {
		options := explicit("m")
		options.Admit = func(m *repository.Model) error { return map[int64]error{2: errors.New("other classes")}[m.Version()] }
		s := newSite(t, options, model("m", plain, "1"))
		s.write("m/2/", "")
		expectError(t, s.reload("m"), infer.ErrInvalid, "other classes")
		s.expect("m", 1)
		s.expectCopies(1)
	})
	inBubble(t, "sequences finish on the old copy", func(t *testing.T) {
		s := newSite(t, explicit("ab"), append(pair(), model("b", plain+" sequence_batching { max_sequence_idle_microseconds: 900000000 }"))...)
		expect := func(sequence infer.Sequence, want int32) {
			t.Helper()
			if got, err := s.ask("ab", sequence); got != want {
				t.Errorf("%+v: got %d, %v; want %d", sequence, got, err, want)
			}
		}
		expect(infer.Sequence{Number: 7, Start: true}, 1001)
		s.write("b/2/", "")
		s.ok(s.reload("b"))
		time.Sleep(10 * time.Second)
		expect(infer.Sequence{Number: 7}, 1001)
		expect(infer.Sequence{Number: 8, Start: true}, 1002)
		if open := s.OpenSequences(); open != 2 {
			t.Errorf("%d sequences are open", open)
		}
		time.Sleep(time.Minute)
		expect(infer.Sequence{Number: 7}, 0)
		s.expectCopies(2)
	})
}

func TestOutputsHaveTheirOwnLabels(t *testing.T) {
	s := newSite(t, repository.Options{}, append(pair(), files{"b/y.txt": "cat\ndog\n", "a/labels.txt": "no"},
		model("b", plain+` output { name: "y" label_filename: "y.txt" }`))...)
	for name, want := range map[string][]string{"a": nil, "b": {"cat", "dog"}, "ab": {"cat", "dog"}} {
		m, err := s.Model(name, 0)
		if s.ok(err); !slices.Equal(m.OutputLabels("y"), want) {
			t.Errorf("%s has %q, want %q", name, m.OutputLabels("y"), want)
		}
	}
}

func TestHundredSwapsFailNoRequest(t *testing.T) {
	for name, options := range map[string]repository.Options{
		"explicit": explicit("ab"), "poll": {Control: repository.Poll, PollInterval: time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options, pair()...)
			var clients sync.WaitGroup
			var stop atomic.Bool
			defer clients.Wait()
			defer stop.Store(true)
			for _, name := range []string{"a", "ab", "a", "ab"} {
				clients.Go(func() {
					for !stop.Load() {
						if got, err := s.ask(name, infer.Sequence{}); err != nil || name == "ab" && got/1000 != got%1000 {
							t.Errorf("%s answered %d, %v", name, got, err)
							return
						}
						time.Sleep(200 * time.Microsecond)
					}
				})
			}
			for version := int32(2); version <= 101; version++ {
				unlock := s.lockAsAdd()
				for _, name := range []string{"a", "b", "ab"} {
					s.write(fmt.Sprintf("%s/%d/", name, version), "")
					s.remove(fmt.Sprintf("%s/%d", name, version-2))
				}
				if unlock(); options.Control == repository.Explicit {
					s.ok(s.reload("ab"))
				}
				s.await(func() bool { got, _ := s.ask("ab", infer.Sequence{}); return got == 1001*version })
			}
			s.await(func() bool { return s.copies.Load() == 2 && len(s.Running()) == 3 })
		})
	}
}

func (s *site) await(done func() bool) {
	s.t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			s.t.Fatal("timed out")
		}
	}
}

func BenchmarkAcquire(b *testing.B) {
	s := newSite(b, repository.Options{}, pair()...)
	b.ReportAllocs()
	for b.Loop() {
		m, _ := s.Acquire("ab", 0)
		m.Release()
	}
}
