package convert

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/yolo"
)

// readONNX judges from the graph what kind of model it is.
func readONNX(options Options) (*network, error) {
	model, err := graph.Read(options.Source)
	if err != nil {
		// ONNX Runtime runs more than the graph package reads, such as maps and local functions.
		if reason := errors.Unwrap(err); errors.Is(reason, errors.ErrUnsupported) {
			return readPlain(options.Source, reason)
		}
		return nil, err
	}
	export := yolo.IsExport(model)
	form, whyNot := classifierForm(model)
	switch {
	case whyNot == nil && !export:
		return readClassifier(model, form, options)
	case yolo.IsClassifier(model):
		return nil, whyNot
	case !export && (len(model.Inputs) != 1 || len(model.Inputs[0].Shape) != 4 || len(model.Outputs) != 1 || len(model.Outputs[0].Shape) != 3):
		return readPlain(options.Source, whyNot)
	}
	detector, err := yolo.FromGraph(model)
	switch {
	case err == nil:
		return fromYOLO(detector, options.Size)
	case export:
		return nil, err
	}
	return readPlain(options.Source, err)
}

// readPlain keeps a model byte for byte, unless it has external data, which goes into the one file.
// whyPlain is why it gets no ensemble.
func readPlain(path string, whyPlain error) (*network, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	plain := &network{kind: Plain, onnx: data, whyPlain: whyPlain}
	const externalData = "\x0a\x08location\x12" // the key of a tensor's entry that names a file
	if !bytes.Contains(data, []byte(externalData)) {
		return plain, nil
	}
	model, err := graph.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%w; or copy it and its external data into NAME/1/ of the repository, as model.onnx", err)
	}
	plain.onnx, err = model.Marshal()
	return plain, err
}
