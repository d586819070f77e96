package kserve

import (
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// generateRequest is a flat JSON object. A member that has the name of an input is its data, and any other is a parameter.
type generateRequest struct {
	*call
	reader     jsonReader
	parameters parameters
}

func (c *call) readGenerate(text []byte) error {
	g := &generateRequest{call: c, reader: jsonReader{text: withoutByteOrderMark(text)}, parameters: parameters{}}
	if g.reader.peek() != '{' {
		return invalid("the body is not a JSON object; send one with a member for each input of model '%s': %s",
			c.model.Name(), names(c.model.Description().Inputs))
	}
	if err := g.readMembers(true); err != nil {
		return err
	}
	if err := g.reader.end(); err != nil {
		return err
	}
	c.request.ID, _ = g.parameters["id"].(string)
	return c.setParameters(g.parameters)
}

// readMembers takes those of the top level and those under `parameters` alike, as Triton does.
func (g *generateRequest) readMembers(top bool) error {
	inputs := g.model.Description().Inputs
	for key := range g.reader.members("parameters") {
		name, err := string(key), error(nil)
		at := slices.IndexFunc(inputs, func(info infer.TensorInfo) bool { return info.Name == name })
		if top && name == "parameters" && at < 0 {
			if err := g.readMembers(false); err != nil {
				return err
			}
			continue
		}
		switch value := g.reader.skip(); {
		case value == nil, string(value) == "null":
		case at >= 0:
			err = g.readInput(inputs[at], value)
		default:
			var isScalar bool
			if g.parameters[name], isScalar = parseScalar(value); !isScalar {
				err = invalid("parameter '%s' has invalid type: it must be a string, a number, true or false, as it is none of the model's inputs, %s",
					name, names(inputs))
			}
		}
		if err != nil {
			return err
		}
	}
	return g.reader.err
}

func (g *generateRequest) readInput(info infer.TensorInfo, value []byte) error {
	if value[0] != '[' {
		if err := g.ticket.reserve(int64(len(value))); err != nil {
			return err
		}
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	count := int64(0)
	for element := range leaves(value) {
		if count++; info.Type == tensor.Bytes && element[0] != '"' {
			return invalid("input '%s' takes strings, but is %.40s", info.Name, value)
		}
	}
	shape, fits := shapeFor(info.Shape, count)
	if !fits {
		return invalid("input '%s' has %d elements, which do not fill its shape %v", info.Name, count, info.Shape)
	}
	in, err := g.declare(info.Name, info.Type.String(), shape, nil)
	if err != nil {
		return err
	}
	data, err := parseData(value, in, g.ticket)
	if err != nil {
		return err
	}
	return g.fill(in, data)
}

// shapeFor gives the innermost free axis all that the fixed ones leave of the count, and any other free axis 1.
func shapeFor(declared []int64, count int64) (shape []int64, fits bool) {
	for _, size := range declared {
		if size == 0 || size > 0 && count%size != 0 {
			return nil, false
		}
		count /= max(size, 1)
	}
	shape = slices.Clone(declared)
	for axis, size := range slices.Backward(declared) {
		if size == -1 {
			shape[axis], count = count, 1
		}
	}
	return shape, count == 1
}
