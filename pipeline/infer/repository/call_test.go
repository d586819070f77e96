package repository_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/tensor"
)

// loadCaller makes a model from x to y. It calls the model that its parameter "calls" names, and otherwise echoes.
// With the parameter "streams" it is decoupled: it sends x, and then ends after Execute with x again, or with that error.
func loadCaller(spec infer.Spec) (infer.Executor, error) {
	info := func(name string) []infer.TensorInfo {
		return []infer.TensorInfo{{Name: name, Type: tensor.Bytes, Shape: []int64{-1}}}
	}
	e := &testexecutor.Executor{Description: infer.Description{Inputs: info("x"), Outputs: info("y"), Instances: spec.Instances}}
	if callee := spec.Parameters["calls"]; callee != "" {
		e.Answer = func(request *infer.Request) infer.Result {
			outputs, err := spec.Call(request.Context(), callee, -1, &infer.Request{Inputs: request.Inputs})
			return infer.Result{Outputs: outputs, Err: err}
		}
	}
	if failure, streams := spec.Parameters["streams"]; streams {
		e.Decoupled, e.Answer = true, func(request *infer.Request) infer.Result {
			later := make(chan infer.Result, 1)
			if failure == "" {
				later <- e.Echo(request)
			} else {
				later <- infer.Result{Err: errors.New(failure)}
			}
			return infer.Result{Err: request.Emit(e.Echo(request).Outputs), Later: later}
		}
	}
	return e, nil
}

func openCallers(t *testing.T, configs map[string]string) *repository.Repository {
	files := map[string]string{}
	for name, config := range configs {
		if !strings.Contains(config, "ensemble") {
			config = `backend: "test" ` + config
		}
		files[name+"/config.pbtxt"], files[name+"/1/"] = config, ""
	}
	r, err := repository.Open(t.Context(), repository.Options{
		Dirs: []string{testexecutor.WriteTree(t, files)}, Backends: map[string]infer.Backend{"test": testexecutor.Backend(loadCaller)},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func parameterText(key, value string) string {
	return fmt.Sprintf(`parameters { key: %q value { string_value: %q } } `, key, value)
}

func ensembleAround(step string) string {
	return `input { name: "x" data_type: TYPE_STRING dims: -1 } output { name: "y" data_type: TYPE_STRING dims: -1 }
ensemble_scheduling { step { model_name: "` + step + `" model_version: -1 input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }`
}

const warmedUp = `model_warmup { batch_size: 1 inputs { key: "x" value { data_type: TYPE_STRING dims: 1 zero_data: true } } } `

// expectOutcomes looks in each model's error, or else in its responses' shapes.
func expectOutcomes(t *testing.T, r *repository.Repository, want map[string]string) {
	t.Helper()
	for name, text := range want {
		got := ""
		note := func(response infer.Tensors) error {
			got += fmt.Sprint(response["y"].Shape)
			return nil
		}
		model, err := r.Model(name, 0)
		var final infer.Tensors
		if err == nil {
			final, err = model.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"x": tensor.FromElements([]byte("a"))}, Emit: note})
		}
		if err == nil {
			err = note(final)
		}
		if got += fmt.Sprint(" ", err); !strings.Contains(got, text) {
			t.Errorf("%s gave %s, want %s", name, got, text)
		}
	}
}

func TestModelsCallEachOther(t *testing.T) {
	r := openCallers(t, map[string]string{
		"base": "", "warm": parameterText("calls", "base") + warmedUp, "ahead": parameterText("calls", "base") + warmedUp,
		"lost": parameterText("calls", "absent"), "self": parameterText("calls", "self"),
		"inner": parameterText("calls", "outer"), "outer": ensembleAround("inner"),
		"deep": parameterText("calls", "deep") + "instance_group { count: 20 kind: KIND_CPU }",
	})
	expectOutcomes(t, r, map[string]string{
		"warm": "[1] <nil>", "ahead": "'base'", "lost": "'absent'", "self": "waits for this call, which needs one: self -> self",
		"outer": "every instance of model 'inner'", "deep": "may call each other 16 deep",
	})
}

func TestDecoupledConfigs(t *testing.T) {
	const decoupled = "model_transaction_policy { decoupled: true } "
	streams := decoupled + parameterText("streams", "")
	r := openCallers(t, map[string]string{
		"plain": streams + warmedUp, "around": ensembleAround("plain"), "unable": decoupled,
		"reshaped": streams + `output { name: "y" data_type: TYPE_STRING dims: [1, -1] reshape { shape: -1 } }`,
		"cached":   streams + "response_cache { enable: true }", "cached_around": ensembleAround("plain") + "response_cache { enable: true }",
		"cold": decoupled + parameterText("streams", "it broke late") + warmedUp,
	})
	expectOutcomes(t, r, map[string]string{
		"plain": "[1][1] <nil>", "around": "[1][1] <nil>", "reshaped": "[1 1][1 1] <nil>", "unable": "gives one response to each request",
		"cached": "response_cache keeps one", "cached_around": "response_cache keeps one", "cold": "model can take: it broke late",
	})
	if around, err := r.Model("around", 0); err != nil || !strings.Contains(fmt.Sprint(around.Config()), "decoupled") {
		t.Errorf("the ensemble's config does not say that it is decoupled: %v", err)
	}
}
