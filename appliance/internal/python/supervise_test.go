package python

import (
	"errors"
	"os"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/pipeline/infer"
)

func TestAFailingModelIsRestarted(t *testing.T) {
	t.Parallel()
	r := open(t, Options{}, map[string]string{"m/config.pbtxt": textIO})
	pid := r.run("out = os.getpid()")
	for _, c := range []struct {
		code    string
		phrases []string
	}{
		{"\nraise ValueError('no such part')", []string{"model 'm' raised ValueError: no such part", `"order.py", line 2`, "in obey"}},
		{"import ctypes\nctypes.string_at(0)", []string{"died (signal: segmentation fault", `"order.py", line 2`}},
		{"os._exit(3)", []string{"died (exit status 3)"}},
		{"os.write(3, b'not a message'); time.sleep(600)", []string{"sent what cannot be taken"}},
	} {
		r.refuse(c.code, c.phrases...)
		next := r.run("out = os.getpid()")
		if running(pid) {
			t.Errorf("after %q, process %s still runs", c.code, pid)
		}
		pid = next
	}

	r.write("m/1/.broken", "")
	r.refuse("os._exit(0)", "died")
	_, err := r.try("out = 1")
	if expectError(t, err, "is down", "OSError: no licence"); !errors.Is(err, infer.ErrUnavailable) {
		t.Errorf("%v is not of the kind that a client retries", err)
	}
	r.log.Await(t, "restart_in=250ms")
	r.must(os.Remove(r.dir + "/m/1/.broken"))
	testbroker.Eventually(t, "the model's return", func() bool {
		_, err := r.try("out = 1")
		return err == nil
	})
}

func TestAHangSaysWhere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, code string }{
		"holding the interpreter's lock": {textIO, "import ctypes\nctypes.PyDLL(None).sleep(600)"},
		"in a thread that streams":       {decoupled, "def stuck():\n    time.sleep(600)\nthreading.Thread(target=stuck).start()"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := open(t, Options{Timeout: time.Second}, map[string]string{"m/config.pbtxt": c.config})
			r.refuse(c.code, "model 'm' hung", "time limit of 1s", `"order.py", line 2`)
			r.expect("send(reply('back'), FINAL)", "back")
		})
	}
}

func TestAStreamThatOutlastsItsClientIsNoHang(t *testing.T) {
	s := &session{model: &executor{spec: infer.Spec{Decoupled: true}}}
	if s.respond(message{Kind: "response", ID: 7}); s.heard.IsZero() {
		t.Error("a response to a client that has left counts as silence")
	}
}

func TestASequenceKeepsItsProcess(t *testing.T) {
	t.Parallel()
	r := open(t, Options{}, map[string]string{
		"m/config.pbtxt": textIO + "instance_group { count: 2 kind: KIND_CPU } sequence_batching { max_sequence_idle_microseconds: 600000000 }",
	})
	step := func(id uint64, start bool, code string) (string, error) {
		return r.send(t.Context(), code, infer.Sequence{Number: id, Start: start})
	}
	pids := map[uint64]string{}
	for _, id := range []uint64{1, 2, 2, 2, 1, 1, 2} {
		pid, err := step(id, pids[id] == "", "out = os.getpid()")
		r.must(err)
		if pids[id] != "" && pids[id] != pid || pids[3-id] == pid {
			t.Fatalf("sequence %d ran in %s, after %v", id, pid, pids)
		}
		pids[id] = pid
	}
	_, err := step(2, false, "1 / 0")
	expectError(t, err, "ZeroDivisionError")
	_, err = step(1, false, "os._exit(1)")
	expectError(t, err, "died")
	_, err = step(1, false, "out = 1")
	expectError(t, err, "has lost the state of this sequence")
	for _, start := range []bool{true, false} {
		_, err = step(1, start, "out = 1")
		r.must(err)
	}
	if pid, err := step(2, false, "out = os.getpid()"); pid != pids[2] {
		t.Errorf("the other sequence moved from %s to %s: %v", pids[2], pid, err)
	}
}
