package modbus

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// headerBytes covers the transaction, protocol, length and unit.
	headerBytes   = 7
	maxFrameBytes = 260
	maxQuantity   = 125

	readHolding   = 0x03
	readInput     = 0x04
	exceptionFlag = 0x80
)

// exception is the protocol's code for a refusal.
type exception byte

const (
	noException exception = iota
	illegalFunction
	illegalAddress
	illegalValue
)

var outcomes = [...]string{"ok", "illegal_function", "illegal_address", "illegal_value"}

var errNotModbus = errors.New("not Modbus TCP; set the client to Modbus TCP, not RTU over TCP or TLS")

// readFrame returns one whole request, in buffer. After an error, the start of the next cannot be found.
func readFrame(r *bufio.Reader, buffer *[maxFrameBytes]byte) ([]byte, error) {
	if _, err := io.ReadFull(r, buffer[:headerBytes]); err != nil {
		return nil, fmt.Errorf("half a request: %w", err)
	}
	// The length counts the unit, which is part of the header.
	protocol, size := binary.BigEndian.Uint16(buffer[2:]), headerBytes-1+int(binary.BigEndian.Uint16(buffer[4:]))
	if protocol != 0 || size <= headerBytes || size > maxFrameBytes {
		return nil, errNotModbus
	}
	if _, err := io.ReadFull(r, buffer[headerBytes:size]); err != nil {
		return nil, fmt.Errorf("half a request: %w", err)
	}
	return buffer[:size], nil
}

// answer makes the reply to a frame. It calls snapshot at most once.
func answer(frame []byte, snapshot func() Snapshot) ([]byte, exception) {
	function, data := frame[headerBytes], frame[headerBytes+1:]
	reply := append(make([]byte, 0, maxFrameBytes), frame[:headerBytes]...)
	words, refusal := execute(function, data, snapshot)
	if refusal != noException {
		reply = append(reply, function|exceptionFlag, byte(refusal))
	} else {
		reply = append(reply, function, byte(2*len(words)))
		for _, word := range words {
			reply = binary.BigEndian.AppendUint16(reply, word)
		}
	}
	binary.BigEndian.PutUint16(reply[4:], uint16(len(reply)-headerBytes+1))
	return reply, refusal
}

func execute(function byte, data []byte, snapshot func() Snapshot) ([]uint16, exception) {
	if function != readHolding && function != readInput {
		return nil, illegalFunction
	}
	if len(data) != 4 {
		return nil, illegalValue
	}
	start, quantity := int(binary.BigEndian.Uint16(data)), int(binary.BigEndian.Uint16(data[2:]))
	if quantity < 1 || quantity > maxQuantity {
		return nil, illegalValue
	}
	if start+quantity > Addresses {
		return nil, illegalAddress
	}
	words, mapped := snapshot().read(start, quantity)
	if !mapped {
		return nil, illegalAddress
	}
	return words, noException
}
