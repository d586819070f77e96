// Package nvrtc compiles CUDA C++ with NVIDIA's run-time compiler, which needs no GPU.
package nvrtc

import (
	"bytes"
	"fmt"
	"runtime"

	"gantry/pipeline/internal/native/nvidia"
)

// Compiler is the loaded library. It is safe for concurrent use.
type Compiler struct {
	// Version is the CUDA release, such as "12.9".
	Version string

	version        func(major, minor *int32) int32
	errorString    func(status int32) string
	createProgram  func(program *uintptr, source, name string, headers int32, contents, names uintptr) int32
	destroyProgram func(program *uintptr) int32
	compileProgram func(program uintptr, count int32, options **byte) int32
	logSize        func(program uintptr, size *uint64) int32
	log            func(program uintptr, text *byte) int32
	cubinSize      func(program uintptr, size *uint64) int32
	cubin          func(program uintptr, code *byte) int32
}

// Open loads the NVRTC of a major CUDA release.
func Open(cudaMajor int) (*Compiler, error) {
	lib, err := nvidia.Open(fmt.Sprintf("libnvrtc.so.%d", cudaMajor), fmt.Sprintf("libnvrtc-builtins.so.%d.*", cudaMajor))
	if err != nil {
		return nil, fmt.Errorf("%w; `gantry runtime install` fetches NVRTC for CUDA %d", err, cudaMajor)
	}
	c := &Compiler{}
	err = lib.Bind(map[string]any{
		"nvrtcVersion": &c.version, "nvrtcGetErrorString": &c.errorString,
		"nvrtcCreateProgram": &c.createProgram, "nvrtcDestroyProgram": &c.destroyProgram, "nvrtcCompileProgram": &c.compileProgram,
		"nvrtcGetProgramLogSize": &c.logSize, "nvrtcGetProgramLog": &c.log,
		"nvrtcGetCUBINSize": &c.cubinSize, "nvrtcGetCUBIN": &c.cubin,
	})
	if err != nil {
		return nil, err
	}
	var major, minor int32
	c.version(&major, &minor)
	c.Version = fmt.Sprintf("%d.%d", major, minor)
	return c, nil
}

// Compile returns machine code for an architecture such as "sm_61". Machine code, unlike PTX, loads on a driver
// older than the compiler.
func (c *Compiler) Compile(name, source, architecture string, options ...string) ([]byte, error) {
	var program uintptr
	if status := c.createProgram(&program, source, name, 0, 0, 0); status != 0 {
		return nil, fmt.Errorf("compile %s: %s", name, c.errorString(status))
	}
	defer c.destroyProgram(&program)

	var pinner runtime.Pinner
	defer pinner.Unpin()
	var arguments []*byte
	for _, option := range append([]string{"--std=c++17", "--gpu-architecture=" + architecture}, options...) {
		text := append([]byte(option), 0)
		pinner.Pin(&text[0])
		arguments = append(arguments, &text[0])
	}
	if status := c.compileProgram(program, int32(len(arguments)), &arguments[0]); status != 0 {
		log := bytes.TrimRight(fetch(program, c.logSize, c.log), "\x00\n")
		return nil, fmt.Errorf("compile %s for %s with NVRTC %s: %s: %s", name, architecture, c.Version, c.errorString(status), log)
	}
	code := fetch(program, c.cubinSize, c.cubin)
	if len(code) == 0 {
		return nil, fmt.Errorf("compile %s for %s: NVRTC %s returned no machine code", name, architecture, c.Version)
	}
	return code, nil
}

func fetch(program uintptr, size func(uintptr, *uint64) int32, read func(uintptr, *byte) int32) []byte {
	var length uint64
	if size(program, &length) != 0 || length == 0 {
		return nil
	}
	data := make([]byte, length)
	if read(program, &data[0]) != 0 {
		return nil
	}
	return data
}
