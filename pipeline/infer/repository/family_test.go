package repository_test

import (
	"testing"

	"gantry/pipeline/infer"
)

func TestModelsThatWereAddedTogetherStayTogether(t *testing.T) {
	family := func(t *testing.T, step string) *site {
		s := newSite(t, explicit("ab"), append(pair(), model("b", step))...)
		s.write("a/2/", "")
		s.write("b/2/", "")
		return s
	}
	const builtIn = `backend: "gantry"`
	inBubble(t, "a load of the network brings its steps", func(t *testing.T) {
		s := family(t, builtIn)
		s.ok(s.reload("a"))
		s.expect("ab", 2002)
	})
	inBubble(t, "a broken step holds the ensemble back", func(t *testing.T) {
		s := family(t, builtIn)
		s.write("b/2/broken", "")
		s.ok(s.reload("a"))
		s.expect("a", 2)
		s.expect("ab", 1001)
	})
	inBubble(t, "an unloaded step stays so", func(t *testing.T) {
		s := family(t, builtIn)
		s.ok(s.Unload("b", false))
		s.ok(s.reload("a"))
		_, err := s.Model("b", 0)
		expectError(t, err, infer.ErrNotFound, "load it first")
	})
	inBubble(t, "other ensembles are as in Triton", func(t *testing.T) {
		s := family(t, plain)
		s.ok(s.reload("a"))
		s.expect("ab", 2001)
	})
	inBubble(t, "the classify step follows the network's labels", func(t *testing.T) {
		s := newSite(t, polling(), model("m", plain, "1", "2"), model("m_classify", plain+" version_policy { all {} }", "1", "2"))
		s.tries.Store(0)
		s.write("m/2/labels.txt", "cat")
		if s.polls(); s.tries.Load() != 2 {
			t.Errorf("%d loads, want version 2 of both", s.tries.Load())
		}
	})
}
