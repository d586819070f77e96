package ort

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	onnxruntime "github.com/yalue/onnxruntime_go"
)

// Names of execution providers.
const (
	CPU      = "CPUExecutionProvider"
	CUDA     = "CUDAExecutionProvider"
	TensorRT = "TensorrtExecutionProvider"
)

// Provider says what is to run a model.
type Provider struct {
	Name string
	// Device is an index among the provider's own devices. CUDA and TensorRT take the option device_id instead.
	Device int
	// Options go to the provider, and Settings to the session.
	Options, Settings map[string]string
}

// RegisterPlugin loads a provider that is built apart from ONNX Runtime, once. Open must have succeeded.
func RegisterPlugin(name, path string) error {
	opening.Lock()
	defer opening.Unlock()
	err := onnxruntime.RegisterExecutionProviderLibrary(name, path)
	if err != nil && !strings.Contains(err.Error(), "already registered") {
		return innermost(err)
	}
	_, err = device(name, 0)
	return err
}

// CheckTensorRT loads the TensorRT provider that lies beside the open library, and says why if it cannot.
func CheckTensorRT() error {
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	return attachTensorRT(options, map[string]string{"device_id": "0"})
}

func device(provider string, index int) (onnxruntime.EpDevice, error) {
	devices, err := onnxruntime.GetEpDevices()
	if err != nil {
		return onnxruntime.EpDevice{}, err
	}
	devices = slices.DeleteFunc(devices, func(d onnxruntime.EpDevice) bool { return d.EpName() != provider })
	switch {
	case len(devices) == 0:
		return onnxruntime.EpDevice{}, fmt.Errorf("%s finds no device that it can use", provider)
	case index < 0 || index >= len(devices):
		return onnxruntime.EpDevice{}, fmt.Errorf("%s has no device %d: it can use %d", provider, index, len(devices))
	}
	return devices[index], nil
}

func attachTensorRT(session *onnxruntime.SessionOptions, values map[string]string) error {
	options, err := onnxruntime.NewTensorRTProviderOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := options.Update(values); err != nil {
		return err
	}
	return session.AppendExecutionProviderTensorRT(options)
}

func attachCUDA(session *onnxruntime.SessionOptions, values map[string]string) error {
	options, err := onnxruntime.NewCUDAProviderOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := options.Update(values); err != nil {
		return err
	}
	return session.AppendExecutionProviderCUDA(options)
}

func (p Provider) attachAlone(session *onnxruntime.SessionOptions) error {
	if p.Name == CPU {
		if err := session.SetLogSeverityLevel(onnxruntime.LoggingLevelFatal); err != nil {
			return err
		}
	} else if err := leaveToProvider(session); err != nil {
		return err
	}
	return p.attach(session)
}

func (p Provider) attach(session *onnxruntime.SessionOptions) error {
	if err := addSettings(session, p.Settings); err != nil {
		return err
	}
	switch p.Name {
	case TensorRT:
		return attachTensorRT(session, p.Options)
	case CUDA:
		return attachCUDA(session, p.Options)
	}
	chosen, err := device(p.Name, p.Device)
	if err != nil {
		return err
	}
	return session.AppendExecutionProviderV2([]onnxruntime.EpDevice{chosen}, p.Options)
}

// leaveToProvider hands it the graph as written, and makes a part that it declines an error instead of work for the CPU.
func leaveToProvider(session *onnxruntime.SessionOptions) error {
	return errors.Join(
		session.SetGraphOptimizationLevel(onnxruntime.GraphOptimizationLevelDisableAll),
		session.AddSessionConfigEntry("session.disable_cpu_ep_fallback", "1"),
		session.SetIntraOpNumThreads(1),
		// TensorRT gives its reasons only in the log, which goes to stderr.
		session.SetLogSeverityLevel(onnxruntime.LoggingLevelError),
		onnxruntime.SetEnvironmentLogLevel(onnxruntime.LoggingLevelError),
	)
}
