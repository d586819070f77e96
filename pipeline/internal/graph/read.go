package graph

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	maxModelBytes = 1<<31 - 1 // protobuf's own limit; here it includes external data
	maxEntries    = 1 << 22   // nodes, names and attributes together
	maxNesting    = 16        // of subgraphs
)

var errTooLarge = errors.New("the model is larger than the limit of 2 GiB")

// Read reads an ONNX file, and the external data that it names, which must be in or under the file's folder.
func Read(path string) (*Model, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a file", path)
	case info.Size() > maxModelBytes:
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := parser{external: &externalData{dir: filepath.Dir(path), room: maxModelBytes - info.Size()}}
	model, err := p.model(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// Parse reads an ONNX model that has no external data. The model's constants refer to data, so leave that unchanged.
func Parse(data []byte) (*Model, error) {
	return new(parser).model(data)
}

type parser struct {
	external       *externalData // nil if there is no folder to look in
	entries, depth int
}

// each is eachField within a limit, since two bytes of file can stand for a whole Node.
func (p *parser) each(message []byte, visit func(field) error) error {
	return eachField(message, func(f field) error {
		if p.entries++; p.entries > maxEntries {
			return fmt.Errorf("the model has more than %d nodes, names and attributes", maxEntries)
		}
		return visit(f)
	})
}

func (p *parser) model(data []byte) (*Model, error) {
	m := &Model{Metadata: map[string]string{}}
	var body []byte
	var unsupported string
	err := p.each(data, func(f field) error {
		switch f.number {
		case modelIRVersion:
			m.IRVersion = f.integer()
		case modelGraph:
			body = f.bytes
		case modelOpset:
			return readOpset(f, m)
		case modelMetadata:
			return f.entry(m.Metadata)
		case modelFunction:
			unsupported = "local functions are not supported; inline them with onnx.inliner"
		case modelTraining:
			unsupported = "training graphs are not supported; export the model for inference"
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case body == nil || m.IRVersion <= 0 || m.Opset <= 0 && len(m.OtherOpsets) == 0:
		return nil, errMalformed
	case unsupported != "":
		return nil, unsupportedError(unsupported)
	}
	if err := p.graph(body, m); err != nil {
		return nil, err
	}
	if names := m.undefinedNames(); len(names) > 0 {
		return nil, fmt.Errorf("the graph uses %q, which nothing produces; export it again", names[0])
	}
	return m, nil
}

func readOpset(opset field, m *Model) error {
	var domain string
	var version int64
	err := eachField(opset.bytes, func(f field) error {
		switch f.number {
		case opsetDomain:
			domain = shortDomain(f.text())
		case opsetVersion:
			version = f.integer()
		}
		return nil
	})
	switch {
	case domain == "":
		m.Opset = version
	case m.OtherOpsets == nil:
		m.OtherOpsets = map[string]int64{domain: version}
	default:
		m.OtherOpsets[domain] = version
	}
	return err
}

// shortDomain gives the standard domain the empty one of its two names.
func shortDomain(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

func (p *parser) graph(data []byte, m *Model) error {
	if p.depth++; p.depth > maxNesting {
		return fmt.Errorf("subgraphs are nested more than %d deep", maxNesting)
	}
	defer func() { p.depth-- }()
	m.Constants = map[string]*Constant{}
	var inputs []Value
	err := p.each(data, func(f field) error {
		switch f.number {
		case graphNode:
			return p.node(f.bytes, m)
		case graphInitializer:
			name, constant, err := p.tensor(f.bytes)
			if err != nil {
				return err
			}
			return m.defineConstant(name, constant)
		case graphInput:
			value, err := p.value(f.bytes)
			inputs = append(inputs, value)
			return err
		case graphOutput:
			value, err := p.value(f.bytes)
			m.Outputs = append(m.Outputs, value)
			return err
		case graphSparse:
			return unsupportedError("sparse initializers are not supported; export the model with dense weights")
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, input := range inputs {
		if m.Constants[input.Name] == nil { // old exporters list the weights among the inputs
			m.Inputs = append(m.Inputs, input)
		}
	}
	return m.sortNodes()
}

func (m *Model) defineConstant(name string, constant *Constant) error {
	if m.Constants[name] != nil {
		return definedTwice(name)
	}
	m.Constants[name] = constant
	return nil
}

func (p *parser) value(data []byte) (Value, error) {
	var v Value
	err := p.each(data, func(f field) error {
		switch f.number {
		case valueName:
			v.Name = f.text()
		case valueType:
			return p.each(f.bytes, func(f field) error {
				switch f.number {
				case typeTensor:
					return p.tensorType(f.bytes, &v)
				case typeNote:
					return nil
				}
				return unsupportedError("only tensors are supported, not sequences, maps or optional values")
			})
		}
		return nil
	})
	if err != nil {
		return v, fmt.Errorf("value %q: %w", v.Name, err)
	}
	return v, nil
}

func (p *parser) tensorType(data []byte, v *Value) error {
	return p.each(data, func(f field) error {
		switch f.number {
		case typeElement:
			if v.Type = typeOfCode(f.integer()); v.Type == 0 && f.integer() != 0 {
				return unsupportedType(f.integer())
			}
		case typeShape:
			v.Shape, v.FreeNames = []int64{}, nil
			return p.each(f.bytes, func(f field) error { return readDim(f, v) })
		}
		return nil
	})
}

func readDim(dim field, v *Value) error {
	size, name := int64(-1), ""
	err := eachField(dim.bytes, func(f field) error {
		switch f.number {
		case dimSize:
			size = max(f.integer(), -1)
		case dimName:
			name = f.text()
		}
		return nil
	})
	v.Shape, v.FreeNames = append(v.Shape, size), append(v.FreeNames, name)
	return err
}
