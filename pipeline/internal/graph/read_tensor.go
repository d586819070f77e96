package graph

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"gantry/pipeline/tensor"
)

const maxRank = 32

// rawTensor is a TensorProto whose elements are still in whichever field the writer chose.
type rawTensor struct {
	name           string
	code           int64
	shape          []int64
	data           []byte
	varints        field
	strings        int64
	external       map[string]string
	storedExternal bool
}

func (p *parser) tensor(data []byte) (string, *Constant, error) {
	t := rawTensor{external: map[string]string{}}
	var constant *Constant
	err := eachField(data, t.read)
	if err == nil {
		constant, err = t.constant(p.external)
	}
	if err != nil {
		return "", nil, fmt.Errorf("tensor %q: %w", t.name, err)
	}
	return t.name, constant, nil
}

func (t *rawTensor) read(f field) (err error) {
	switch f.number {
	case tensorName:
		t.name = f.text()
	case tensorType:
		t.code = f.integer()
	case tensorDims:
		if t.shape, err = f.appendIntegers(t.shape); len(t.shape) > maxRank {
			return fmt.Errorf("more than %d axes", maxRank)
		}
	case tensorRaw:
		t.data = f.bytes
	case tensorFloats, tensorDoubles:
		t.data = append(t.data, f.bytes...)
	case tensorInt32s, tensorInt64s, tensorUint64s:
		t.varints.bytes = append(t.varints.bytes, f.bytes...)
	case tensorStrings:
		t.data = appendString(t.data, f.bytes)
		t.strings++
	case tensorExternal:
		return f.entry(t.external)
	case tensorLocation:
		t.storedExternal = f.integer() == 1
	case tensorSegment:
		return unsupportedError("tensors stored in segments are not supported")
	}
	return err
}

func (t *rawTensor) constant(external *externalData) (*Constant, error) {
	c := &Constant{Type: typeOfCode(t.code), Shape: t.shape, Data: t.data}
	count, size := elementCount(t.shape), int64(c.Type.Size())
	var err error
	switch {
	case c.Type == 0:
		return nil, unsupportedType(t.code)
	case count < 0:
		return nil, fmt.Errorf("shape %v is impossible", t.shape)
	case c.Type == tensor.Bytes:
		if t.strings != count {
			return nil, fmt.Errorf("holds %d strings, but shape %v needs %d", t.strings, t.shape, count)
		}
		return c, nil
	case t.storedExternal:
		c.Data, err = external.read(t.external, count*size)
	case len(t.varints.bytes) > 0:
		c.Data, err = narrowIntegers(t.varints, size)
	}
	if err == nil && int64(len(c.Data)) != count*size {
		err = fmt.Errorf("holds %d bytes, but %s of shape %v needs %d", len(c.Data), c.Type, t.shape, count*size)
	}
	return c, err
}

// narrowIntegers keeps the low size bytes of each varint. FP16 is stored this way too, as its bits.
func narrowIntegers(varints field, size int64) ([]byte, error) {
	values, err := varints.appendIntegers(nil)
	data := make([]byte, 0, int64(len(values))*size+8)
	for _, value := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(value))[:int64(len(data))+size]
	}
	return data, err
}

func appendString(data, element []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
}

func unsupportedType(code int64) error {
	names := map[int64]string{
		0: "UNDEFINED", 14: "COMPLEX64", 15: "COMPLEX128", 17: "FLOAT8E4M3FN", 18: "FLOAT8E4M3FNUZ", 19: "FLOAT8E5M2",
		20: "FLOAT8E5M2FNUZ", 21: "UINT4", 22: "INT4", 23: "FLOAT4E2M1",
	}
	return unsupportedError("element type " + cmp.Or(names[code], strconv.FormatInt(code, 10)) + " is not supported; export the model in FP32 or FP16")
}

// unsupportedError is about valid ONNX that this reader lacks, and matches errors.ErrUnsupported.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

func (unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }

// externalData reads tensors that are stored in files beside the model.
type externalData struct {
	dir  string
	room int64 // bytes that may still be read
}

func (e *externalData) read(entries map[string]string, size int64) ([]byte, error) {
	location := entries["location"]
	offset, err := strconv.ParseInt(cmp.Or(entries["offset"], "0"), 10, 64)
	switch length := entries["length"]; {
	case e == nil:
		return nil, fmt.Errorf("its data is in the file %q, so the model must be read from its folder", location)
	case !filepath.IsLocal(location):
		return nil, fmt.Errorf("its data file %q is outside the model's folder", location)
	case err != nil || offset < 0 || length != "" && length != strconv.FormatInt(size, 10):
		return nil, fmt.Errorf("offset %q and length %q in %q do not describe its %d bytes", entries["offset"], length, location, size)
	case size > e.room:
		return nil, errTooLarge
	}
	e.room -= size
	data, err := e.readAt(location, offset, size)
	if err != nil {
		return nil, fmt.Errorf("%w; copy the whole of %q into the model's folder", err, location)
	}
	return data, nil
}

func (e *externalData) readAt(location string, offset, size int64) ([]byte, error) {
	root, err := os.OpenRoot(e.dir) // which follows no link out of the folder
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(location)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || offset > info.Size()-size {
		return nil, errors.New("its data file is cut off")
	}
	file, err := root.Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = file.ReadAt(data, offset)
	return data, err
}
