package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// maxSteps bounds the memory that a pickle can ask for. YOLOv8x takes 60,000 steps.
const maxSteps = 1_000_000

// storageClass marks the Object that stands for a reference to tensor data. No pickle can name it: it has no dot.
const storageClass Class = "storage"

var errDamagedPickle = errors.New("its pickle is cut off or damaged; copy the file again")

// unpickler reads the binary pickle protocols, 2 to 5. It calls nothing: a call becomes an Object.
// The first error sticks, and later steps then work on nil values.
type unpickler struct {
	data  []byte
	allow func(Class) error
	stack []any
	marks []int
	memo  map[uint64]any
	err   error
}

func unpickle(data []byte, allow func(Class) error) (any, error) {
	u := unpickler{data: data, allow: allow, memo: map[uint64]any{}}
	for range maxSteps {
		code := byte(u.number(1))
		if code == opStop {
			root := u.pop()
			return root, u.err
		}
		if !u.literal(code) && !u.container(code) && !u.object(code) && !u.bookkeeping(code) {
			u.fail(fmt.Errorf("its pickle has the instruction 0x%02x, which torch.save does not write; copy the file again", code))
		}
		if u.err != nil {
			return nil, u.err
		}
	}
	return nil, fmt.Errorf("its pickle has more than %d instructions, far more than a detector needs", maxSteps)
}

func (u *unpickler) literal(code byte) bool {
	switch code {
	case opNone:
		u.push(nil)
	case opTrue, opFalse:
		u.push(code == opTrue)
	case opInt1:
		u.push(int64(u.number(1)))
	case opInt2:
		u.push(int64(u.number(2)))
	case opInt4:
		u.push(int64(int32(u.number(4))))
	case opLong1, opLong4:
		u.push(littleEndianInteger(u.counted(code)))
	case opFloat:
		if data := u.take(8); data != nil {
			u.push(math.Float64frombits(binary.BigEndian.Uint64(data)))
		}
	case opText1, opText4, opText8, opString1, opString4:
		u.push(string(u.counted(code)))
	case opBytes1, opBytes4, opBytes8, opByteArray8:
		u.push(u.counted(code))
	default:
		return false
	}
	return true
}

func (u *unpickler) container(code byte) bool {
	switch code {
	case opEmptyTuple, opEmptyList, opEmptySet:
		u.push(&List{})
	case opTuple1, opTuple2, opTuple3:
		u.push(&List{u.popFrom(len(u.stack) - 1 - int(code-opTuple1))})
	case opTuple, opFrozenSet:
		u.push(&List{u.popToMark()})
	case opEmptyDict:
		u.push(&Dict{})
	case opAppend:
		u.appendItems([]any{u.pop()})
	case opAppends, opAddItems:
		u.appendItems(u.popToMark())
	case opSetItem:
		u.setItems(u.popFrom(len(u.stack) - 2))
	case opSetItems:
		u.setItems(u.popToMark())
	default:
		return false
	}
	return true
}

func (u *unpickler) object(code byte) bool {
	switch code {
	case opGlobal:
		module := u.line()
		u.push(u.class(module, u.line()))
	case opStackGlobal:
		name := popAs[string](u)
		u.push(u.class(popAs[string](u), name))
	case opNewObjectEx:
		u.pop() // keyword arguments
		u.call()
	case opReduce, opNewObject:
		u.call()
	case opBuild:
		state := u.pop()
		if object, ok := u.top().(*Object); ok { // a Dict's state is a state_dict's version notes
			object.State = state
		}
	case opPersistentID:
		u.push(&Object{Class: storageClass, Args: u.popList()})
	default:
		return false
	}
	return true
}

func (u *unpickler) bookkeeping(code byte) bool {
	switch code {
	case opProtocol:
		u.take(1)
	case opFrame:
		u.take(8)
	case opMark:
		u.marks = append(u.marks, len(u.stack))
	case opPop:
		u.pop()
	case opPopMark:
		u.popToMark()
	case opPut1, opPut4:
		u.memo[u.number(lengthBytes(code))] = u.top()
	case opMemoize:
		u.memo[uint64(len(u.memo))] = u.top()
	case opGet1, opGet4:
		value, ok := u.memo[u.number(lengthBytes(code))]
		u.require(ok)
		u.push(value)
	default:
		return false
	}
	return true
}

func (u *unpickler) class(module, name string) Class {
	const maxName = 200
	if u.require(len(module) <= maxName && len(name) <= maxName); u.err != nil {
		return ""
	}
	class := modernName(module, name)
	if !isPlainData(class) {
		u.fail(u.allow(class))
	}
	return class
}

func (u *unpickler) call() {
	args := u.popList()
	call := &Object{Class: popAs[Class](u), Args: args}
	switch call.Class {
	case "collections.OrderedDict", "collections.defaultdict", "builtins.dict":
		u.push(&Dict{})
	case "dill._dill._load_type": // Ultralytics 8.0 to 8.2 pickled with dill where it was installed
		u.push(u.class("builtins", firstText(call)))
	default:
		u.push(call)
	}
}

func (u *unpickler) appendItems(items []any) {
	list, ok := u.top().(*List)
	if u.require(ok); ok {
		list.Items = append(list.Items, items...)
	}
}

func (u *unpickler) setItems(pairs []any) {
	dict, ok := u.top().(*Dict)
	u.require(ok && len(pairs)%2 == 0)
	for ; u.err == nil && len(pairs) > 0; pairs = pairs[2:] {
		dict.set(pairs[0], pairs[1])
	}
}

func (u *unpickler) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func (u *unpickler) require(ok bool) {
	if !ok {
		u.fail(errDamagedPickle)
	}
}

func (u *unpickler) take(n uint64) []byte {
	if u.require(n <= uint64(len(u.data))); u.err != nil {
		return nil
	}
	taken := u.data[:n:n]
	u.data = u.data[n:]
	return taken
}

// number reads an unsigned little-endian number of that many bytes.
func (u *unpickler) number(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], u.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// counted reads the length and payload that follow an instruction.
func (u *unpickler) counted(code byte) []byte { return u.take(u.number(lengthBytes(code))) }

func (u *unpickler) line() string {
	line, rest, found := bytes.Cut(u.data, []byte{'\n'})
	u.require(found)
	u.data = rest
	return string(line)
}

func (u *unpickler) push(value any) { u.stack = append(u.stack, value) }

func (u *unpickler) top() any {
	if u.require(len(u.stack) > 0); u.err != nil {
		return nil
	}
	return u.stack[len(u.stack)-1]
}

func (u *unpickler) pop() any {
	value := u.top()
	u.stack = u.stack[:max(len(u.stack)-1, 0)]
	return value
}

func popAs[T any](u *unpickler) T {
	value, ok := u.pop().(T)
	u.require(ok)
	return value
}

func (u *unpickler) popList() []any {
	if list := popAs[*List](u); list != nil {
		return list.Items
	}
	return nil
}

func (u *unpickler) popFrom(start int) []any {
	if u.require(start >= 0 && start <= len(u.stack)); u.err != nil {
		return nil
	}
	items := append([]any(nil), u.stack[start:]...)
	u.stack = u.stack[:start]
	return items
}

func (u *unpickler) popToMark() []any {
	if u.require(len(u.marks) > 0); u.err != nil {
		return nil
	}
	start := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.popFrom(start)
}
