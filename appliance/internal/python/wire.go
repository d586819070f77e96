package python

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	maxHeaderBytes  = 16 << 20
	maxMessageBytes = 4 << 30
)

// message crosses the socket as a 4-byte length, that much JSON, and then the bytes of its tensors and of its batch's.
//
// Gantry gives one order at a time (load, complete, initialize, execute, finalize), and the child answers each with done.
// At any time the child may send log, a response to a request of a batch, or a call, to which Gantry sends responses.
// A call with no request asks only whether the model is ready.
// Either side may cancel what it has asked for. With taken, the child makes room for another response to a call.
type message struct {
	Kind string `json:"kind,omitempty"`
	// ID numbers a request among Gantry's, or a call among the child's.
	ID      uint64       `json:"id,omitempty"`
	Tensors []wireTensor `json:"tensors,omitempty"`
	Batch   []message    `json:"batch,omitempty"`
	Request *wireRequest `json:"request,omitempty"`

	Text      string            `json:"text,omitempty"`
	Level     string            `json:"level,omitempty"`
	Args      map[string]string `json:"args,omitempty"`
	Model     string            `json:"model,omitempty"`
	Version   int64             `json:"version,omitempty"`
	Decoupled bool              `json:"decoupled,omitempty"`

	Error *wireError `json:"error,omitempty"`
	// Raised marks the Error of a done as an exception that the model did not mean to raise.
	Raised bool `json:"raised,omitempty"`
	// Final ends a request or call. Empty says that no response comes with that.
	Final bool `json:"final,omitempty"`
	Empty bool `json:"empty,omitempty"`

	// values are the Tensors themselves: borrowed by write, and owned by the caller of readMessage.
	values infer.Tensors
}

type wireTensor struct {
	Name  string  `json:"name"`
	Type  uint8   `json:"type"`
	Shape []int64 `json:"shape"`
	Size  uint64  `json:"size"`
}

// encode returns the message's bytes, which refer to those of its tensors.
func (m *message) encode() (net.Buffers, error) {
	pieces, err := m.describeValues(net.Buffers{nil, nil})
	for i := 0; i < len(m.Batch) && err == nil; i++ {
		pieces, err = m.Batch[i].describeValues(pieces)
	}
	if err != nil {
		return nil, err
	}
	if pieces[1], err = json.Marshal(m); err != nil {
		return nil, err
	}
	pieces[0] = binary.LittleEndian.AppendUint32(nil, uint32(len(pieces[1])))
	return pieces, nil
}

func (m *message) describeValues(pieces net.Buffers) (net.Buffers, error) {
	for _, name := range slices.Sorted(maps.Keys(m.values)) {
		t := m.values[name]
		if err := t.Fetch(); err != nil {
			return nil, err
		}
		m.Tensors = append(m.Tensors, wireTensor{name, uint8(t.Type), t.Shape, uint64(t.Size())})
		pieces = append(pieces, t.Bytes())
	}
	return pieces, nil
}

func readMessage(from io.Reader, pool *tensor.Pool) (m message, err error) {
	var length uint32
	if err := binary.Read(from, binary.LittleEndian, &length); err != nil {
		return m, err
	}
	if length > maxHeaderBytes {
		return m, malformed{fmt.Errorf("a message of %d bytes, where the limit is %d", length, maxHeaderBytes)}
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(from, header); err != nil {
		return m, err
	}
	if err := json.Unmarshal(header, &m); err != nil {
		return m, malformed{err}
	}
	m.values = infer.Tensors{}
	room := uint64(maxMessageBytes)
	for _, described := range m.Tensors {
		var t *tensor.Tensor
		if described.Size > room {
			err = malformed{fmt.Errorf("over %d GiB of tensors at once, which is the limit", maxMessageBytes>>30)}
		} else {
			t, err = described.read(from, pool)
		}
		if err != nil {
			m.values.Release()
			return m, err
		}
		if twin := m.values[described.Name]; twin != nil {
			twin.Release()
		}
		m.values[described.Name], room = t, room-described.Size
	}
	return m, nil
}

func (w wireTensor) read(from io.Reader, pool *tensor.Pool) (*tensor.Tensor, error) {
	buffer, err := pool.Get(int(w.Size))
	if err != nil {
		return nil, malformed{err}
	}
	defer buffer.Release()
	if _, err := io.ReadFull(from, buffer.Bytes()); err != nil {
		return nil, err
	}
	t, err := tensor.View(buffer, tensor.DataType(w.Type), w.Shape...)
	if err != nil {
		return nil, malformed{fmt.Errorf("tensor %q: %w", w.Name, err)}
	}
	return t, nil
}

// malformed is a message that cannot be taken, as opposed to the end of the stream.
type malformed struct{ error }
