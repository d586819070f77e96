package remote_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline/infer"
)

func TestTheServerWithFewestInFlightIsChosen(t *testing.T) {
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+", "+b.grpc))
	for _, who := range "abab" {
		f.expect(string(who))
	}
	held := f.later(t.Context(), "wait", infer.Request{})
	<-a.entered
	for range 3 {
		f.expect("b")
	}
	if running := must(f.repo.Model("m", 0)).RunningFor(); running != 0 || f.metric("in_flight", a.http) != 1 {
		t.Errorf("the watchdog sees %s of a wait for a server, with %g in flight", running, f.metric("in_flight"))
	}
	close(a.proceed)
	if who := <-held; who != "a" || f.metric("requests_total", "ok") != 8 || f.metric("sent_bytes_total") == 0 {
		t.Errorf("%s answered, and %g are counted", who, f.metric("requests_total", "ok"))
	}
}

func TestAFailingServersRequestsGoElsewhereUntilItReturns(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"dies": die, "hangs": hang, "busy": status(503), "gateway": status(502), "unloaded": status(404), "denies": status(401),
		"nonsense": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"other outputs": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"outputs":[{"name":"y","datatype":"INT32","shape":[1],"data":[1]}]}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := server(t, "a"), server(t, "b")
			timeout, answered := "1h", (*node).expect
			if name == "hangs" { // a busy test machine may make b miss so short a time too
				timeout, answered = "500ms", (*node).await
			}
			f := front(t, remoteConfig("servers", a.http+" "+b.http, "timeout", timeout, "check_interval", "100ms"))
			a.fail("/infer", fault) // its checks still pass
			for !strings.Contains(f.log.String(), "out of use") {
				answered(f, "b")
			}
			if f.metric("retries_total") == 0 || strings.Count(f.log.String(), "goes elsewhere") != 1 {
				t.Errorf("%g retries, and the log:\n%s", f.metric("retries_total"), &f.log)
			}
			a.fail("", nil)
			f.await("a")
		})
	}
}

func TestARequestSurvivesTheDeathOfItsServer(t *testing.T) {
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.grpc+","+b.grpc))
	close(b.proceed)
	held := f.later(t.Context(), "wait", infer.Request{})
	<-a.entered
	a.rpc.Stop()
	if who := <-held; who != "b" {
		t.Errorf("got %s", who)
	}
}

func TestASilentServersRequestsMoveBeforeTheirTimeout(t *testing.T) {
	t.Parallel()
	a, b := server(t, "a"), server(t, "b")
	f := front(t, listed+remoteConfig("servers", a.http+","+b.http, "timeout", "1h", "check_timeout", "700ms"))
	close(b.proceed)
	var held <-chan string
	for held == nil {
		sent := f.later(t.Context(), "wait", infer.Request{})
		select {
		case <-a.entered:
			held = sent
		case <-sent:
		}
	}
	a.fail("", hang)
	// On a busy test machine b may miss a check too.
	if who := <-held; who != "b" && !strings.Contains(who, b.http+": no answer within") {
		t.Errorf("got %s", who)
	}
	a.fail("", nil)
	f.await("a")
}

func TestWhatWouldFailAnywhereIsSentOnce(t *testing.T) {
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+","+b.grpc, "fallback", "spare"))
	for range 10 {
		if _, err := f.ask("mistake"); !errors.Is(err, infer.ErrInvalid) || !strings.HasSuffix(err.Error(), "x is a mistake") {
			t.Fatalf("got %v", err)
		}
	}
	_, err := f.ask("crash")
	expectError(t, err, a.http, io.ErrNoProgress.Error())
	ctx, cancel := context.WithCancel(t.Context())
	left := f.later(ctx, "wait", infer.Request{})
	<-b.entered
	cancel()
	<-left
	if runs := a.runs.Load() + b.runs.Load() + f.runs.Load(); runs != 12 || f.metric("server_up") != 2 {
		t.Errorf("12 requests ran %d times, and left %g servers in use", runs, f.metric("server_up"))
	}
}

