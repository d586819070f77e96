package feed

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
)

// audit is what one reader has learnt.
type audit struct {
	ids   map[string]string
	known map[string]bool
}

func (a audit) note(t *testing.T, events []Event) {
	for _, e := range events {
		key := fmt.Sprint(e.Camera, e.Seq)
		if id, repeat := a.ids[key]; repeat {
			equal(t, "id of "+key, e.ID, id)
		}
		a.ids[key], a.known[key] = e.ID, true
		for seq := e.From; seq <= e.To; seq++ {
			a.known[fmt.Sprint(e.Camera, seq)] = true
		}
	}
}

// Whatever befalls the store, short of a crash while its disk fails, each seq reaches each reader or is named by a gap.
func TestAnyRunOfMishapsAccountsForEverySeq(t *testing.T) {
	rounds, _ := strconv.Atoi(os.Getenv("GANTRY_TEST_ROUNDS"))
	readers := []string{"mqtt", "sparkplug"}
	for seed := range uint64(max(rounds, 2)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				random, epoch, crossed := rand.New(rand.NewPCG(seed, 0)), r.Epoch(), 0
				audits := []audit{{map[string]string{}, map[string]bool{}}, {map[string]string{}, map[string]bool{}}}
				heal := func() { r.fault.Store(nil); r.pass(retryPeriod + tickPeriod) }
				for range 50 {
					switch reader, n := random.IntN(2), 1+random.IntN(200); random.IntN(13) {
					case 0, 1, 2:
						r.cross("dock", n)
						crossed += n
					case 3:
						r.cross("yard", n)
					case 4, 5, 6, 7:
						// What is not acknowledged never arrived.
						if events := r.next(readers[reader], n); len(events) > 0 {
							events = events[:1+random.IntN(len(events))]
							audits[reader].note(t, events)
							r.Reader(readers[reader]).Ack(events[len(events)-1].Position)
						}
						r.Reader(readers[reader]).Rewind()
					case 8:
						r.failWith(syscall.ENOSPC)
					case 9, 10:
						heal()
					case 11:
						heal()
						r.crash()
						r.start()
					case 12:
						heal()
						r.damage(damages["zeroed"])
						equal(t, "damage is met", r.flush() != nil, true)
						heal()
					}
					equal(t, "total", r.gate().In, uint64(crossed))
				}
				heal()
				for range 3 { // one reader's gap is owed to the other too
					for i, name := range readers {
						audits[i].note(t, r.drain(name))
					}
				}
				equal(t, "epoch", r.Epoch(), epoch)
				equal(t, "backlog", r.Box().Backlog, 0)
				for i, name := range readers {
					for _, c := range r.configured {
						for seq := range c.Seq {
							equal(t, fmt.Sprint(name, " knows of ", c.name, seq+1), audits[i].known[fmt.Sprint(c.name, seq+1)], true)
						}
					}
				}
			}, smallStore, func(c *Config) { c.Readers = readers })
		})
	}
}
