package e2e

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gantry/appliance/internal/testbroker"
)

// delivery is a box that counts the walker, with a cable to a persistent broker that has a persistent subscriber.
type delivery struct {
	*site
	box    appliance
	broker *testbroker.Broker
	cable  *testbroker.Cable
	client *testbroker.Subscriber
}

func newDelivery(t *testing.T) *delivery {
	t.Helper()
	d := &delivery{site: newSite(t, seededModel(t)), broker: testbroker.Start(t, testbroker.Options{Persistent: true})}
	d.cable, d.client = d.broker.Cable(t), d.broker.SubscribePersistently()
	_, entry := walkerCamera(t, "dock", 1.5, "")
	d.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s]", d.cable.Address, entry)
	// The box's backlog, and the age of these messages, tell a fault of the box from one of the broker.
	t.Cleanup(func() {
		for _, topic := range []string{"gantry/line3/box", stateTopic("dock")} {
			if got := d.client.All(topic); t.Failed() && len(got) > 0 {
				t.Logf("the last on %s, %v ago: %s", topic, time.Since(got[len(got)-1].Received), got[len(got)-1].Payload)
			}
		}
	})
	d.box = d.run()
	d.awaitCrossing()
	return d
}

// awaitCrossing waits for one that happens after the call.
func (d *delivery) awaitCrossing() {
	d.t.Helper()
	now := time.Now()
	d.client.Await(eventsTopic("dock"), func(m testbroker.Message) bool {
		return m.Fields["kind"] == "line_crossed" && must(time.Parse(time.RFC3339, m.Fields["time"].(string)))(d.t).After(now)
	})
}

// finish stops the box once it has caught up, and checks everything that the subscriber got in the last epoch.
func (d *delivery) finish() {
	d.t.Helper()
	d.awaitCrossing()
	d.box.stop()
	d.client.Sync()
	auditEvents(d.t, d.client.All(eventsTopic("dock")), d.client.All(stateTopic("dock")))
}

func (d *delivery) awaitAlarm(alarm string) {
	d.t.Helper()
	d.client.Await("gantry/line3/box", has("store_alarm", alarm))
}

// TestNoEventIsLost has a round for each of GANTRY_TEST_ROUNDS. A round is a kill -9, a clean stop of the broker and a
// cut connection, in random order and at random moments, with no wait for the box to recover from the one before.
func TestNoEventIsLost(t *testing.T) {
	rounds := must(strconv.Atoi(cmp.Or(os.Getenv("GANTRY_TEST_ROUNDS"), "3")))(t)
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("GANTRY_TEST_SEED"), "1"), 10, 64))(t)
	random := rand.New(rand.NewPCG(seed, 0))
	moment := func() { time.Sleep(time.Duration(random.Int64N(int64(1200 * time.Millisecond)))) }
	d := newDelivery(t)
	// A failing cable leaves events under way, for the fault that follows to strike.
	fray := func() { []func(){d.cable.LoseAnswers, d.cable.LoseMessages, func() {}}[random.IntN(3)]() }
	crash := func() {
		d.box.kill()
		d.cable.Cut()
		d.box = d.run()
	}
	faults := []func(){crash, d.cable.Cut, func() {
		d.broker.Stop()
		d.cable.Cut()
		moment()
		d.broker.Restart()
		moment() // the box may return before the subscriber does
		d.client.Resume()
	}}
	for range rounds {
		for _, fault := range random.Perm(len(faults)) {
			moment()
			fray()
			moment()
			faults[fault]()
		}
		d.awaitCrossing()
	}
	d.finish()
	events := d.client.All(eventsTopic("dock"))
	if first, last := events[0].Fields["epoch"], events[len(events)-1].Fields["epoch"]; first != last {
		t.Errorf("the epoch went from %v to %v", first, last)
	}
	t.Logf("%d rounds with seed %d", rounds, seed)
}

func TestAFullDiskOrADamagedStoreRaisesTheAlarmAndDetectionGoesOn(t *testing.T) {
	d := newDelivery(t)
	store := filepath.Join(d.dir, "state", "store.db")
	good := d.client.Await(stateTopic("dock"), has("quality", "good"))
	file := must(os.Stat(store))(t)

	// A limit of 0 on the size of files fails every write, as a full disk does, and needs no right to mount one.
	var usual unix.Rlimit
	pid := d.box.command.Process.Pid
	check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
	check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}, nil))
	d.awaitAlarm("disk_full")
	d.client.Skip()
	for _, occupied := range []bool{true, false} {
		d.client.Await(stateTopic("dock"), func(m testbroker.Message) bool { return parseState(t, m).Zones.Bay.Occupied == occupied })
	}
	expectUndisturbed(t, d.client, "dock", good)
	if !os.SameFile(file, must(os.Stat(store))(t)) {
		t.Error("the store was replaced")
	}
	check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil))
	d.awaitAlarm("")
	d.finish()

	damaged := must(os.ReadFile(store))(t)
	copy(damaged, bytes.Repeat([]byte("damage"), 2*os.Getpagesize()/6))
	check(t, os.WriteFile(store, damaged, 0o600))
	d.client.Skip()
	d.box = d.run()
	d.awaitAlarm("damaged")
	if state := d.client.Await(stateTopic("dock"), has("quality", "good")); state.Fields["epoch"] == good.Fields["epoch"] {
		t.Errorf("the totals began again, and the epoch did not: %s", state.Payload)
	}
	d.finish()
	kept := must(filepath.Glob(store + ".damaged*"))(t)
	if len(kept) != 1 || !bytes.Equal(must(os.ReadFile(kept[0]))(t), damaged) {
		t.Errorf("the damaged file should be kept as it was: %v", kept)
	}
}