func TestACamerasRequestHasItsOwnTimeoutAndSurvivesAnyFailure(t *testing.T) {
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+","+b.http, "fallback", "spare", "timeout", "1h", "camera_timeout", "50ms"))
	a.fail("/infer", status(500))
	b.fail("/infer", hang)
	if who, err := f.send(t.Context(), "", infer.Request{Live: true}); who != "front" {
		t.Errorf("got %q, %v", who, err)
	}
}

func TestTheFallbackIsNeverSilent(t *testing.T) {
	for fallback, who := range map[string]string{"spare": "front", "spare:1": "front", "model.onnx": "frontmodel.onnx"} {
		a := server(t, "a")
		a.fail("", die)
		f := front(t, remoteConfig("servers", a.http, "fallback", fallback)) // which also has its tensors from the fallback
		for range 5 {
			f.expect(who)
		}
		outages := f.backend.Outages()
		if len(outages) != 1 || outages[0].Engine != "test" || !strings.Contains(outages[0].Reason, a.http) ||
			f.metric("fallback_requests_total") != 5 || f.metric("fallback_active") != 1 || strings.Count(f.log.String(), "fallback is answering") != 1 {
			t.Errorf("outages %v, and the log:\n%s", outages, &f.log)
		}
		a.fail("", nil)
		f.await("a")
		if len(f.backend.Outages()) != 0 || f.metric("fallback_active") != 0 || !strings.Contains(f.log.String(), "answering again") {
			t.Errorf("outages %v, and the log:\n%s", f.backend.Outages(), &f.log)
		}
	}
}

func TestWithNoServerAndNoFallbackTheModelIsUnavailable(t *testing.T) {
	a := server(t, "a")
	a.fail("", status(503))
	f := front(t, listed+remoteConfig("servers", a.http))
	_, err := f.ask("")
	if expectError(t, err, "no server can run model 'm'", a.http, "503"); !errors.Is(err, infer.ErrUnavailable) || f.metric("unserved_total") != 1 {
		t.Errorf("got %v", err)
	}
	a.fail("", nil)
	f.await("a")
}

func TestASequenceStaysWhereItBegan(t *testing.T) {
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+","+b.http, "fallback", "spare"))
	step := func(s infer.Sequence, want string) {
		t.Helper()
		if got := <-f.later(t.Context(), "", infer.Request{Sequence: s}); got != want && (len(want) < 6 || !strings.Contains(got, want)) {
			t.Fatalf("%+v: want %q, got %q", s, want, got)
		}
	}
	step(infer.Sequence{Number: 1, Start: true}, "a")
	step(infer.Sequence{Text: "1", Start: true}, "b")
	for range 3 {
		step(infer.Sequence{Number: 1}, "a")
	}
	a.fail("/infer", status(503))
	step(infer.Sequence{Number: 1}, "HTTP 503")
	a.fail("/ready", status(503)) // as when it is shutting down
	f.awaitUp(1)
	step(infer.Sequence{Number: 1}, "a")
	a.fail("", die)
	step(infer.Sequence{Number: 1}, "the sequence is lost")
	step(infer.Sequence{Number: 1}, "START flag")
	step(infer.Sequence{Text: "1", End: true}, "b")
	b.fail("", die)
	step(infer.Sequence{Number: 1, Start: true}, "front")
	b.fail("", nil)
	f.await("b")
	step(infer.Sequence{Number: 1, End: true}, "front")
	if open := f.metric("open_sequences"); open != 0 {
		t.Errorf("%g sequences are open", open)
	}
}

