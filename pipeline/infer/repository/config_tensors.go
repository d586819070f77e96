package repository

import (
	"fmt"
	"slices"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// declaration is an input or output in a config.
type declaration interface {
	GetName() string
	GetDataType() configpb.DataType
	GetDims() []int64
}

// declared returns the config's list named field. A type or shape that it leaves out stays zero.
func declared[D declaration](c *config, field string, list []D) ([]infer.TensorInfo, error) {
	var infos []infer.TensorInfo
	for _, d := range list {
		info := infer.TensorInfo{Name: d.GetName(), Type: tensor.DataType(d.GetDataType()), Shape: d.GetDims()}
		switch {
		case info.Name == "":
			return nil, fmt.Errorf("%s: an %s has no name", c.place(field), field)
		case indexOf(infos, info.Name) >= 0:
			return nil, fmt.Errorf("%s: %s %q is listed twice", c.place(field, info.Name, info.Name), field, info.Name)
		case configpb.DataType_name[int32(d.GetDataType())] == "":
			return nil, fmt.Errorf("%s: data_type %d is unknown", c.place(field, info.Name), d.GetDataType())
		case slices.ContainsFunc(info.Shape, func(size int64) bool { return size < 1 && size != -1 }):
			return nil, fmt.Errorf("%s: %s %q has dims %v; each must be 1 or more, or -1 for any size",
				c.place(field, info.Name), field, info.Name, info.Shape)
		case c.isEnsemble() && (info.Type == 0 || len(info.Shape) == 0):
			return nil, fmt.Errorf("%s: %s %q of an ensemble needs data_type and dims", c.place(field, info.Name), field, info.Name)
		}
		if c.GetMaxBatchSize() > 0 && len(info.Shape) > 0 {
			info.Shape = append([]int64{-1}, info.Shape...)
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (c *config) tensors() (inputs, outputs []infer.TensorInfo, err error) {
	if inputs, err = declared(c, "input", c.GetInput()); err != nil {
		return nil, nil, err
	}
	outputs, err = declared(c, "output", c.GetOutput())
	return inputs, outputs, err
}

// completeTensors checks the config's tensors against the executor's, and takes from those what it leaves out.
// A model needs all of its inputs, but a config that lists outputs hides the others.
func (c *config) completeTensors(own infer.Description) (inputs, outputs []infer.TensorInfo, err error) {
	if inputs, outputs, err = c.tensors(); err != nil {
		return nil, nil, err
	}
	if err := c.narrow("input", inputs, own.Inputs); err != nil {
		return nil, nil, err
	}
	if err := c.narrow("output", outputs, own.Outputs); err != nil {
		return nil, nil, err
	}
	for _, info := range own.Inputs {
		if indexOf(inputs, info.Name) < 0 {
			inputs = append(inputs, info)
		}
	}
	if len(outputs) == 0 {
		outputs = own.Outputs
	}
	return inputs, outputs, nil
}

// narrow makes each of infos the tensor that satisfies both the config and the model.
func (c *config) narrow(field string, infos, own []infer.TensorInfo) error {
	for i, info := range infos {
		at := indexOf(own, info.Name)
		if at < 0 {
			return fmt.Errorf("%s: the model has no %s %q; it has %s", c.place(field, info.Name), field, info.Name, names(own))
		}
		if info.Type != 0 && info.Type != own[at].Type {
			return fmt.Errorf("%s: %s %q is %s here, but %s in the model", c.place(field, info.Name), field, info.Name,
				configpb.DataType(info.Type), configpb.DataType(own[at].Type))
		}
		shape, agree := narrowShape(info.Shape, own[at].Shape)
		if !agree {
			return fmt.Errorf("%s: %s %q has shape %v here, but %v in the model; dims leave out the first axis only if max_batch_size is above 0",
				c.place(field, info.Name), field, info.Name, info.Shape, own[at].Shape)
		}
		infos[i].Type, infos[i].Shape = own[at].Type, shape
	}
	return nil
}

func narrowShape(configured, own []int64) (shape []int64, agree bool) {
	if len(configured) == 0 {
		return own, true
	}
	if len(configured) != len(own) {
		return nil, false
	}
	for i, size := range configured {
		if size != own[i] && size != -1 && own[i] != -1 {
			return nil, false
		}
		shape = append(shape, max(size, own[i]))
	}
	return shape, true
}

// listTensors makes the config list exactly the described tensors, and keeps their other settings.
// The description has the config's own tensors first, in order.
func listTensors(config *configpb.ModelConfig, description infer.Description) {
	dims := func(info infer.TensorInfo) []int64 { return info.Shape[min(config.GetMaxBatchSize(), 1):] }
	for i, info := range description.Inputs {
		if i == len(config.Input) {
			config.Input = append(config.Input, &configpb.ModelInput{Name: info.Name})
		}
		config.Input[i].DataType, config.Input[i].Dims = configpb.DataType(info.Type), dims(info)
	}
	for i, info := range description.Outputs {
		if i == len(config.Output) {
			config.Output = append(config.Output, &configpb.ModelOutput{Name: info.Name})
		}
		config.Output[i].DataType, config.Output[i].Dims = configpb.DataType(info.Type), dims(info)
	}
}

func indexOf(infos []infer.TensorInfo, name string) int {
	return slices.IndexFunc(infos, func(info infer.TensorInfo) bool { return info.Name == name })
}

func names(infos []infer.TensorInfo) string {
	quoted := make([]string, len(infos))
	for i, info := range infos {
		quoted[i] = fmt.Sprintf("%q", info.Name)
	}
	return strings.Join(quoted, ", ")
}
