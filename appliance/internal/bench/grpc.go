package bench

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/kserve"
	"gantry/internal/tritonpb"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
)

// decodingTime is enough for a steady median of work that needs no warming.
const decodingTime = time.Second

// GRPC times one client of the real KServe server on loopback, beside libjpeg-turbo merely decoding the same file.
func (b *Bench) GRPC(ctx context.Context, picture *Picture) (*Report, error) {
	alone, err := timeDecoding(ctx, picture, min(b.Duration, decodingTime))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("serve gRPC on loopback: %w", err)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	server := kserve.New(b.Repository, kserve.Options{Log: b.Log}).GRPC()
	defer server.GracefulStop()
	serving.Go(func() { _ = server.Serve(listener) }) // a failure shows in the client's calls

	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	r, err := b.timePictures(ctx, "grpc", picture, 1, b.overGRPC(ctx, conn, picture))
	if err != nil {
		return nil, err
	}
	r.Beside = &Peer{
		Name: "libjpeg-turbo at full size on one core", PerSecond: ratio(1000, alone.Mean), Latency: &alone,
		Ratio: ratio(alone.P50, r.Latency.P50),
	}
	return r, nil
}

func (b *Bench) overGRPC(ctx context.Context, conn *grpc.ClientConn, picture *Picture) func() (sample, error) {
	client, image := tritonpb.NewGRPCInferenceServiceClient(conn), tensor.FromElements(picture.data)
	defer image.Release()
	request := &tritonpb.ModelInferRequest{
		ModelName:        b.ensemble.Name(),
		Inputs:           []*tritonpb.ModelInferRequest_InferInputTensor{{Name: imageInput, Datatype: image.Type.String(), Shape: image.Shape}},
		RawInputContents: [][]byte{append([]byte(nil), image.Bytes()...)},
	}
	return func() (sample, error) {
		began := time.Now()
		response, err := client.ModelInfer(ctx, request)
		s := sample{took: time.Since(began)}
		for _, output := range response.GetOutputs() {
			if output.GetName() == scoresOutput {
				s.boxes = int(output.GetShape()[0])
			}
		}
		if ctx.Err() != nil {
			err = ctx.Err() // gRPC's own error for this does not unwrap to it
		}
		return s, err
	}
}

func timeDecoding(ctx context.Context, picture *Picture, duration time.Duration) (Latency, error) {
	pool := tensor.NewPool(nil)
	defer pool.Close()
	var times []time.Duration
	for first := time.Now(); len(times) == 0 || time.Since(first) < duration && ctx.Err() == nil; {
		began := time.Now()
		decoded, err := decode.Image(picture.data, pool, decode.Fit{})
		if err != nil {
			return Latency{}, err
		}
		times = append(times, time.Since(began))
		decoded.Release()
	}
	return latencyOf(times), ctx.Err()
}