func TestLoopsEnd(t *testing.T) {
	a, b, far := newNode(t, "a"), newNode(t, "b"), server(t, "real")
	a.open(map[string]string{"m": listed + remoteConfig("servers", b.http)})
	b.open(map[string]string{"m": listed + remoteConfig("servers", a.http)})
	a.awaitUp(1)
	_, err := a.ask("")
	expectError(t, err, "forwarding loop")

	own := newNode(t, "own") // a list that is copied to every machine, itself included
	own.open(map[string]string{"m": listed + remoteConfig("servers", own.http+","+far.http)})
	own.awaitUp(2)
	for range 4 {
		own.expect("real")
	}
	if own.metric("server_up", own.http) != 0 || own.metric("retries_total") != 1 {
		t.Errorf("the loop stays in use:\n%s", &own.log)
	}
}

func TestAsAStepOfAnEnsemble(t *testing.T) {
	a := server(t, "a")
	f := newNode(t, "front").open(map[string]string{
		"far": remoteConfig("servers", a.grpc, "model", "m", "version", "same"),
		"m": listed + `platform: "ensemble" ensemble_scheduling { step { model_name: "far" model_version: -1
			input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }`,
	})
	f.expect("a")
}

func TestADecoupledModelMovesOnlyBeforeItsFirstResponse(t *testing.T) {
	const decoupled = "model_transaction_policy { decoupled: true } "
	open := func(name string) *node {
		return newNode(t, name).open(map[string]string{"m": decoupled + `backend: "test"`})
	}
	a, b, c := open("a"), open("b"), open("c")
	f := front(t, decoupled+remoteConfig("servers", a.grpc+","+b.grpc+","+c.grpc))
	heard := make(chan string, 10)
	request := infer.Request{Emit: func(response infer.Tensors) error {
		heard <- string(response["y"].Elements()[0])
		return nil
	}}
	if _, err := f.send(t.Context(), "thrice", request); err != nil || len(heard) != 3 || <-heard+<-heard+<-heard != "aaa" {
		t.Fatalf("%d responses are left, and %v", len(heard), err)
	}
	close(c.proceed)
	held := f.later(t.Context(), "wait", request)
	<-b.entered
	b.rpc.Stop()
	if end, who := <-held, <-heard; end != "" || who != "c" {
		t.Fatalf("got %q from %s", end, who)
	}
	held = f.later(t.Context(), "once", request)
	<-heard
	a.rpc.Stop()
	if end := <-held; !strings.Contains(end, a.grpc) || len(heard) != 0 {
		t.Errorf("got %q, and %d more responses", end, len(heard))
	}
}

func TestACameraDoesNotWaitOutALateServer(t *testing.T) {
	t.Parallel()
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+","+b.http, "fallback", "spare", "camera_timeout", "4s"))
	look := func() string { return <-f.later(t.Context(), "", infer.Request{Live: true}) }
	testbroker.Eventually(t, "a's turn", func() bool { return look() == "b" })
	a.fail("/infer", hang)
	// On a busy test machine b may be late too.
	if who := look(); who != "b" && who != "front" || f.metric("in_flight", a.http) == 0 {
		t.Errorf("%s answered, with %g in flight at the late server", who, f.metric("in_flight", a.http))
	}
	b.fail("/infer", hang)
	if who := look(); who != "front" || f.metric("in_flight", b.http) == 0 {
		t.Errorf("%s answered, with %g in flight at the late server", who, f.metric("in_flight", b.http))
	}
}

func TestACameraIsNeverAnsweredByAServersCanary(t *testing.T) {
	a := newNode(t, "a").open(map[string]string{"m": `backend: "test"`, "m/2/canary.json": ""})
	order := must(canary.ParseOrder([]byte(`{"share_percent":100}`)))
	must(a.canaries.Do(t.Context(), canary.Start, "m", order))
	f := front(t, remoteConfig("servers", a.http+","+a.grpc))
	for _, live := range []bool{true, true, false} {
		must(f.send(t.Context(), "", infer.Request{Live: live}))
	}
	if answered := a.canaries.Statuses()[0].Trial.Answered; answered != 1 {
		t.Errorf("the canary answered %d requests, and one was no camera's", answered)
	}
}
