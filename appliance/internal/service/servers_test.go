package service

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/tritonpb"
)

func TestTheAPIDetectsBesideCamerasAndIsDrainedAtTheStop(t *testing.T) {
	r := newRig(t, "dock")
	r.config.Server.GRPC = testbroker.FreeAddress(t)
	ctx, stop := context.WithCancel(t.Context())
	ended := r.start(ctx)
	r.client.Await("box/status", has("online", true))
	picture, err := os.ReadFile(r.picture)
	if status := r.request(t, "/v1/detect", string(picture)); err != nil || status != http.StatusOK {
		t.Errorf("/v1/detect gave %d: %v", status, err)
	}

	connection, err := grpc.NewClient(r.config.Server.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	stream, err := tritonpb.NewGRPCInferenceServiceClient(connection).ModelStreamInfer(patient)
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(&tritonpb.ModelInferRequest{}) // Recv reports a failure
	if _, err := stream.Recv(); err != nil {
		t.Error(err)
	}
	stop()
	if _, err := stream.Recv(); err == nil || !strings.Contains(err.Error(), "Server exiting") {
		t.Errorf("the idle stream ended with %v", err)
	}
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
