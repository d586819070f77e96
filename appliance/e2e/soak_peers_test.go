package e2e

import (
	"bytes"
	"context"
	byteorder "encoding/binary"
	"encoding/json"
	"image"
	"image/jpeg"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/tritonpb"
)

// tally counts what has happened, by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) of(what string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

// controlRoom follows the broker through its restarts. Unlike a testbroker.Subscriber it keeps no history.
type controlRoom struct {
	t       *testing.T
	seen    *tally
	quality sync.Map // by camera, as the broker has it now
	resized sync.Map // the cameras that gave a result at another size
}

func openControlRoom(t *testing.T, broker *testbroker.Broker, seen *tally) *controlRoom {
	r := &controlRoom{t: t, seen: seen}
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + broker.Address).SetMaxReconnectInterval(time.Second).
		SetConnectionLostHandler(func(mqtt.Client, error) { r.quality.Clear() }).
		SetOnConnectHandler(func(client mqtt.Client) { client.Subscribe("gantry/line3/cameras/+/+", 0, r.receive) }))
	connecting := client.Connect()
	connecting.Wait()
	check(t, connecting.Error())
	t.Cleanup(func() { client.Disconnect(250) })
	return r
}

func (r *controlRoom) receive(_ mqtt.Client, message mqtt.Message) {
	var body struct {
		Quality, Kind string
		Counts        map[string]int
		Width         int
	}
	_ = json.Unmarshal(message.Payload(), &body) // a cleared topic holds no JSON
	switch camera, topic, _ := strings.Cut(strings.TrimPrefix(message.Topic(), "gantry/line3/cameras/"), "/"); topic {
	case "state":
		r.quality.Store(camera, body.Quality)
		if body.Quality != "good" && body.Counts != nil {
			r.t.Errorf("a blind camera has counts: %s", message.Payload())
		}
	case "detections":
		r.seen.add("results")
		if body.Width != walkerWidth {
			r.resized.Store(camera, nil)
		}
	case "events":
		r.seen.add("event " + body.Kind)
	}
}

func (r *controlRoom) readsGood(camera string) bool {
	quality, _ := r.quality.Load(camera)
	return quality == "good"
}

// loadAPI sends sound and cut-off pictures over both protocols until stop, which leaves no connection open.
func loadAPI(box appliance, pause time.Duration, seen *tally) (stop func()) {
	t := box.t
	var photo bytes.Buffer
	check(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 640, 360)), nil))
	connection := must(grpc.NewClient(box.address("grpc"), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for protocol, ask := range map[string]func([]byte) (answered, refused bool, reply any){
		"HTTP": func(file []byte) (bool, bool, any) {
			code, reply := box.postImage(file)
			return code == http.StatusOK, code == http.StatusBadRequest, reply
		},
		"gRPC": func(file []byte) (bool, bool, any) {
			patient, done := context.WithTimeout(context.Background(), testbroker.Patience)
			defer done()
			_, err := tritonpb.NewGRPCInferenceServiceClient(connection).ModelInfer(patient, &tritonpb.ModelInferRequest{
				ModelName:        "yolov8s_pipeline",
				Inputs:           []*tritonpb.ModelInferRequest_InferInputTensor{{Name: "image_raw", Datatype: "BYTES", Shape: []int64{1}}},
				RawInputContents: [][]byte{append(byteorder.LittleEndian.AppendUint32(nil, uint32(len(file))), file...)},
			})
			return err == nil, status.Code(err) == codes.InvalidArgument, err
		},
	} {
		clients.Go(func() {
			for ; ctx.Err() == nil && !t.Failed(); time.Sleep(pause) {
				if answered, _, reply := ask(photo.Bytes()); !answered {
					t.Errorf("a sound picture over %s: %v", protocol, reply)
				}
				if _, refused, reply := ask(photo.Bytes()[:photo.Len()/2]); !refused {
					t.Errorf("half a picture over %s: %v", protocol, reply)
				}
				seen.add(protocol + " pairs of calls")
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		clients.Wait()
		connection.Close()
		http.DefaultClient.CloseIdleConnections()
	})
	t.Cleanup(stop)
	return stop
}
