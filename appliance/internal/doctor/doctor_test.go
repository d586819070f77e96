package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/engines"
)

var working = Status{OK: true}

// box is a machine as the children would find it.
type box struct {
	host      host
	cuda      cudaFacts
	loaded    []string
	broken    map[string]string // the reason, by the name of an engine or a decoder
	fails     map[topic]error
	manifest  string
	selfTests map[string]string // by engine
	asked     []question
}

// healthyBox has a GTX 1060 with all that it needs.
func healthyBox() *box {
	return &box{
		host: host{Slots: []slot{{"0000:01:00.0", 0x1c03, "nvidia", "NVIDIA GeForce GTX 1060 6GB"}}, Module: "580.65.06"},
		cuda: cudaFacts{
			Cards:  []Card{{Name: "GTX 1060", Status: working, Compute: "6.1", FreeMiB: 6000, TotalMiB: 6144}},
			Driver: Part{Status: working, Version: "13.0"}, CuDNN: Part{Status: working, Version: "9.10.2"},
			NVRTC: Part{Status: working, Version: "12.9"}, CUDAMajor: 12,
		},
		loaded: []string{"/usr/lib/libcuda.so.580.65.06", "/opt/libcudnn_graph.so.9", "/opt/libcudnn.so.9", "/opt/libonnxruntime.so.1.25.1"},
		broken: map[string]string{engines.TensorRT: "no provider; `gantry runtime install` fetches it"},
	}
}

func (b *box) unreachable() {
	b.cuda.Cards, b.cuda.Driver, b.broken[engines.CUDA] = nil, Part{Status: Status{Reason: "CUDA error 100"}}, "CUDA error 100"
}

func (b *box) driverless(driver string) {
	b.unreachable()
	b.host.Module, b.host.Slots[0].Driver, b.host.Slots[0].Model, b.loaded = "", driver, "", nil
}

func (b *box) fit(name, compute string) {
	b.cuda.Cards[0].Name, b.cuda.Cards[0].Compute, b.host.Slots[0].ID = name, compute, 0x2503
}

func (b *box) answer(_ context.Context, q question, _ time.Duration) (findings, error) {
	b.asked = append(b.asked, q)
	status := func(name string) Status { return Status{OK: b.broken[name] == "", Reason: b.broken[name]} }
	f := findings{Host: b.host, CUDA: b.cuda, Loaded: b.loaded, Engine: status(q.Engine.Engine)}
	for _, name := range map[topic][]string{topicCPUDecoders: {libjpeg, avcH264}, topicGPUDecoders: {nvdH264, nvJPEG}}[q.Topic] {
		f.Decoders = append(f.Decoders, Part{Name: name, Status: status(name)})
	}
	if q.Repository != "" {
		f.Trial = &Trial{Status: status("model on " + q.Engine.Engine), SelfTest: b.selfTests[q.Engine.Engine]}
	}
	if err := b.fails[q.Topic]; err != nil {
		return findings{}, err
	}
	return f, nil
}

