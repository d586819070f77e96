package kserve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
)

const (
	// A stream is not read further while its requests hold this fraction of the limits on their number or their memory.
	streamShare = 4
	// drainPoll is how often a draining server looks whether a stream can end.
	drainPoll = 50 * time.Millisecond
)

// One of these is the parameters field of every response to an accepted request. They are encoded once and attached as
// unknown bytes, since encoding the map each time took a tenth of a stream's CPU.
var finalMark, moreMark = encodeMark(true), encodeMark(false)

func encodeMark(final bool) []byte {
	mark, _ := proto.Marshal(&tritonpb.ModelInferResponse{Parameters: map[string]*tritonpb.InferParameter{
		"triton_final_response": {ParameterChoice: &tritonpb.InferParameter_BoolParam{BoolParam: final}},
	}})
	return mark
}

// inferStream is one ModelStreamInfer call. Its handler reads the requests, and each runs on a goroutine of its own.
// While it is idle it holds no model and no share of the limits.
type inferStream struct {
	server   *grpcServer
	stream   grpc.ServerStream
	receiver *receiver
	strict   bool          // an accepted request's error ends the stream
	answered chan struct{} // closed once the latest request has had its response
	running  sync.WaitGroup
	sending  chan struct{} // has a token while one sends, as the responses of decoupled requests leave out of turn

	mu        sync.Mutex
	room      sync.Cond
	requests  int
	bytes     int64
	sequences map[sequenceKey]chan struct{} // closed once the sequence's latest request has left the model
	sequenced bool                          // whether it has ever carried a sequence
}

type sequenceKey struct {
	model string
	id    infer.Sequence // without its flags
}

// streamRequest is one request of a stream, and its response.
type streamRequest struct {
	id       string
	version  string // as the client wrote it
	ticket   *ticket
	call     *call
	refusal  error // why it was not accepted
	bytes    int64
	sequence sequenceKey
	// A request runs after the previous one of its sequence, and is answered after the previous one of its stream.
	// One to a decoupled model is outside the second order.
	previousRan, ran           chan struct{}
	previousAnswered, answered chan struct{}
}

func (s *grpcServer) inferStream(stream grpc.ServerStream, r *receiver) error {
	ctx := stream.Context()
	isTrue := func(value string) bool { return strings.EqualFold(value, "true") }
	st := &inferStream{
		server: s, stream: stream, receiver: r, sequences: map[sequenceKey]chan struct{}{}, sending: make(chan struct{}, 1),
		strict: slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, "triton_grpc_error"), isTrue),
	}
	st.room.L = &st.mu
	s.compressResponses(ctx, r)
	defer context.AfterFunc(s.drained, st.endWhenIdle)()
	defer st.running.Wait()
	for {
		st.waitForRoom()
		if err := r.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := st.take(); err != nil {
			return err
		}
	}
}

func (st *inferStream) waitForRoom() {
	limits := st.server.limiter
	st.mu.Lock()
	defer st.mu.Unlock()
	for st.requests > 0 && (st.requests >= limits.maxRequests/streamShare || st.bytes >= limits.maxTotalBytes/streamShare) {
		st.room.Wait()
	}
}

// take reads the message that has begun, and starts its request. An error means that the stream is broken.
func (st *inferStream) take() error {
	st.mu.Lock()
	st.requests++
	st.mu.Unlock()
	e := &streamRequest{answered: make(chan struct{})}
	st.receiver.watch()
	e.refusal = st.server.safely(func() error { return st.read(e) })
	broken := st.receiver.skip()
	st.receiver.rest()
	if e.refusal != nil || !e.call.decoupled() {
		e.previousAnswered, st.answered = st.answered, e.answered
	}

	st.mu.Lock()
	if e.ticket != nil {
		e.bytes = e.ticket.bytes
		st.bytes += e.bytes
	}
	if e.refusal == nil && inSequence(&e.call.request) {
		id := e.call.request.Sequence
		e.sequence = sequenceKey{e.call.model.Name(), infer.Sequence{Number: id.Number, Text: id.Text}}
		e.previousRan, e.ran = st.sequences[e.sequence], make(chan struct{})
		st.sequences[e.sequence], st.sequenced = e.ran, true
	}
	st.mu.Unlock()
	st.running.Go(func() { st.serve(e) })
	if broken != nil {
		return malformed(broken)
	}
	return nil
}

