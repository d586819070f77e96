package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline/infer"
)

const (
	// instancesPerServer is how many requests may be under way, unless instance_group says. The rest wait in the queue.
	instancesPerServer = 32
	// spillShown is how long a request that the fallback took shows as an outage, if no later one reaches a server.
	spillShown = 10 * time.Second
)

// process tells this run's models from those of the same name elsewhere.
var process = rand.Text()[:10]

// executor is one version of a remote model.
type executor struct {
	*settings
	backend     *Backend
	name        string
	version     int64
	mark        string // what it adds to a request's trail
	log         *slog.Logger
	description infer.Description
	pool        pool
	fallback    *fallback // nil if there is none
	sequences   sequences

	// life ends the tasks: the servers' watchers, and cameras' attempts.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	retries, fallbacks, unserved atomic.Uint64
	spilled                      atomic.Pointer[time.Time] // when the fallback last took a request, or nil if a server has since
	retryLog, fallbackLog        foldedLog
}

func newExecutor(b *Backend, spec infer.Spec, settings *settings) (*executor, error) {
	e := &executor{
		settings: settings, backend: b, name: spec.Name, version: spec.Version, stop: func() {},
		mark: url.QueryEscape(spec.Name) + "@" + process, log: cmp.Or(b.Log, slog.Default()).With("model", spec.Name),
	}
	e.pool.interval = settings.checkInterval
	for _, address := range settings.servers {
		s := &server{address: address}
		if err := s.connect(settings.client); err != nil {
			e.pool.close()
			return nil, err
		}
		e.pool.servers = append(e.pool.servers, s)
		if settings.tokenFile != "" && !address.TLS && !address.IsLoopback() {
			e.log.Warn("the token crosses the network unencrypted; use https:// or grpcs://", "server", address.String())
		}
	}
	return e, nil
}

func (e *executor) start(ctx context.Context, spec infer.Spec) (err error) {
	if e.fallback, err = e.backend.openFallback(ctx, spec, e.settings.fallback); err != nil {
		return fmt.Errorf("parameter fallback: %w", err)
	}
	own, err := e.findTensors(ctx, spec)
	if err != nil {
		return err
	}
	e.description = infer.Description{
		Inputs: own.Inputs, Outputs: own.Outputs, Decoupled: spec.Decoupled, Engine: Name, Precision: "unknown",
		Instances:       cmp.Or(spec.Instances, instancesPerServer*len(e.servers)),
		UsefulBatchSize: 1, // the servers make the batches
		RunningFor:      e.fallback.runningFor,
	}
	if e.sendJPEG {
		if err := checkDetector(e.description); err != nil {
			return fmt.Errorf("parameter send: %w", err)
		}
	}
	var checks sync.WaitGroup
	for _, s := range e.pool.servers {
		checks.Go(func() { e.check(ctx, s) })
	}
	checks.Wait()
	e.life, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, s := range e.pool.servers {
		e.tasks.Go(func() { e.watch(e.life, s) })
	}
	return ctx.Err()
}

func (e *executor) Describe() infer.Description { return e.description }

// Execute is given one request at a time, as the Description asks.
func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	results := make([]infer.Result, len(batch))
	for i, request := range batch {
		results[i].Outputs, results[i].Err = e.infer(request.Context(), request)
	}
	return results
}

func (e *executor) Close() error {
	e.backend.forget(e)
	e.stop()
	e.tasks.Wait()
	e.pool.close()
	return e.fallback.close()
}

// outage says why the servers do not serve, or nothing if they do.
func (e *executor) outage() string {
	var reasons []string
	for _, s := range e.pool.states() {
		if s.why != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %.300v", s.address, s.why))
		}
	}
	if len(reasons) == len(e.servers) {
		return strings.Join(reasons, "; ")
	}
	if at := e.spilled.Load(); at != nil && time.Since(*at) < spillShown {
		return "the servers are busy or failing"
	}
	return ""
}