func (b *box) examination(t *testing.T) *examination {
	e := &examination{Options: Options{Program: "/opt/my gantry"}, child: b.answer, dir: t.TempDir()}
	if b.manifest != "" {
		if err := os.WriteFile(filepath.Join(e.dir, "gantry-runtime.json"), []byte(b.manifest), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return e
}

func text(t *testing.T, r Report) string {
	var out strings.Builder
	if err := r.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestAHealthyBox(t *testing.T) {
	r := healthyBox().examination(t).run(t.Context(), "")
	mentions(t, text(t, r), "GTX 1060 ok compute 6.1, 6000 of 6144 MiB free", "driver ok 580.65.06, up to CUDA 13.0",
		"cuDNN ok 9.10.2 for CUDA 12, /opt/libcudnn.so.9", "ONNX Runtime ok 1.25.1, /opt/", "NVDEC H.264 ok", "cuda ok")
	if len(r.Faults) != 0 || !r.CanRun() {
		t.Errorf("faults: %v", r.Faults)
	}
}

func TestEachFaultHasItsWayOut(t *testing.T) {
	const install = "`'/opt/my gantry' runtime install`"
	for _, c := range []struct {
		change          func(*box)
		problem, remedy string
	}{
		{func(b *box) { b.driverless("") }, "card at 0000:01:00.0 has no driver", "from 525 to 580"},
		{func(b *box) { b.driverless(""); b.host.Slots[0].ID = 0x2503 }, "has no driver", "ubuntu-drivers"},
		{func(b *box) { b.driverless(""); b.host.SecureBoot = true }, "has no driver", "mokutil"},
		{func(b *box) { b.driverless("nouveau") }, "run by nouveau", "nvidia-driver-580"},
		{func(b *box) { b.driverless("vfio-pci") }, "vfio-pci", "virtual machine"},
		{func(b *box) { b.driverless(""); b.host.Module = "590.48.01" }, "590.48.01 no longer serves", "525 to 580"},
		{func(b *box) { b.driverless(""); b.host.Module, b.host.OpenModule = "580.1", true }, "open kernel module", `not its "open"`},
		{func(b *box) { b.unreachable(); b.loaded = nil }, "CUDA library does not load", "libnvidia-compute-580"},
		{func(b *box) { b.unreachable(); b.host.Module = "570.1" }, "570.1, and its library is 580.65.06", "Restart"},
		{func(b *box) { b.unreachable(); b.host.Denied, b.host.Group = []string{"/dev/nvidia0"}, "video" }, "permission on /dev/nvidia0", "usermod -aG video"},
		{func(b *box) { b.unreachable(); b.host.Denied = []string{"/dev/nvidia0"} }, "permission", "NVreg_DeviceFileMode"},
		{func(b *box) { b.unreachable(); b.host.Missing = []string{"/dev/nvidia-uvm"} }, "/dev/nvidia-uvm", "nvidia-modprobe"},
		{func(b *box) { b.unreachable(); b.host.Visible = new(string) }, `CUDA_VISIBLE_DEVICES is ""`, "Unset"},
		{func(b *box) { b.unreachable() }, "CUDA error 100", "dmesg"},
		{func(b *box) { b.cuda.Cards[0] = Card{Name: "GPU 0", Status: Status{Reason: "out of GPU memory"}} }, "out of GPU memory", "nvidia-smi"},
		{func(b *box) { b.cuda.Cards[0].Compute, b.cuda.CuDNN = "5.2", Part{} }, "5.2", "cpu engine"},
		{func(b *box) { b.cuda.Driver.Version, b.cuda.CuDNN = "11.4", Part{} }, "driver is too old", "525 to 580"},
		{func(b *box) { b.cuda.CuDNN, b.cuda.NVRTC, b.broken[nvJPEG] = Part{}, Part{}, "libnvjpeg.so.12" }, "nvJPEG, cuDNN, NVRTC", install},
		{func(b *box) { b.cuda.CuDNN = Part{} }, "cuDNN", "download --for 6.1 FOLDER"},
		{func(b *box) { b.cuda.CuDNN.Version = "9.11.0" }, "cuDNN 9.11.0 does not run on GTX 1060", install},
		{func(b *box) { b.cuda.CuDNN.Version, b.cuda.CUDAMajor = "9.14.0", 13 }, "CUDA 13, which does not run on GTX 1060", install},
		{func(b *box) { b.fit("T4", "7.5"); b.cuda.Driver.Version, b.cuda.CUDAMajor = "12.2", 13 }, "serves only 12.2", install},
		{func(b *box) { b.fit("B200", "10.0"); b.cuda.NVRTC.Version = "12.4" }, "NVRTC 12.8", install},
		{func(b *box) { b.broken[nvdH264] = "libnvcuvid.so.1: cannot open" }, "video decoder", "libnvidia-decode-580"},
		{func(b *box) { b.broken[engines.CUDA] = "no handle" }, "does not start: no handle", install},
		{func(b *box) { b.broken[avcH264] = "none was found" }, "on the CPU", "apt install ffmpeg"},
		{func(b *box) { b.driverless(""); b.host = host{}; b.broken[engines.CPU] = "absent" }, "ONNX Runtime", "install --for cpu"},
		{func(b *box) { b.manifest = `{"format":1,"unfinished":true}` }, "cut short", install},
		{func(b *box) { b.manifest = `{"format":1,"libraries":[{"files":[{"name":"libx.so"}]}]}` }, "damaged: libx.so", install},
		{func(b *box) { b.fails = map[topic]error{topicCUDA: errors.New("SIGBUS")} }, "SIGBUS", install},
		{func(b *box) { b.fails = map[topic]error{topicCUDA: errHung} }, "driver hangs", "dmesg"},
	} {
		b := healthyBox()
		c.change(b)
		faults := b.examination(t).run(t.Context(), "").Faults
		if len(faults) != 1 || !strings.Contains(faults[0].Problem, c.problem) || !strings.Contains(faults[0].Remedy, c.remedy) {
			t.Errorf("want only %q with %q, got %q", c.problem, c.remedy, faults)
		}
	}
}

func TestAnEngineThatStartsOnUnfitLibrariesCannotRun(t *testing.T) {
	b := healthyBox()
	b.cuda.CuDNN.Version, b.broken[engines.CPU] = "9.14.0", "absent"
	if r := b.examination(t).run(t.Context(), ""); r.CanRun() {
		t.Errorf("engines: %+v", r.Engines)
	}
}

func TestAHungDriverIsAskedOnlyOnce(t *testing.T) {
	b := healthyBox()
	b.fails = map[topic]error{topicCUDA: errHung}
	r := b.examination(t).run(t.Context(), "")
	for _, q := range b.asked[1:] {
		if q.Topic == topicGPUDecoders || q.Topic == topicEngine && q.Engine.Engine != engines.CPU {
			t.Errorf("asked %+v", q)
		}
	}
	mentions(t, text(t, r), "cuda no not tried", "cpu ok")
}

func TestWithAModelAnEngineMustTakeIt(t *testing.T) {
	b := healthyBox()
	b.broken["model on cuda"] = "lacks Einsum"
	r := b.examination(t).run(t.Context(), "models")
	if mentions(t, text(t, r), "cuda ok with the model no lacks Einsum"); !r.CanRun() {
		t.Error("the cpu engine takes it")
	}
	b.selfTests = map[string]string{engines.CUDA: selfTestFailed}
	mentions(t, text(t, b.examination(t).run(t.Context(), "models")), "self-test: failed", "Faults The cuda engine fails its self-test")
	b.broken["model on cpu"] = "lacks it too"
	if b.examination(t).run(t.Context(), "models").CanRun() {
		t.Error("no engine takes it")
	}
}

func TestTensorRTIsOfferedOnlyWhereItRuns(t *testing.T) {
	b := healthyBox()
	mentions(t, text(t, b.examination(t).run(t.Context(), "")), "no provider; TensorRT-RTX runs on compute 8.6")
	b.fit("RTX 3060", "8.6")
	r := b.examination(t).run(t.Context(), "")
	if mentions(t, text(t, r), "runtime install --tensorrt` adds it"); len(r.Faults) != 0 {
		t.Errorf("faults: %v", r.Faults)
	}
}

func TestTheTargetOfAnInstall(t *testing.T) {
	for want, change := range map[string]func(*box){
		"GTX 1060 (compute 6.1) 13000 <nil>":     func(*box) {},
		"GTX 1060 6GB (compute 6.1) 13000 <nil>": func(b *box) { b.fails = map[topic]error{topicCUDA: errors.New("SIGBUS")} },
		"the CPU 0 <nil>":                        func(b *box) { b.driverless(""); b.host = host{} },
		"does not name the card":                 func(b *box) { b.host, b.fails = host{}, map[topic]error{topicCUDA: errors.New("SIGBUS")} },
		"nouveau":                                func(b *box) { b.driverless("nouveau") },
		"name the card, as in --for":             func(b *box) { b.fails = map[topic]error{topicCUDA: errHung, topicHost: errHung} },
	} {
		b := healthyBox()
		change(b)
		target, err := b.examination(t).findTarget(t.Context())
		mentions(t, fmt.Sprintf("%v %d %v", target, target.Driver, err), want)
	}
}
