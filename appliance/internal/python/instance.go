package python

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"gantry/pipeline/infer"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second
	// A process that replaced another is itself replaced for an exception only after renewalFactor times what its start took.
	// So clients that keep sending what makes a model raise cannot keep it from the others.
	renewalFactor = 20
	// keptSequences is more than a model can have open.
	keptSequences = 1 << 16
)

// instance is a place for one process, which a supervisor keeps filled.
type instance struct {
	args map[string]string // for initialize

	// The executor's lock guards these.
	session   *session // nil while it starts again
	failure   error    // unless nil, why a batch should not wait for it
	busy      bool
	served    bool // the process has answered a batch
	renewable time.Time
	retire    chan struct{} // closed to ask for a new process

	// Since a restart, the sequences that have started, in two generations to bound them. The batch that runs owns them.
	sequences, older map[infer.Sequence]bool
}

// planInstances reads the instance groups, which the repository has filled in.
func planInstances(spec infer.Spec) (instances []*instance, err error) {
	var config struct {
		Groups []struct {
			Name, Kind string
			Count      int
			GPUs       []int
			Passive    bool
		} `json:"instance_group"`
	}
	if err := json.Unmarshal([]byte(spec.Config), &config); err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	for _, group := range config.Groups {
		if len(group.GPUs) == 0 {
			group.GPUs = []int{0}
		}
		for i := 0; i < group.Count*len(group.GPUs) && !group.Passive; i++ {
			instances = append(instances, &instance{args: map[string]string{
				"model_config": spec.Config, "model_name": spec.Name, "model_version": filepath.Base(spec.Dir), "model_repository": filepath.Dir(spec.Dir),
				"model_instance_name": group.Name + "_" + strconv.Itoa(i/len(group.GPUs)), "model_instance_kind": strings.TrimPrefix(group.Kind, "KIND_"),
				"model_instance_device_id": strconv.Itoa(group.GPUs[i%len(group.GPUs)]),
			}})
		}
	}
	return instances, nil
}

// admit refuses the rest of a sequence that began in an earlier process, which would be answered from the wrong state.
func (in *instance) admit(request *infer.Request) error {
	id := infer.Sequence{Number: request.Sequence.Number, Text: request.Sequence.Text}
	if in.sequences == nil || request.Instance == 0 || id == (infer.Sequence{}) {
		return nil
	}
	if !request.Sequence.Start && !in.sequences[id] && !in.older[id] {
		return infer.Errorf(infer.ErrInvalid, "model '%s' was restarted, and has lost the state of this sequence; start it again", in.args["model_name"])
	}
	if len(in.sequences) >= keptSequences {
		in.sequences, in.older = map[infer.Sequence]bool{}, in.sequences
	}
	in.sequences[id] = true
	return nil
}

func (e *executor) publish(in *instance, s *session, renewable time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	in.session, in.failure, in.served, in.renewable, in.retire = s, nil, false, renewable, make(chan struct{})
	e.announce()
}

// withdraw takes an instance's process out of use. It reports whether that had served, and whether a batch is still in it.
func (e *executor) withdraw(in *instance) (served, busy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	in.session = nil
	return in.served, in.busy
}

func (e *executor) setFailure(in *instance, failure error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	in.failure = failure
	e.announce()
}

// supervise keeps an instance running until the executor closes. The pause grows with each process that ends without having served.
func (e *executor) supervise(in *instance, s *session) {
	log := e.log.With("instance", in.args["model_instance_name"])
	var pause time.Duration
	for {
		var failure error
		select {
		case <-s.ended:
			failure = s.failure
		case <-in.retire:
		case <-e.life.Done():
		}
		served, busy := e.withdraw(in)
		if failure != nil || busy {
			s.abort()
		} else {
			s.finalize()
		}
		if served || failure == nil {
			pause = 0
		}
		for failedStart := false; ; failedStart = true {
			if e.life.Err() != nil {
				return
			}
			if failure != nil {
				log.Error("python model failed", "err", failure, "restart_in", pause)
			}
			if failedStart || pause > soonEnough {
				e.setFailure(in, failure)
			}
			s, failure = e.restart(in, pause)
			if pause = min(max(2*pause, firstPause), longestPause); failure == nil {
				break
			}
		}
		log.Info("python model restarted")
	}
}

func (e *executor) restart(in *instance, pause time.Duration) (*session, error) {
	select {
	case <-time.After(pause + rand.N(pause/10+1)):
	case <-e.life.Done():
		return nil, e.life.Err()
	}
	began := time.Now()
	s, err := e.importModel(e.life)
	if err == nil {
		err = e.initialize(e.life, s, in)
	}
	if err != nil {
		return nil, err
	}
	e.awaitIdle(in)
	in.sequences, in.older = map[infer.Sequence]bool{}, nil
	e.publish(in, s, time.Now().Add(renewalFactor*time.Since(began)))
	return s, nil
}

// awaitIdle waits for the batch that failed with the last process to leave.
func (e *executor) awaitIdle(in *instance) {
	for {
		e.mu.Lock()
		busy, changed := in.busy, e.changed
		e.mu.Unlock()
		if !busy {
			return
		}
		<-changed
	}
}
