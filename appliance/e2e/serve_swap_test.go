package e2e

import (
	"encoding/base64"
	byteorder "encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
	"gantry/internal/tritonpb"
)

// modelServer is `gantry serve` on ports of its own.
type modelServer struct {
	*process
	http, grpc string
}

func startServe(t *testing.T, temporary, models string, flags ...string) modelServer {
	p := prepare(t, append([]string{"serve", "--model-repository", models, "--engine", engine, "--http-port=0", "--grpc-port=0", "--allow-metrics=0"}, flags...)...)
	p.command.Env = append(p.command.Env, "TMPDIR="+temporary)
	p.start().await(&p.stderr, "msg=ready")
	address := func(server string) string {
		return regexp.MustCompile(`server=` + server + ` address=(\S+)`).FindStringSubmatch(p.stderr.String())[1]
	}
	return modelServer{p, address("http"), address("grpc")}
}

// post returns the answer, which is empty after a failure.
func (s modelServer) post(path, body string) []byte {
	response, err := http.Post("http://"+s.http+path, "application/json", strings.NewReader(body))
	if err != nil {
		s.t.Error(err)
		return nil
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		s.t.Errorf("%s: %s %s, %v", path, response.Status, answer, err)
		return nil
	}
	return answer
}

// keepAsking sends 0 to the model "add" over both protocols. Its result waits until each has had the sum for an answer.
func (s modelServer) keepAsking(t *testing.T) (await func(sum int32)) {
	connection := must(grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	number := regexp.MustCompile(`"data":\[(\d+)`)
	var overHTTP, overGRPC atomic.Int32
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for _, ask := range []func(){func() {
		answer := s.post("/v2/models/add/infer", `{"inputs":[{"name":"INPUT0","datatype":"FP32","shape":[1],"data":[0]}]}`)
		if found := number.FindSubmatch(answer); found != nil {
			sum, _ := strconv.ParseInt(string(found[1]), 10, 32)
			overHTTP.Store(int32(sum))
		}
	}, func() {
		answer, err := tritonpb.NewGRPCInferenceServiceClient(connection).ModelInfer(t.Context(), &tritonpb.ModelInferRequest{
			ModelName: "add", RawInputContents: [][]byte{make([]byte, 4)},
			Inputs: []*tritonpb.ModelInferRequest_InferInputTensor{{Name: "INPUT0", Datatype: "FP32", Shape: []int64{1}}},
		})
		if err == nil {
			overGRPC.Store(int32(math.Float32frombits(byteorder.LittleEndian.Uint32(answer.GetRawOutputContents()[0]))))
		} else if t.Context().Err() == nil {
			t.Error(err)
		}
	}} {
		clients.Go(func() {
			for ; !stopped.Load() && !t.Failed(); time.Sleep(time.Millisecond) {
				ask()
			}
		})
	}
	t.Cleanup(func() {
		stopped.Store(true)
		clients.Wait()
		check(t, connection.Close())
	})
	return func(sum int32) {
		testbroker.Eventually(t, fmt.Sprint("the sum ", sum), func() bool { return overHTTP.Load() == sum && overGRPC.Load() == sum })
	}
}

func TestServeSwapsVersionsUnderLoad(t *testing.T) {
	for mode, swaps := range map[string]int{"explicit": 100, "poll": 1} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			models := t.TempDir()
			testmodel.Install(t, models, "add", 1, testmodel.AddConstant(1, 1), "")
			flag := map[string]string{"explicit": "--load-model=add", "poll": "--repository-poll-secs=1"}[mode]
			s := startServe(t, t.TempDir(), models, "--model-control-mode="+mode, flag)
			await := s.keepAsking(t)
			await(1)
			for version := 2; version <= swaps+1; version++ {
				testmodel.Install(t, models, "add", version, testmodel.AddConstant(float32(version), 1), "")
				check(t, os.RemoveAll(filepath.Join(models, "add", strconv.Itoa(version-1))))
				if mode == "explicit" {
					s.post("/v2/repository/models/add/load", "{}")
				}
				await(int32(version))
			}
		})
	}
}

func TestServeClearsTheUploadsOfAKilledServer(t *testing.T) {
	temporary := t.TempDir()
	start := func() modelServer {
		return startServe(t, temporary, t.TempDir(), "--model-control-mode=explicit", "--allow-model-upload=true")
	}
	uploads := func() int { return len(must(filepath.Glob(filepath.Join(temporary, "*/*/1/model.onnx")))(t)) }
	s := start()
	s.post("/v2/repository/models/add/load", fmt.Sprintf(`{"parameters":{"config":"{}","file:1/model.onnx":%q}}`,
		base64.StdEncoding.EncodeToString(testmodel.AddConstant(1, 1))))
	s.kill()
	left := uploads()
	s = start()
	if left != 1 || uploads() != 0 {
		t.Errorf("%d uploads after the kill, and %d after the next start", left, uploads())
	}
	s.signal(syscall.SIGTERM)
	if code, left := s.wait(), must(filepath.Glob(filepath.Join(temporary, "gantry-*")))(t); code != 0 || len(left) > 0 {
		t.Errorf("exit code %d, with %v left", code, left)
	}
}
