package remote

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
)

func TestAServerThatKeepsFailingRestsLongerAndThenTakesOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		p := &pool{servers: []*server{s}, interval: time.Second}
		p.take(nil, false)
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			p.give(s, broken, io.EOF, time.Now())
			time.Sleep(seconds*time.Second - 1)
			p.checked(s, nil, time.Now())
			if p.take(nil, false) != nil {
				t.Fatalf("it is back before %d s", seconds)
			}
			time.Sleep(time.Nanosecond)
			if p.take(nil, false) != s || p.take(nil, false) != nil {
				t.Fatalf("after %d s it does not take just one request", seconds)
			}
		}
		began := time.Now()
		time.Sleep(time.Nanosecond)
		if !p.give(s, served, nil, began).back || p.take(nil, false) != s || p.take(nil, false) != s {
			t.Fatal("a success does not end its trial")
		}
		if p.give(s, broken, io.EOF, began).out != nil {
			t.Error("one slow request ousts a server that has answered another since")
		}
	})
}

func TestTheSequenceLongestUnusedIsForgotten(t *testing.T) {
	var s sequences
	for number := range uint64(maxSequences) {
		s.open(infer.Sequence{Number: number + 1}, nil)
	}
	s.find(infer.Sequence{Number: 1})
	s.open(infer.Sequence{Text: "one more"}, nil)
	_, first := s.find(infer.Sequence{Number: 1})
	_, second := s.find(infer.Sequence{Number: 2})
	if open, forgotten := s.counts(); !first || second || open != maxSequences || forgotten != 1 {
		t.Errorf("first %t, second %t, %d open, %d forgotten", first, second, open, forgotten)
	}
}
