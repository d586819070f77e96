package repository

import (
	"fmt"
	"slices"
	"strings"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// declaration is an input or output of a config. Its pointers let either kind be completed in place.
type declaration struct {
	config      *config
	field, name string
	item        int
	dataType    *configpb.DataType
	dims        *[]int64
	reshape     **configpb.ModelTensorReshape

	optional, ragged bool
	// scatteredBy is the input whose shape says how much of a batch_output belongs to each request.
	scatteredBy string
}

func (c *config) inputs() (list []declaration) {
	for i, in := range c.GetInput() {
		list = append(list, declaration{config: c, field: "input", name: in.GetName(), item: i,
			dataType: &in.DataType, dims: &in.Dims, reshape: &in.Reshape, optional: in.GetOptional(), ragged: in.GetAllowRaggedBatch()})
	}
	return list
}

func (c *config) outputs() (list []declaration) {
	sources := map[string]string{}
	for _, scatter := range c.GetBatchOutput() {
		for _, target := range scatter.GetTargetName() {
			sources[target] = strings.Join(scatter.GetSourceInput(), "") // checkBatchTensors allows just one
		}
	}
	for i, out := range c.GetOutput() {
		list = append(list, declaration{config: c, field: "output", name: out.GetName(), item: i,
			dataType: &out.DataType, dims: &out.Dims, reshape: &out.Reshape, scatteredBy: sources[out.GetName()]})
	}
	return list
}

func (d declaration) String() string { return fmt.Sprintf("%s %q", d.field, d.name) }

func (d declaration) at(field ...string) place {
	return d.config.at(d.field, append([]string{pbtxt.Item(d.item)}, field...)...)
}

func (c *config) withBatchAxis(dims []int64) []int64 {
	shape := make([]int64, 0, len(dims)+1)
	if c.GetMaxBatchSize() > 0 {
		shape = append(shape, -1)
	}
	return append(shape, dims...)
}

// outer is the tensor as clients see it. A type or shape that the config leaves out is zero.
func (d declaration) outer() infer.TensorInfo {
	info := infer.TensorInfo{Name: d.name, Type: tensor.DataType(*d.dataType), Optional: d.optional, Ragged: d.ragged}
	if len(*d.dims) > 0 {
		info.Shape = d.config.withBatchAxis(*d.dims)
	}
	return info
}

// inner is one request's tensor after reshape.
func (d declaration) inner() infer.TensorInfo {
	info := d.outer()
	if *d.reshape != nil {
		info.Shape = d.config.withBatchAxis((*d.reshape).GetShape())
	}
	return info
}

// flat reports whether the model sees the elements of a whole batch in one row.
func (d declaration) flat() bool { return d.config.flattens() && (d.ragged || d.scatteredBy != "") }

// inModel is the tensor as the backend sees it.
func (d declaration) inModel() infer.TensorInfo {
	info := d.inner()
	if d.flat() {
		info.Shape, info.Ragged = []int64{-1}, false
	}
	return info
}

func describeAll(list []declaration, describe func(declaration) infer.TensorInfo) []infer.TensorInfo {
	var infos []infer.TensorInfo
	for _, d := range list {
		infos = append(infos, describe(d))
	}
	return infos
}

func (c *config) checkTensors() error {
	for _, list := range [][]declaration{c.inputs(), c.outputs()} {
		listed := map[string]bool{}
		for _, d := range list {
			if listed[d.name] {
				return d.at().errorf("%s is listed twice; remove one", d)
			}
			listed[d.name] = true
			if err := d.check(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d declaration) check() error {
	dims, reshape := *d.dims, *d.reshape
	switch {
	case d.name == "":
		return d.at().errorf("an %s has no name; give it the one that it has in the model", d.field)
	case !validDims(dims):
		return d.at("dims").errorf("%s has dims %s; %s", d, shapeText(dims), dimsRule)
	case d.config.isEnsemble() && (*d.dataType == 0 || len(dims) == 0):
		return d.at().errorf("%s of an ensemble needs data_type and dims", d)
	case len(dims) == 0 && (reshape != nil || d.flat()):
		return d.at().errorf("%s needs dims, as clients see another shape than the model does", d)
	case reshape == nil:
		return nil
	case !validDims(reshape.GetShape()):
		return d.at("reshape").errorf("%s has reshape %s; %s", d, shapeText(reshape.GetShape()), dimsRule)
	}
	fixed, free := countAxes(dims)
	if otherFixed, otherFree := countAxes(reshape.GetShape()); fixed != otherFixed || free != otherFree {
		return d.at("reshape").errorf("%s has dims %s and reshape %s; give both the same number of elements, and of -1s",
			d, shapeText(dims), shapeText(reshape.GetShape()))
	}
	return nil
}

const dimsRule = "each size must be 1 or more, or -1 for any, and their product at most 2^32"

func validDims(dims []int64) bool {
	fixed, _ := countAxes(dims)
	return fixed > 0
}

// countAxes returns the product of the fixed sizes, which is 0 if no tensor can have them, and the number of free ones.
func countAxes(dims []int64) (fixed, free int) {
	sizes := slices.DeleteFunc(slices.Clone(dims), func(size int64) bool { return size == -1 })
	fixed, _ = tensor.Count(sizes)
	return fixed, len(dims) - len(sizes)
}

func shapeText(shape []int64) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ",") }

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
