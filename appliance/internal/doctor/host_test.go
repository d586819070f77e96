package doctor

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestSurvey(t *testing.T) {
	root := t.TempDir()
	files := map[string]string{
		"sys/module/nvidia/version":                        "580.65.06\n",
		"proc/driver/nvidia/version":                       "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06  Release Build\n",
		"proc/driver/nvidia/gpus/0000:02:00.0/information": "Model: \t\t NVIDIA GeForce RTX 3060\nIRQ:   \t\t 140\n",
		secureBootVar: "\x06\x00\x00\x00\x01", "dev/nvidiactl": "", "dev/nvidia1": "",
	}
	const bus = "sys/bus/pci/devices/"
	for address, ids := range map[string][3]string{
		"0000:00:02.0": {"0x8086", "0x3e92", "0x030000"}, "0000:01:00.0": {"0x10de", "0x1c03", "0x030000"},
		"0000:01:00.1": {"0x10de", "0x10f1", "0x040300"}, "0000:02:00.0": {"0x10de", "0x2503", "0x030200"},
	} {
		for i, name := range []string{"vendor", "device", "class"} {
			files[bus+address+"/"+name] = ids[i] + "\n"
		}
	}
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("../../../bus/pci/drivers/nvidia", filepath.Join(root, bus, "0000:02:00.0/driver")); err != nil {
		t.Fatal(err)
	}
	visible := "1"
	t.Setenv("CUDA_VISIBLE_DEVICES", visible)
	want := host{
		Slots:  []slot{{Address: "0000:01:00.0", ID: 0x1c03}, {"0000:02:00.0", 0x2503, "nvidia", "NVIDIA GeForce RTX 3060"}},
		Module: "580.65.06", OpenModule: true, SecureBoot: true, Missing: []string{filepath.Join(root, "dev/nvidia-uvm")}, Visible: &visible,
	}
	if got := survey(root); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
