package kserve

// jsonRequest is an inference request. Members that it does not know are passed over.
type jsonRequest struct {
	id              string
	parameters      parameters
	inputs, outputs []jsonTensor
}

// jsonTensor is an input, or the name and parameters of an output.
type jsonTensor struct {
	name, datatype string
	shape          []int64 // nil if it was left out
	parameters     parameters
	data           []byte // a view of the request's text, or nil
}

func parseRequest(text []byte) (request jsonRequest, err error) {
	r := jsonReader{
		text:   withoutByteOrderMark(text),
		advice: ". If binary tensors follow it, the header " + headerLength + " must give its length",
	}
	if r.peek() != '{' {
		return request, invalid("the body is not a JSON object; %s", howToSendFiles)
	}
	for name := range r.members("") {
		switch string(name) {
		case "id":
			request.id = r.readString("id")
		case "parameters":
			request.parameters = r.readParameters()
		case "inputs":
			request.inputs = r.readTensors("inputs")
		case "outputs":
			request.outputs = r.readTensors("outputs")
		default:
			r.skip()
		}
	}
	return request, r.end()
}

func (r *jsonReader) readTensors(list string) (tensors []jsonTensor) {
	for range r.items(list) {
		var t jsonTensor
		for name := range r.members(list) {
			switch string(name) {
			case "name":
				t.name = r.readString("name")
			case "datatype":
				t.datatype = r.readString("datatype")
			case "shape":
				t.shape = r.readShape()
			case "parameters":
				t.parameters = r.readParameters()
			case "data":
				if t.data = r.skip(); string(t.data) == "null" {
					t.data = nil
				}
			default:
				r.skip()
			}
		}
		tensors = append(tensors, t)
	}
	return tensors
}

func (r *jsonReader) readShape() []int64 {
	shape := make([]int64, 0, 4)
	for range r.items("shape") {
		shape = append(shape, r.readSize("shape"))
	}
	return shape
}