func (st *inferStream) read(e *streamRequest) error {
	s, request := st.server, &tritonpb.ModelInferRequest{}
	d := &decoder{limiter: s.limiter, skim: true}
	if e.ticket, d.refusal = s.limiter.admit(); d.refusal == nil {
		d.charge = e.ticket.reserve
	}
	err := st.receiver.decode(d, request)
	if e.id = validText(request.GetId()); err != nil {
		return err
	}
	e.version = request.GetModelVersion()
	if e.call, err = s.begin(request.GetModelName(), request.GetModelVersion(), e.ticket); err != nil {
		return err
	}
	if err := readRequest(st.stream.Context(), e.call, request); err != nil {
		return err
	}
	return e.call.accept()
}

func (st *inferStream) serve(e *streamRequest) {
	defer st.finish(e)
	err := e.refusal
	if err == nil {
		err = st.server.safely(func() error { return st.run(e) })
	}
	if err == nil {
		return
	}
	st.leaveModel(e)
	await(e.previousAnswered)
	if st.strict && e.refusal == nil {
		st.receiver.abort(classify(err).grpc, "%s", message(err))
		return
	}
	response := &tritonpb.ModelStreamInferResponse{ErrorMessage: message(err), InferResponse: &tritonpb.ModelInferResponse{Id: e.id}}
	if e.refusal == nil {
		response.InferResponse.ModelName = e.call.model.Name()
		response.GetInferResponse().ProtoReflect().SetUnknown(finalMark)
	}
	st.sending <- struct{}{}
	defer func() { <-st.sending }()
	_ = sendStreamed(st.stream, response) // a failure has ended the stream
}

func (st *inferStream) run(e *streamRequest) error {
	await(e.previousRan)
	ctx := st.stream.Context()
	if err := ctx.Err(); err != nil {
		return err
	}
	if e.call.decoupled() {
		e.call.request.Executed = func() { st.leaveModel(e) }
	}
	hadFinal, err := e.call.runStreamed(ctx, func(outputs []output, final bool) error {
		return st.respond(e, responseOf(e.call, outputs), final)
	})
	if err != nil || hadFinal {
		return err
	}
	if st.leaveModel(e); !e.call.emptyFinal {
		return nil
	}
	return st.respond(e, &tritonpb.ModelInferResponse{ModelName: e.call.model.Name(), ModelVersion: e.version, Id: e.id}, true)
}

func (st *inferStream) respond(e *streamRequest, response *tritonpb.ModelInferResponse, final bool) error {
	mark := moreMark
	if final {
		mark = finalMark
		st.leaveModel(e)
	}
	response.ProtoReflect().SetUnknown(mark)
	await(e.previousAnswered)
	st.sending <- struct{}{}
	defer func() { <-st.sending }()
	if err := send(st.stream, response, true); err != nil {
		return cmp.Or(st.stream.Context().Err(), err)
	}
	return nil
}

// await needs no context: whatever a request waits for in the end returns when the stream does.
func await(done chan struct{}) {
	if done != nil {
		<-done
	}
}

// leaveModel lets the next request of the sequence run.
func (st *inferStream) leaveModel(e *streamRequest) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if e.ran == nil {
		return
	}
	if st.sequences[e.sequence] == e.ran {
		delete(st.sequences, e.sequence)
	}
	close(e.ran)
	e.ran = nil
}

func (st *inferStream) finish(e *streamRequest) {
	close(e.answered)
	if e.call != nil {
		e.call.end()
	}
	if e.ticket != nil {
		e.ticket.release()
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.requests--
	st.bytes -= e.bytes
	st.room.Signal()
}

// endWhenIdle keeps a client that leaves its stream open from holding up a draining stop.
func (st *inferStream) endWhenIdle() {
	for ticks := time.Tick(drainPoll); ; {
		st.mu.Lock()
		busy, sequenced := st.requests > 0, st.sequenced
		st.mu.Unlock()
		if !busy && (!sequenced || st.server.repo.OpenSequences() == 0) {
			st.receiver.abort(codes.Unavailable, "%s", errDraining)
			return
		}
		select {
		case <-ticks:
		case <-st.stream.Context().Done():
			return
		}
	}
}
