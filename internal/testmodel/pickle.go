package testmodel

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// Python values, besides nil, bool, int, float64 and string.
type (
	tuple []any
	dict  []entry
	entry struct{ key, value any }
	// global is the dotted name of a class or function.
	global string
	object struct {
		class global
		state dict
	}
	// halfTensor is stored as FP16.
	halfTensor struct {
		shape  []int
		values []float64
	}
)

// module is a torch.nn.Module.
func module(class string, children dict, attributes ...entry) object {
	return object{global(class), append(dict{{"training", false}, {"_modules", children}}, attributes...)}
}

// save does what torch.save does.
func save(root any) ([]byte, error) {
	p := pickler{data: []byte{0x80, 2}}
	p.write(root)
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	entries := dict{{"data.pkl", append(p.data, '.')}, {"version", []byte("3\n")}}
	for i, storage := range p.storages {
		entries = append(entries, entry{"data/" + strconv.Itoa(i), storage})
	}
	for _, e := range entries {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: "tiny/" + e.key.(string), Method: zip.Store})
		if err == nil {
			_, err = w.Write(e.value.([]byte))
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return file.Bytes(), err
}

// pickler writes pickle protocol 2.
type pickler struct {
	data     []byte
	storages [][]byte
}

func (p *pickler) raw(codes string) { p.data = append(p.data, codes...) }

func (p *pickler) write(values ...any) {
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			p.raw("N")
		case bool:
			p.raw(map[bool]string{true: "\x88", false: "\x89"}[v])
		case int:
			p.data = binary.LittleEndian.AppendUint32(append(p.data, 'J'), uint32(v))
		case float64:
			p.data = binary.BigEndian.AppendUint64(append(p.data, 'G'), math.Float64bits(v))
		case string:
			p.data = append(binary.LittleEndian.AppendUint32(append(p.data, 'X'), uint32(len(v))), v...)
		case global:
			dot := strings.LastIndex(string(v), ".")
			p.raw(fmt.Sprintf("c%s\n%s\n", v[:dot], v[dot+1:]))
		case tuple:
			p.raw("(")
			p.write(v...)
			p.raw("t")
		case dict:
			p.raw("}(")
			for _, e := range v {
				p.write(e.key, e.value)
			}
			p.raw("u")
		case object:
			p.write(v.class, tuple{})
			p.raw("\x81")
			p.write(v.state)
			p.raw("b")
		case halfTensor:
			p.tensor(v)
		default:
			panic(fmt.Sprintf("testmodel: cannot pickle a %T", v))
		}
	}
}

func (p *pickler) tensor(t halfTensor) {
	var storage []byte
	for _, value := range t.values {
		storage = binary.LittleEndian.AppendUint16(storage, float16.Fromfloat32(float32(value)).Bits())
	}
	var shape, strides tuple
	stride := len(t.values)
	for _, size := range t.shape {
		stride /= size
		shape, strides = append(shape, size), append(strides, stride)
	}
	p.write(global("torch._utils._rebuild_tensor_v2"))
	p.raw("(")
	p.write(tuple{"storage", global("torch.HalfStorage"), strconv.Itoa(len(p.storages)), "cpu", len(t.values)})
	p.raw("Q")
	p.write(0, shape, strides, false, dict{})
	p.raw("tR")
	p.storages = append(p.storages, storage)
}
