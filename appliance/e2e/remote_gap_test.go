package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
)

// The timeouts are the defaults, and the walker crosses the picture in 1.5 s, so this needs a quiet machine.
// A frozen server is like one that has lost its power: it refuses nothing.
func TestRemoteFailoverMissesNoFastWalker(t *testing.T) {
	skipUnlessRemoteTest(t)
	const lap = 3
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			s, broker := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{})
			client, models := broker.Subscribe(), filepath.Join(s.dir, "state", "models")
			theirs := copyOf(t, os.DirFS(models))
			servers := []*farServer{startFarServer(t, theirs, "grpc"), startFarServer(t, theirs, "http")}
			makeRemote(t, models, "yolov8s", "servers", servers[0].url+", "+servers[1].url, "fallback", "model.onnx")
			_, dock := walkerCamera(t, "dock", lap, "")
			s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [%s]", broker.Address, dock)
			s.run()
			awaitCrossings := func(more int) {
				for range more {
					seen := len(personCrossings(t, client, "dock"))
					testbroker.Eventually(t, "a crossing", func() bool { return len(personCrossings(t, client, "dock")) > seen })
				}
			}
			awaitCrossings(2)
			began := time.Now()
			for i, server := range servers {
				from := len(client.All(detectionsTopic("dock")))
				server.signal(signal)
				defer server.kill()
				awaitCrossings(3)
				pictures, longest := client.All(detectionsTopic("dock")), time.Duration(0)
				for at := from; at < len(pictures); at++ {
					longest = max(longest, pictures[at].Received.Sub(pictures[at-1].Received))
				}
				t.Logf("with %d of 2 servers %s, the longest time between results was %v", i+1, name, longest.Round(time.Millisecond))
			}
			expectEveryCrossing(t, personCrossings(t, client, "dock"), began, lap)
			expectUndisturbed(t, client, "dock", testbroker.Message{Received: began})
		})
	}
}
