package kserve

import (
	"net/http"
	"slices"
	"strconv"
)

// textPerByte is about how much longer a tensor is as JSON.
const textPerByte = 6

func (c *httpCall) respond(x *httpExchange, outputs []output) error {
	text := c.appendHeading(make([]byte, 0, 256))
	parts := make([][]byte, 1, 1+len(outputs))
	for _, out := range outputs {
		isBinary := c.allBinary
		if len(c.request.Outputs) > 0 {
			isBinary = slices.Contains(c.binaryOutputs, out.name)
		}
		var err error
		switch text = appendOutputHeading(text, out); {
		case out.shared:
		case isBinary:
			text = strconv.AppendInt(append(text, `,"parameters":{"binary_data_size":`...), int64(len(out.Bytes())), 10)
			text = append(text, '}')
			if len(out.Bytes()) > 0 {
				parts = append(parts, out.Bytes())
			}
		default:
			if err := c.ticket.reserveResponse(textPerByte * int64(out.Size())); err != nil {
				return err
			}
			if text, err = appendData(slices.Grow(text, textPerByte*out.Size()), out); err != nil {
				return err
			}
		}
		text = append(text, "},"...)
	}
	parts[0] = append(closeArray(text), '}')
	return c.send(x, parts)
}

// appendHeading appends all that comes before the first output.
func (c *httpCall) appendHeading(text []byte) []byte {
	text = c.appendIdentity(append(text, '{'))
	// Triton's ensembles say which sequence the request was in, even if it was in none.
	if len(c.model.Steps()) > 0 {
		text = append(c.appendSequence(append(text, `,"parameters":{`...)), '}')
	}
	return append(text, `,"outputs":[`...)
}

func (c *call) appendIdentity(text []byte) []byte {
	if c.request.ID != "" {
		text = append(appendString(append(text, `"id":`...), c.request.ID), ',')
	}
	text = appendString(append(text, `"model_name":`...), c.model.Name())
	return append(strconv.AppendInt(append(text, `,"model_version":"`...), c.model.Version(), 10), '"')
}

func (c *call) appendSequence(text []byte) []byte {
	sequence := c.request.Sequence
	if text = append(text, `"sequence_id":`...); sequence.Text != "" {
		text = appendString(text, sequence.Text)
	} else {
		text = strconv.AppendUint(text, sequence.Number, 10)
	}
	text = strconv.AppendBool(append(text, `,"sequence_start":`...), sequence.Start)
	return strconv.AppendBool(append(text, `,"sequence_end":`...), sequence.End)
}

// send takes the JSON, and then each binary output.
func (c *httpCall) send(x *httpExchange, parts [][]byte) error {
	header, jsonLength, hasBinary := x.w.Header(), len(parts[0]), len(parts) > 1
	if encoding := chooseEncoding(x.r.Header.Get("Accept-Encoding")); encoding != "" {
		packed, err := compress(encoding, parts, c.ticket)
		if err != nil {
			return err
		}
		parts = [][]byte{packed}
		header.Set("Content-Encoding", encoding)
	}
	if hasBinary {
		header["Content-Type"], header[headerLength] = []string{"application/octet-stream"}, []string{strconv.Itoa(jsonLength)}
	} else {
		header["Content-Type"] = []string{contentTypeJSON}
	}
	x.write(http.StatusOK, parts...)
	return nil
}
