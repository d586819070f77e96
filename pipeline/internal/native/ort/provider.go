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
	TensorRT = "TensorrtExecutionProvider"
)

// Provider says what is to run a model.
type Provider struct {
	Name string
	// Device is an index among the provider's own devices. TensorRT takes the option device_id instead.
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

func (p Provider) attach(session *onnxruntime.SessionOptions) error {
	for key, value := range p.Settings {
		if err := session.AddSessionConfigEntry(key, value); err != nil {
			return err
		}
	}
	if p.Name == CPU {
		if err := session.SetLogSeverityLevel(onnxruntime.LoggingLevelFatal); err != nil {
			return err
		}
	} else if err := leaveToProvider(session); err != nil {
		return err
	}
	if p.Name == TensorRT {
		return attachTensorRT(session, p.Options)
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

// NewProviderSession loads a model, whose signature is known, on a provider. That may compile it, for minutes.
func NewProviderSession(model []byte, inputs, outputs []Info, provider Provider) (*Session, error) {
	for _, output := range outputs {
		if isHalf(output.Type) && (len(output.Shape) == 0 || slices.Contains(output.Shape[1:], -1)) {
			return nil, fmt.Errorf("output %s is %s of shape %v; only the batch of a 16-bit output may be free", output.Name, output.Type, output.Shape)
		}
	}
	options, err := onnxruntime.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // fails only if destroyed twice
	if err := provider.attach(options); err != nil {
		return nil, innermost(err)
	}
	s := &Session{Inputs: inputs, Outputs: outputs, types: elementTypes(), sealed: true}
	if s.session, err = onnxruntime.NewDynamicAdvancedSessionWithONNXData(model, names(inputs), names(outputs), options); err != nil {
		return nil, innermost(err)
	}
	return s, nil
}
