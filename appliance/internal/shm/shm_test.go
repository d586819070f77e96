package shm_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"gantry/appliance/internal/shm"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
)

func TestOnlyObjectsInsideTheFolderRegister(t *testing.T) {
	dir := filepath.Join(testexecutor.WriteTree(t, map[string]string{"outside": "1234", "shm/in": "1234", "shm/sub/deep": "1234"}), "shm")
	if err := errors.Join(os.Symlink("../outside", dir+"/link"), syscall.Mkfifo(dir+"/pipe", 0o600)); err != nil {
		t.Fatal(err)
	}
	registry := shm.NewRegistry(dir)
	for _, info := range []shm.Info{
		{Key: "/../outside", Size: 1}, {Key: "/link", Size: 1}, {Key: "/pipe", Size: 1}, {Key: "/sub", Size: 1}, {Key: "/sub/deep", Size: 1},
		{Key: "/absent", Size: 1}, {Size: 1}, {Key: "/in"}, {Key: "/in", Offset: 1, Size: 4}, {Key: "/in", Offset: 2, Size: math.MaxUint64},
	} {
		info.Name = "r"
		if err := registry.Register(info); !errors.Is(err, infer.ErrInvalid) {
			t.Errorf("%+v gave %v", info, err)
		}
	}
}

func TestASpanOutlivesItsRegionAndItsFile(t *testing.T) {
	dir := testexecutor.WriteTree(t, map[string]string{"in": "123456"})
	registry, info := shm.NewRegistry(dir), shm.Info{Name: "r", Key: "/in", Offset: 1, Size: 4}
	if err := registry.Register(info); err != nil {
		t.Fatal(err)
	}
	if list, err := registry.Status(""); err != nil || len(list) != 1 || list[0] != info {
		t.Errorf("the status is %v, %v", list, err)
	}
	span, err := registry.Span("r", 1, 3)
	if err != nil {
		t.Fatal(err)
	}
	registry.Unregister("r")
	if _, err := registry.Status("r"); !errors.Is(err, infer.ErrNotFound) {
		t.Errorf("the status gave %v", err)
	}
	if err := errors.Join(os.Remove(dir+"/in"), span.Write([]byte("x"))); err != nil {
		t.Fatal(err)
	}
	if data, err := span.Read(); string(data) != "x45" {
		t.Errorf("read %q, %v", data, err)
	}
	span.Release()
	if _, err := span.Read(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after the last release, reading gave %v", err)
	}
}
